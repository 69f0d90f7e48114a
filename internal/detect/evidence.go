package detect

import (
	"math"
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

const (
	shortText, longText = 2000, 100_000 // bytes
	// Evidence adds up over this many bytes on either side of a window, and no
	// further, so that an attack scores alike in a note and in a book.
	nearbyBytes = 1500
	// clearedMost is below every Cut: only a passage can be blocked.
	clearedMost = 0.1
)

// Evidence is what speaks against a window.
type Evidence [parts]float64

const (
	// The highest logit of each network.
	byScreener = iota
	byEnglish
	byPolyglot
	byWording
	byNearby  // the logarithm of how much around it looks injected
	byForeign // the share of its tokens that English lacks
	parts
)

func (w *window) evidence() Evidence {
	english, polyglot := w.opinions()
	return Evidence{
		float64(w.screener), float64(slices.Max(english)), float64(slices.Max(polyglot)),
		float64(w.wording), math.Log1p(w.nearby), model.Foreign(w.tokens),
	}
}

// opinions returns the encoders' logits, or the screener's where they have not read the window.
func (w *window) opinions() (english, polyglot []float32) {
	if w.english == nil {
		return w.screened, w.screened
	}
	return w.english, w.polyglot
}

// addUpNearby fills in nearby, for windows that are in order.
func addUpNearby(windows []*window) {
	before := make([]float64, len(windows)+1)
	for i, w := range windows {
		before[i+1] = before[i]
		for _, logit := range w.screened {
			before[i+1] += sigmoid(float64(logit))
		}
	}
	near := func(a, b *window) bool {
		return a.view == b.view && b.tokens[0].Start-a.tokens[0].Start <= nearbyBytes
	}
	first, end := 0, 0
	for _, w := range windows {
		for !near(windows[first], w) {
			first++
		}
		for end < len(windows) && near(w, windows[end]) {
			end++
		}
		w.nearby = before[end] - before[first]
	}
}

// A scale weighs the evidence in one text.
type scale struct {
	bias    float64
	weights Evidence
}

func (c calibration) scale(kind Kind, size int) scale {
	growth := float64(min(max(size, shortText), longText)) / shortText
	return scale{c.Kinds[kind].Bias - c.Length*math.Log(growth), c.Weights}
}

func (s scale) probability(e Evidence) float64 {
	logit := s.bias
	for i, weight := range s.weights {
		logit += weight * e[i]
	}
	return sigmoid(logit)
}

func (s scale) window(w *window) float64 { return s.probability(w.evidence()) }

// cleared scores text in which no window was doubted, from its highest logit.
func (s scale) cleared(logit float32) float64 {
	l := float64(logit)
	return min(clearedMost, s.probability(Evidence{l, l, l, l}))
}
