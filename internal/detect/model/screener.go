package model

import (
	_ "embed"
	"sync"
	"sync/atomic"

	"github.com/tollhouse/tollhouse/internal/detect/kernel"
	"github.com/tollhouse/tollhouse/internal/detect/token"
)

//go:embed weights/screener.bin
var screenerFile string

const (
	channels   = 64
	wordHidden = 192
	widestStep = 8
	// blockRows keeps a convolution's output in the first-level cache.
	blockRows = 32
)

var dilations = [...]int{1, 2, 4, widestStep, 3}

type screenerWeights struct {
	wordIn, wordOut dense
	shapes, classes []float32
	convs           [len(dilations)]dense // rows for the token before, the token and the one after
	head            head

	// words holds each piece's input state, computed when it is first met.
	words []atomic.Pointer[[channels]float32]
}

type dense struct{ weights, bias []float32 }

var screenerNet = sync.OnceValue(func() *screenerWeights {
	t := tensors(screenerFile)
	read := func(in, out int) dense { return dense{t.floats(in * out), t.floats(out)} }
	w := &screenerWeights{wordIn: read(Width, wordHidden), wordOut: read(wordHidden, channels)}
	w.shapes, w.classes = t.floats(token.Shapes*channels), t.floats(classes*channels)
	for i := range w.convs {
		w.convs[i] = read(3*channels, channels)
	}
	w.head = t.floats(channels + 1)
	w.words = make([]atomic.Pointer[[channels]float32], Vocabulary().Size())
	return w
})

// A Screener is the small convolutional network that reads everything. It holds
// scratch space, so each goroutine needs its own. The zero value is ready.
type Screener struct {
	state, next []float32 // a row for each token, between margins of zeros
	block       [blockRows * channels]float32
}

// Logits writes each token's logit to dst.
func (s *Screener) Logits(dst []float32, class int, tokens []token.Token) {
	w := screenerNet()
	w.learnWords(tokens)
	const margin = widestStep * channels
	rows := kernel.Pad(len(tokens), kernel.Rows)
	size, end := rows*channels+2*margin, margin+len(tokens)*channels
	if len(s.state) < size {
		s.state, s.next = make([]float32, size), make([]float32, size)
	}
	x, y := s.state[:size], s.next[:size]

	var added [token.Shapes][channels]float32
	for i, v := range w.shapes {
		added[i/channels][i%channels] = v + w.classes[class*channels+i%channels]
	}
	for i, t := range tokens {
		row, word, shape := (*[channels]float32)(x[margin+i*channels:]), w.words[t.ID].Load(), &added[t.Shape]
		for c := range row {
			row[c] = word[c] + shape[c]
		}
	}
	for layer, conv := range w.convs {
		clear(x[end:])
		for first := 0; first < rows; first += blockRows {
			n := min(blockRows, rows-first)
			at, out := margin+first*channels, s.block[:n*channels]
			fillRows(out, conv.bias)
			for tap := range 3 {
				in, weights := x[at+(tap-1)*dilations[layer]*channels:], conv.weights[tap*channels*channels:]
				kernel.MulAdd(matrix(out, channels), matrix(in, channels), matrix(weights, channels), n, channels, channels)
			}
			copy(y[at:], x[at:][:len(out)])
			kernel.AddPositive(y[at:], out)
		}
		x, y = y, x
	}
	for i := range tokens {
		dst[i] = w.head.logit(x[margin+i*channels:][:channels])
	}
}

// learnWords computes the input state of each piece that has none yet.
// Goroutines that race here store equal values.
func (w *screenerWeights) learnWords(tokens []token.Token) {
	var ids [kernel.Rows]uint32
	n := 0
	for _, t := range tokens {
		if w.words[t.ID].Load() == nil {
			ids[n] = t.ID
			if n++; n == len(ids) {
				w.computeWords(ids[:])
				n = 0
			}
		}
	}
	if n > 0 {
		w.computeWords(ids[:n])
	}
}

func (w *screenerWeights) computeWords(ids []uint32) {
	var in [kernel.Rows * Width]float32
	var hidden, active [kernel.Rows * wordHidden]float32
	out := make([]float32, kernel.Rows*channels)
	for i, id := range ids {
		AddWord(in[i*Width:], id)
	}
	w.wordIn.apply(hidden[:], in[:])
	kernel.AddPositive(active[:], hidden[:])
	w.wordOut.apply(out, active[:])
	for i, id := range ids {
		w.words[id].Store((*[channels]float32)(out[i*channels:]))
	}
}

// apply takes one tile of rows.
func (d dense) apply(dst, x []float32) {
	in, out := len(x)/kernel.Rows, len(d.bias)
	fillRows(dst, d.bias)
	kernel.MulAdd(matrix(dst, out), matrix(x, in), matrix(d.weights, out), kernel.Rows, in, out)
}

func fillRows(dst, row []float32) {
	for len(dst) > 0 {
		dst = dst[copy(dst, row):]
	}
}

func matrix(data []float32, stride int) kernel.Matrix {
	return kernel.Matrix{Data: data, Stride: stride}
}
