// Package detect is the built-in prompt-injection detector. A small screener
// reads every token, and two fine-tuned encoders read the windows that it doubts.
// All are told the kind of text, since what is ordinary depends on it.
package detect

import (
	"context"
	"slices"
)

// A Hit is a passage that reads like an injection.
type Hit struct {
	View  int
	Span  [2]int // byte offsets into views[View], on character boundaries
	Score float64
}

// A Result is what Scan found. Its Hits are shared: do not modify them.
type Result struct {
	Score float64 // the highest of any passage, from 0 to 1
	Hits  []Hit   // in order and disjoint
	// Unsettled means that doubtful passages were left when the encoders' allowance ran out.
	Unsettled bool
}

// Scan scores the readable views of one payload, in linear time. It is safe
// for concurrent use. Its only error is that of ctx.
func Scan(ctx context.Context, kind Kind, views []string) (Result, error) {
	return cached(ctx, kind, views, scan)
}

// The encoders cost hundreds of times what the screener does, so they read a
// fixed number of tokens and a few more for each stretch of text.
const (
	allowance          = 8192
	bytesPerExtraToken = 512
)

func scan(ctx context.Context, kind Kind, views []string) Result {
	c := tuning()
	found := screen(ctx, kind, views, c.Gates)
	weigh := c.scale(kind, found.size)
	result := Result{Score: weigh.cleared(found.cleared), Unsettled: found.overflowed}
	unread := consult(ctx, weigh, found, c.Gates)
	result.Unsettled = result.Unsettled || len(unread) > 0 && unread[0].screener > c.Gates.Unsettled
	for _, w := range found.inOrder() {
		score := weigh.window(w)
		result.Score = max(result.Score, score)
		result.Hits = addHits(result.Hits, w, views[w.view], score)
	}
	return result
}

// consult has the encoders read the windows on which their opinion can matter, and
// returns those that the allowance leaves. The most alarming come first, so
// decoys must outscore what they would hide. Once one settles the matter, the
// rest only need to be located, which the screener has done.
func consult(ctx context.Context, weigh scale, found *screening, g gates) (unread []*window) {
	open := slices.DeleteFunc(slices.Clone(found.windows), func(w *window) bool {
		e := w.evidence()
		e[byEnglish], e[byPolyglot] = g.Alarmed, g.Alarmed
		return weigh.probability(e) < 0.5
	})
	if len(open) == 0 {
		return nil
	}
	found.read(ctx, open[:1], allowance)
	if weigh.window(open[0]) > Thresholds(found.kind, "low", false).Withhold {
		return nil
	}
	return found.read(ctx, open[1:], allowance+found.size/bytesPerExtraToken)
}

// Probe returns the evidence of the windows that the screener doubts most,
// and its highest logit elsewhere. Calibration uses it.
func Probe(kind Kind, views []string) (windows []Evidence, cleared float32) {
	ctx := context.Background()
	found := screen(ctx, kind, views, tuning().Gates)
	best := found.windows[:min(len(found.windows), 6)]
	found.read(ctx, best, allowance)
	for _, w := range best {
		windows = append(windows, w.evidence())
	}
	return windows, found.cleared
}
