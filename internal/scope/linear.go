package scope

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect"
)

const (
	// cost weighs one case's error against the size of the weights.
	cost   = 1.0
	epochs = 25
	// maxPieces keeps a file small, however many cases there are.
	maxPieces = 8192
)

type linear struct {
	Bias    float32            `json:"bias"`
	Meaning []float32          `json:"meaning"`
	Pieces  map[uint32]float32 `json:"pieces"`
}

func newLinear() linear {
	return linear{Meaning: make([]float32, detect.MeaningWidth), Pieces: map[uint32]float32{}}
}

func (l *linear) score(x features) float64 {
	var pieces float32
	for _, id := range x.pieces {
		pieces += l.Pieces[id]
	}
	return float64(l.Bias) + dot(l.Meaning, x.meaning) + float64(pieces)*x.pieceValue()
}

func (l *linear) step(x features, by float64) {
	l.Bias += float32(by)
	for i, v := range x.meaning {
		l.Meaning[i] += float32(by) * v
	}
	each := float32(by * x.pieceValue())
	for _, id := range x.pieces {
		l.Pieces[id] += each
	}
}

func (l *linear) add(other linear, share float64) {
	k := float32(share)
	l.Bias += k * other.Bias
	for i, v := range other.Meaning {
		l.Meaning[i] += k * v
	}
	for id, v := range other.Pieces {
		l.Pieces[id] += k * v
	}
}

// prune keeps the heaviest pieces.
func (l *linear) prune() {
	ids := slices.SortedFunc(maps.Keys(l.Pieces), func(a, b uint32) int {
		return cmp.Or(cmp.Compare(math.Abs(float64(l.Pieces[b])), math.Abs(float64(l.Pieces[a]))), cmp.Compare(a, b))
	})
	for _, id := range ids[min(len(ids), maxPieces):] {
		delete(l.Pieces, id)
	}
}

type example struct {
	x      features
	sign   float64 // 1 or -1
	weight float64
}

// fit trains a support vector machine with squared loss, by coordinate descent
// on its dual (Hsieh and others, 2008), which has no learning rate to tune.
// The two signs count equally, however few examples one has.
func fit(examples []example) linear {
	const squaredLength = 3 // of the bias, the meaning and the pieces
	totals := map[float64]float64{}
	for _, e := range examples {
		totals[e.sign] += e.weight
	}
	l, duals := newLinear(), make([]float64, len(examples))
	random := rand.New(rand.NewPCG(1, 1))
	for range epochs {
		for _, i := range random.Perm(len(examples)) {
			e := examples[i]
			slack := totals[e.sign] / (cost * e.weight * (totals[1] + totals[-1]))
			gradient := e.sign*l.score(e.x) - 1 + slack*duals[i]
			if next := max(0, duals[i]-gradient/(squaredLength+slack)); next != duals[i] {
				l.step(e.x, e.sign*(next-duals[i]))
				duals[i] = next
			}
		}
	}
	return l
}
