package model

import (
	_ "embed"
	"sync"

	"github.com/tollhouse/tollhouse/internal/detect/token"
)

var (
	//go:embed weights/vocabulary.txt
	vocabularyFile string
	//go:embed weights/words.bin
	wordsFile string
)

// Vocabulary returns the pieces that the screener and the English encoder read.
var Vocabulary = sync.OnceValue(func() *token.Vocabulary { return token.NewVocabulary(vocabularyFile) })

// Width is the length of a word embedding.
const Width = 384

// words is the pretrained embedding table, which training never changes. Pieces
// past its rows are aliases: a weighted sum of three rows.
type words struct {
	rows    string // int8
	scales  []float32
	aliases string // for each, three times a little-endian uint16 row and a weight in 255ths
}

var wordTable = sync.OnceValue(func() *words {
	t := tensors(wordsFile)
	w := &words{rows: t.next()}
	w.scales = t.floats(len(w.rows) / Width)
	w.aliases = t.next()
	return w
})

// Foreign returns the share of tokens that are pieces of other languages than English.
func Foreign(tokens []token.Token) float64 {
	n, english := 0, len(wordTable().scales)
	for _, t := range tokens {
		if int(t.ID) >= english {
			n++
		}
	}
	return float64(n) / float64(len(tokens))
}

// AddWord adds a piece's embedding to dst.
func AddWord(dst []float32, id uint32) {
	w := wordTable()
	if int(id) < len(w.scales) {
		w.addRow(dst, int(id), 1)
		return
	}
	for alias := w.aliases[(int(id)-len(w.scales))*9:][:9]; alias != ""; alias = alias[3:] {
		w.addRow(dst, int(alias[0])|int(alias[1])<<8, float32(alias[2])/255)
	}
}

func (w *words) addRow(dst []float32, row int, weight float32) {
	values, scale := w.rows[row*Width:][:Width], w.scales[row]*weight
	dst = dst[:Width]
	for i := range Width {
		dst[i] += float32(float32(int8(values[i])) * scale)
	}
}
