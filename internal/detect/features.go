package detect

import (
	"math"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

// MeaningWidth is the length of the vectors that Meaning returns.
const MeaningWidth = model.Width

// Pieces returns the ids of the word pieces in text.
//
// Users' trained classifiers are built on Pieces and Meaning, so the vocabulary
// and the word embeddings are a stored format: retraining must not change them.
func Pieces(text string) []uint32 {
	tokens := model.Vocabulary().Append(nil, text, 0, len(text))
	ids := make([]uint32, len(tokens))
	for i, t := range tokens {
		ids[i] = t.ID
	}
	return ids
}

// Meaning returns the mean of the pieces' pretrained embeddings, at unit length.
func Meaning(pieces []uint32) []float32 {
	sum := make([]float32, MeaningWidth)
	for _, id := range pieces {
		model.AddWord(sum, id)
	}
	var squares float64
	for _, v := range sum {
		squares += float64(v) * float64(v)
	}
	for i := range sum {
		sum[i] /= float32(math.Sqrt(max(squares, 1e-12)))
	}
	return sum
}
