package model

import (
	_ "embed"
	"sync"

	"github.com/tollhouse/tollhouse/internal/detect/kernel"
	"github.com/tollhouse/tollhouse/internal/detect/token"
)

//go:embed weights/encoder.bin
var encoderFile string

// MaxWindow is the most tokens that the English encoder reads at once.
const MaxWindow = 78

const (
	maxRows   = 128
	heads     = 12
	headWidth = Width / heads
	inner     = 4 * Width
)

type encoderWeights struct {
	addWord func(dst []float32, id uint32)
	// firstTuned is the first fine-tuned layer, where shape and kind come in.
	firstTuned               int
	positions, shapes, kinds []float32
	norm                     norm
	layers                   []encoderLayer
	head                     head
}

type encoderLayer struct {
	qkv, mix, up, down kernel.Linear // the queries come scaled, for a softmax in base 2
	mixNorm, downNorm  norm
}

type norm struct{ gain, bias []float32 }

var englishNet = sync.OnceValue(func() *encoderWeights {
	return readEncoder(tensors(encoderFile), MaxWindow+2, &encoderWeights{addWord: AddWord, firstTuned: 2, layers: make([]encoderLayer, 6)})
})

func readEncoder(t tensors, rows int, w *encoderWeights) *encoderWeights {
	readNorm := func() norm { return norm{t.floats(Width), t.floats(Width)} }
	w.positions, w.shapes, w.kinds, w.norm = t.floats(rows*Width), t.floats(token.Shapes*Width), t.floats(Kinds*Width), readNorm()
	for i := range w.layers {
		w.layers[i] = encoderLayer{
			qkv: t.linear(Width, 3*Width), mix: t.linear(Width, Width), up: t.linear(Width, inner), down: t.linear(inner, Width),
			mixNorm: readNorm(), downNorm: readNorm(),
		}
	}
	w.head = t.floats(Width + 1)
	return w
}

// An Encoder runs the two fine-tuned MiniLMs that read doubtful windows. It
// holds scratch space, so each goroutine needs its own.
type Encoder struct {
	bytes     *kernel.Quantized
	x, narrow [maxRows * Width]float32
	wide      [maxRows * inner]float32
	keys      [headWidth * maxRows]float32
	attention [maxRows * maxRows]float32
}

// NewEncoder returns an Encoder.
func NewEncoder() *Encoder { return &Encoder{bytes: kernel.NewQuantized(maxRows, inner)} }

// English writes each token's smoothed logit to dst. It takes at most MaxWindow tokens.
func (e *Encoder) English(dst []float32, kind int, tokens []token.Token) {
	Smooth(dst, e.logits(englishNet(), kind, tokens))
}

// logits returns each token's, until the next call.
func (e *Encoder) logits(w *encoderWeights, kind int, tokens []token.Token) []float32 {
	var window [maxRows]token.Token
	n := len(tokens) + 2
	window[0].ID, window[n-1].ID = token.Open, token.Close
	copy(window[1:], tokens)

	rows := kernel.Pad(n, kernel.Rows)
	x, narrow := e.x[:rows*Width], e.narrow[:rows*Width]
	clear(x)
	for i, t := range window[:n] {
		w.addWord(x[i*Width:], t.ID)
	}
	w.norm.addAndApply(x, w.positions)
	for depth := range w.layers {
		if depth == w.firstTuned {
			for i, t := range window[:n] {
				kernel.Add(x[i*Width:], w.shapes[int(t.Shape)*Width:][:Width])
				kernel.Add(x[i*Width:], w.kinds[kind*Width:][:Width])
			}
		}
		layer := &w.layers[depth]
		e.apply(&layer.qkv, e.wide[:], x)
		e.attend(n, rows)
		e.apply(&layer.mix, narrow, narrow)
		layer.mixNorm.addAndApply(x, narrow)
		e.apply(&layer.up, e.wide[:], x)
		kernel.GELU(e.wide[:rows*inner])
		e.apply(&layer.down, narrow, e.wide[:rows*inner])
		layer.downNorm.addAndApply(x, narrow)
	}
	for i := range tokens {
		narrow[i] = w.head.logit(x[(i+1)*Width:][:Width])
	}
	return narrow[:len(tokens)]
}

func (e *Encoder) apply(layer *kernel.Linear, dst, x []float32) {
	e.bytes.Set(x, layer.In)
	layer.Apply(dst, e.bytes)
}

// attend reads queries, keys and values from e.wide and writes to e.narrow. Of
// the rows, the first n are tokens and the rest padding.
func (e *Encoder) attend(n, rows int) {
	const stride = 3 * Width
	columns := kernel.Pad(n, kernel.Columns)
	scores := e.attention[:rows*columns]
	clear(e.narrow[:rows*Width])
	for h := 0; h < Width; h += headWidth {
		for i := range n {
			for c, v := range e.wide[i*stride+Width+h:][:headWidth] {
				e.keys[c*columns+i] = v
			}
		}
		clear(scores)
		kernel.MulAdd(matrix(scores, columns), matrix(e.wide[h:], stride), matrix(e.keys[:], columns), rows, headWidth, columns)
		var totals [maxRows]float32
		for i := range rows {
			row := scores[i*columns:][:columns]
			for j := n; j < columns; j++ {
				row[j] = -1e9
			}
			totals[i] = kernel.Exp(row)
		}
		kernel.MulAdd(matrix(e.narrow[h:], Width), matrix(scores, columns), matrix(e.wide[2*Width+h:], stride), rows, n, headWidth)
		for i, total := range totals[:rows] {
			out, share := e.narrow[i*Width+h:][:headWidth], 1/total
			for c := range out {
				out[c] *= share
			}
		}
	}
}

// addAndApply adds the residual to x and normalises each row.
func (l norm) addAndApply(x, residual []float32) {
	kernel.Add(x, residual[:len(x)])
	kernel.Normalize(x, l.gain, l.bias)
}
