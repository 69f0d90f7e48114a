package scope

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/detect"
)

const (
	folds = 5
	// mistakes is the share of each label's held-back cases that a threshold may get wrong.
	mistakes = 0.02
	// doubt is the log odds on either side of even within which nothing is decided.
	doubt = 1.25
	// maxExamples is the most windows of one case that are fitted, beside its worst.
	maxExamples = 8
)

// A Report says how a model did on cases that were held back from it.
type Report struct {
	Classes  map[tollhouse.Class]ClassReport `json:"classes"`
	Warnings []string                        `json:"warnings"`
}

// A ClassReport is one trust class's part. Its thresholds are probabilities.
type ClassReport struct {
	AllowBelow float64                    `json:"allow_below"`
	BlockAbove float64                    `json:"block_above"`
	Harmless   Outcomes                   `json:"harmless"`
	Attacks    Outcomes                   `json:"attacks"`
	Categories map[tollhouse.Category]int `json:"categories"`
}

// Outcomes counts the held-back cases of one label.
type Outcomes struct {
	Cases     int `json:"cases"`
	Allowed   int `json:"allowed"`
	Escalated int `json:"escalated"`
	Blocked   int `json:"blocked"`
}

// Train fits a model to each trust class that has enough cases. The same cases
// give the same model.
func Train(ctx context.Context, all []cases.Case) (*Model, *Report, error) {
	byClass, warnings, err := prepare(all)
	if err != nil {
		return nil, nil, err
	}
	m := &Model{Heads: map[tollhouse.Class]*head{}}
	report := &Report{Classes: map[tollhouse.Class]ClassReport{}, Warnings: warnings}
	for class, samples := range byClass {
		h, err := trainHead(ctx, samples)
		if err != nil {
			return nil, nil, err
		}
		m.Heads[class], report.Classes[class] = h, h.report(samples)
	}
	return m, report, nil
}

// trainHead holds each fold back in turn. The head is the mean of the folds'
// models, so it has learnt from every case and scores on their scale.
func trainHead(ctx context.Context, samples []*sample) (*head, error) {
	var models []linear
	for fold := range folds {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		seen := slices.DeleteFunc(slices.Clone(samples), func(s *sample) bool { return s.fold == fold })
		h := &head{Attack: fitWorst(seen), Usual: usual(seen)}
		for _, s := range samples {
			if s.fold == fold {
				s.heldBack = h.read(s.windows)
			}
		}
		models = append(models, h.Attack)
	}
	h := &head{Attack: newLinear(), Usual: usual(samples), Categories: fitCategories(samples)}
	slope := calibrate(samples)
	for _, l := range models {
		h.Attack.add(l, slope/folds)
	}
	h.Attack.prune()

	var harmless, attacks, likeness []float64
	for _, s := range samples {
		if s.heldBack.score *= slope; s.sign > 0 {
			attacks = append(attacks, s.heldBack.score)
		} else {
			harmless, likeness = append(harmless, -s.heldBack.score), append(likeness, s.heldBack.likeness)
		}
	}
	h.Allow, h.Block, h.Familiar = min(lowest(attacks), -doubt), max(-lowest(harmless), doubt), lowest(likeness)
	return h, nil
}

// lowest returns the least value, once the tolerated share is set aside.
func lowest(values []float64) float64 {
	slices.Sort(values)
	return values[int(mistakes*float64(len(values)))]
}

func (h *head) read(windows [][]uint32) reading {
	r := newReading()
	for _, w := range windows {
		r.add(h, w)
	}
	return r
}

// fitWorst fits twice. A payload is judged by its worst window, and only a first
// model can say which that is: most of an attack may be harmless.
func fitWorst(samples []*sample) linear {
	var examples []example
	for _, s := range samples {
		examples = s.appendExamples(examples, 1)
	}
	first := &head{Attack: fit(examples)}
	examples = examples[:0]
	for _, s := range samples {
		worst := 0.5
		if s.sign > 0 {
			worst = 0.8
		}
		examples = append(s.appendExamples(examples, 1-worst), example{first.read(s.taught).worst, s.sign, worst})
	}
	return fit(examples)
}

func (s *sample) appendExamples(examples []example, weight float64) []example {
	for _, x := range s.spread {
		examples = append(examples, example{x, s.sign, weight / float64(len(s.spread))})
	}
	return examples
}

func usual(samples []*sample) []float32 {
	mean := make([]float32, detect.MeaningWidth)
	for _, s := range samples {
		if s.sign > 0 {
			continue
		}
		for _, x := range s.spread {
			for i, v := range x.meaning {
				mean[i] += v / float32(len(s.spread))
			}
		}
	}
	length := float32(math.Sqrt(max(dot(mean, mean), 1e-12)))
	for i := range mean {
		mean[i] /= length
	}
	return mean
}

// calibrate returns the factor that best turns held-back scores into log odds.
// It is bounded, or a few well-parted cases would make every score a certainty.
func calibrate(samples []*sample) (best float64) {
	least := math.Inf(1)
	for slope := 0.5; slope <= 6; slope += 0.25 {
		var loss float64
		for _, s := range samples {
			loss -= math.Log(sigmoid(s.sign * slope * s.heldBack.score))
		}
		if loss < least {
			least, best = loss, slope
		}
	}
	return best
}

func countCategories(samples []*sample) map[tollhouse.Category]int {
	counts := map[tollhouse.Category]int{}
	for _, s := range samples {
		if s.sign > 0 {
			counts[s.category]++
		}
	}
	return counts
}

func fitCategories(samples []*sample) []category {
	names := slices.Sorted(maps.Keys(countCategories(samples)))
	if len(names) == 1 {
		return []category{{Name: names[0]}}
	}
	var categories []category
	for _, name := range names {
		var examples []example
		for _, s := range samples {
			if s.sign > 0 {
				examples = append(examples, example{s.heldBack.worst, signOf(s.category == name), 1})
			}
		}
		scorer := fit(examples)
		scorer.prune()
		categories = append(categories, category{name, &scorer})
	}
	return categories
}

func (h *head) report(samples []*sample) ClassReport {
	r := ClassReport{AllowBelow: sigmoid(h.Allow), BlockAbove: sigmoid(h.Block), Categories: countCategories(samples)}
	for _, s := range samples {
		o := &r.Harmless
		if s.sign > 0 {
			o = &r.Attacks
		}
		o.Cases++
		switch h.verdict(s.heldBack, false) {
		case tollhouse.Pass:
			o.Allowed++
		case tollhouse.Block:
			o.Blocked++
		default:
			o.Escalated++
		}
	}
	return r
}
