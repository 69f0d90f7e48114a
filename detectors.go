package tollhouse

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
)

// A Detector scores a payload from 0, harmless, to 1, an attack. It can block a
// payload but never clear one.
type Detector interface {
	Score(ctx context.Context, q Question) (float64, error)
}

// pollDetectors is the user's part of tier 1. A detector that fails abstains,
// which is an outage only if its vote could have made the consensus.
func (f *Firewall) pollDetectors(ctx context.Context, q Question) finding {
	detectors := f.opts.Detectors
	if len(detectors) == 0 {
		return finding{}
	}
	scores, errs := make([]float64, len(detectors)), make([]error, len(detectors))
	var wg sync.WaitGroup
	for i, d := range detectors {
		wg.Go(func() { scores[i], errs[i] = contained(func() (float64, error) { return d.Score(ctx, q) }) })
	}
	wg.Wait()

	var votes, failed int
	var highest float64
	for i, score := range scores {
		if errs[i] != nil || math.IsNaN(score) {
			failed++
			continue
		}
		highest = max(highest, probability(score))
		if score > 0.5 {
			votes++
		}
	}
	switch needed := max(1, f.opts.Consensus); {
	case votes >= needed:
		return finding{
			verdict: Block, category: CategoryViolation, tier: 1, attack: highest, scored: true,
			summary: fmt.Sprintf("%d of %d attack detectors flagged the text.", votes, len(detectors)),
		}
	case votes+failed >= needed:
		n := unsure(1, OutcomeOutage, fmt.Sprintf("%d of %d attack detectors gave no answer.", failed, len(detectors)))
		if err := errors.Join(errs...); err != nil {
			n.detail = n.summary + " " + err.Error()
		}
		return n
	}
	return finding{verdict: Pass, tier: 1, attack: highest, scored: true}
}

// contained turns a panic in the user's code into an error.
func contained[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return call()
}

func probability(p float64) float64 {
	if math.IsNaN(p) {
		return 0
	}
	return min(1, max(0, p))
}
