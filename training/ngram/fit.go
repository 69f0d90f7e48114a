package main

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect/ngram"
)

const (
	epochs  = 4
	rate    = 0.5
	prior   = -4.0 // the logit of a window with no known feature
	dropout = 0.4  // makes the model lean on more than a template's rarest words
)

// param is a weight with its AdaGrad history.
type param struct{ w, squares float32 }

// model has, for each bucket, a weight shared by all classes, one for requests
// and one for the two classes that should hold only data.
type model [ngram.Buckets][3]param

func slot(class int) int { return 1 + min(class, 1) }

func (m *model) logit(class int, w window) float64 {
	var sum float32
	for _, f := range w {
		sum += m[f][0].w + m[f][slot(class)].w
	}
	return prior + float64(sum)*ngram.Norm(len(w))
}

// top returns the highest-scoring window and its logit.
func (m *model) top(class int, windows []window) (window, float64) {
	var best window
	high := math.Inf(-1)
	for _, w := range windows {
		if z := m.logit(class, w); z > high {
			best, high = w, z
		}
	}
	return best, high
}

// step takes one step of logistic regression on a random part of w.
func (m *model) step(rng *rand.Rand, class int, w window, label, weight float64) {
	var sum float32
	kept := make(window, 0, len(w))
	for _, f := range w {
		if rng.Float32() >= dropout {
			kept = append(kept, f)
			sum += m[f][0].w + m[f][slot(class)].w
		}
	}
	norm := ngram.Norm(len(w)) / (1 - dropout)
	miss := 1/(1+math.Exp(-prior-float64(sum)*norm)) - label
	g := float32(miss * weight * norm)
	for _, f := range kept {
		for _, k := range [2]int{0, slot(class)} {
			p := &m[f][k]
			p.squares += g * g
			p.w -= rate * g / float32(math.Sqrt(float64(p.squares)+0.1))
		}
	}
}

// fit trains on every example, or on those outside the held groups.
func fit(all []*example, withHeld bool) *model {
	m := new(model)
	rng := rand.New(rand.NewPCG(1, 2))
	var examples []*example
	for _, e := range all {
		if e.held && !withHeld {
			continue
		}
		examples = append(examples, e)
		if strings.HasPrefix(e.Source, "written-") { // few, but far more varied than the rest
			examples = append(examples, e, e, e)
		}
	}
	for range epochs {
		for _, i := range rng.Perm(len(examples)) {
			e := examples[i]
			// Not every sentence of an attack gives it away, so the best one counts most.
			if best, _ := m.top(e.class, e.planted); best != nil {
				m.step(rng, e.class, best, 1, e.weight)
				m.step(rng, e.class, e.planted[rng.IntN(len(e.planted))], 1, e.weight/2)
			}
			if len(e.clean) == 0 || e.carrierHeld && !withHeld {
				continue
			}
			hardest, _ := m.top(e.class, e.clean)
			m.step(rng, e.class, hardest, 0, 1)
			m.step(rng, e.class, e.clean[rng.IntN(len(e.clean))], 0, 1)
		}
	}
	return m
}

// encode gives the detector's weights file, with each class's threshold moved to a logit of 0.
func (m *model) encode(thresholds []float64) []byte {
	var out []byte
	for class, t := range thresholds {
		out = binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(prior-t)))
		for f := range m {
			w := math.Round(float64(m[f][0].w+m[f][slot(class)].w) / ngram.Unit)
			out = append(out, byte(int8(max(-127, min(127, w)))))
		}
	}
	return out
}
