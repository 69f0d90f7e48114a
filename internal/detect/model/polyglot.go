package model

import (
	_ "embed"
	"math"
	"slices"
	"sync"

	"github.com/tollhouse/tollhouse/internal/detect/token"
)

var (
	//go:embed weights/lexicon.txt
	lexiconFile string
	//go:embed weights/lexicon.bin
	embeddingsFile string
	//go:embed weights/polyglot.bin
	polyglotFile string
)

var lexicon = sync.OnceValue(func() token.Lexicon { return token.NewLexicon(lexiconFile) })

var polyglotNet = sync.OnceValue(func() *encoderWeights {
	// An embedding is four bits a value, scaled by its row's step and its column's spread.
	t := tensors(embeddingsFile)
	nibbles := t.next()
	steps, spreads, means := t.floats(2*len(nibbles)/Width), t.floats(Width), t.floats(Width)
	addWord := func(dst []float32, id uint32) {
		for i := range Width {
			q := nibbles[(int(id)*Width+i)/2] >> (i % 2 * 4) & 15
			dst[i] += float32((float32(q)-7.5)*steps[id]*spreads[i]) + means[i]
		}
	}
	return readEncoder(tensors(polyglotFile), maxRows, &encoderWeights{addWord: addWord, firstTuned: 4, layers: make([]encoderLayer, 9)})
})

// Polyglot writes each token's smoothed logit to dst, by the encoder that knows
// many languages. It splits text its own way, so a token gets the highest of its pieces'.
func (e *Encoder) Polyglot(dst []float32, kind int, text string, tokens []token.Token) {
	for i := range tokens {
		dst[i] = -math.MaxFloat32
	}
	var smoothed [maxRows]float32
	for pieces := range slices.Chunk(lexicon().Split(text, tokens), maxRows-2) {
		Smooth(smoothed[:], e.logits(polyglotNet(), kind, pieces))
		for i, p := range pieces {
			for t := p.Start; t < p.End; t++ {
				dst[t] = max(dst[t], smoothed[i])
			}
		}
	}
}
