package tollhouse

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/tollhouse/tollhouse/internal/judge"
)

// A hearing is the judge's part in one decision, some of which is known only
// after the decision has been returned.
type hearing struct {
	// rulings has a second entry if what was left by a redaction was judged.
	rulings []judge.Ruling

	mu       sync.Mutex
	calls    int
	usd      float64
	unpriced bool
}

// metered wraps the model so that each call is counted and charged to c's visit.
func (f *Firewall) metered(c *crossing) judge.Model {
	h, thread, visit := c.hearing, c.Thread, c.Visit
	return func(ctx context.Context, system, user string, emit func(string)) error {
		charge := Charge{Thread: thread, Visit: visit, ID: "judge-" + rand.Text(), Provisional: true}
		recording := context.WithoutCancel(ctx)
		var replied bool
		used, err := contained(func() (JudgeUsage, error) {
			return f.opts.Judge.Stream(ctx, JudgePrompt{System: system, User: user, MaxTokens: judgeTokens}, func(text string) {
				if !replied && text != "" {
					// Usage comes after the verdict, when the task may have moved on. This ties it to the visit.
					replied = true
					_, _ = f.Charge(recording, charge) // With no usage it cannot be invalid.
				}
				emit(text)
			})
		})
		cost := new(0.0)
		if err == nil || replied || len(used.Usage) > 0 {
			charge.Provisional, charge.Provider, charge.Model, charge.Usage = false, used.Provider, used.Model, used.Usage
			receipt, invalid := f.Charge(recording, charge)
			if invalid != nil {
				charge.Usage = nil
				receipt, _ = f.Charge(recording, charge)
			}
			cost = receipt.CostUSD
		}
		h.count(cost)
		if e, ok := errors.AsType[*JudgeError](err); ok {
			return judge.Fail(err, judge.Failure{Refused: e.Refused, Temporary: e.Temporary, RetryAfter: e.RetryAfter})
		}
		return err
	}
}

func (h *hearing) count(usd *float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	if usd == nil {
		h.unpriced = true
	} else {
		h.usd += *usd
	}
}

// WaitExplanation returns the judge's own words, which follow its verdict. If
// the judge did not decide, gave none or ctx ends first, it returns
// d.Explanation. The words may quote the payload: do not show them to the model.
func (d Decision) WaitExplanation(ctx context.Context) string {
	if d.Tier == 3 && d.hearing != nil {
		if words := d.hearing.rulings[0].Explanation(ctx); words != "" {
			return words
		}
	}
	return d.Explanation
}

// JudgeLetter returns the judge's answer, P, A, B, C or D, or "" if it gave none.
func (d Decision) JudgeLetter() string {
	if h := d.hearing; h != nil && d.Tier == 3 {
		return string(h.rulings[0].Letter)
	}
	return ""
}

// JudgeCost waits for the calls that this decision made to the judge's model,
// and returns their number, retries included, and their cost. A verdict from
// the cache, or shared with another caller, is no call. usd is nil if any call
// has no known price, or ctx ends first.
func (d Decision) JudgeCost(ctx context.Context) (calls int, usd *float64) {
	h := d.hearing
	if h == nil {
		return 0, new(0.0)
	}
	settled := true
	for _, r := range h.rulings {
		select {
		case <-r.Settled:
		case <-ctx.Done():
			settled = false
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !settled || h.unpriced {
		return h.calls, nil
	}
	return h.calls, new(h.usd)
}
