package tollhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A Question is what a [Detector] or a [Classifier] is asked about.
type Question struct {
	// Payload is without harmless invisible characters and ignored phrases, and
	// credentials are masked throughout.
	Payload  string
	Class    Class
	Turns    []Turn
	Boundary Boundary
	Session  Session
}

// screenOnce takes a payload through the tiers and returns what they concluded.
func (f *Firewall) screenOnce(ctx context.Context, c *crossing, session Session) finding {
	start := time.Now()
	views, files, unread, err := text.ViewsAndFiles(c.Payload)
	if err != nil {
		return *pastLimit(fmt.Sprintf("The payload is past a limit: %v.", err))
	}
	found := smuggled(c.Payload)
	steps := []Step{found.step("text", start)}
	if found.verdict == Pass {
		found = f.climb(ctx, c, session, views, func(name string, check func() finding) finding {
			if ctx.Err() != nil {
				return abandoned
			}
			start := time.Now()
			n := check()
			if n.verdict != "" {
				steps = append(steps, n.step(name, start))
			}
			return n
		})
	}
	found = gravest(found, f.searchLeaks(c, views))
	found.steps, found.unread, found.hearing, found.encoded = steps, append(unread, found.unread...), c.hearing, files
	return found
}

// asksOtherTiers reports whether a payload may go beyond the built-in detector.
func (f *Firewall) asksOtherTiers() bool {
	return len(f.opts.Detectors) > 0 || f.opts.Classifier != nil || f.HasJudge()
}

// climb runs tiers 1 to 3. run times one check, whose finding has no verdict
// if it had nothing to do.
func (f *Firewall) climb(ctx context.Context, c *crossing, session Session, views []text.View, run func(string, func() finding) finding) finding {
	builtin := run("builtin", func() finding { return f.builtin(ctx, c, session, views) })
	var q Question
	if f.asksOtherTiers() {
		payload := f.phrases.blank(c.Boundary.Name, text.Visible(c.Payload))
		q = Question{Payload: payload, Class: c.Class, Turns: foldTurns(c.Window), Boundary: c.Boundary, Session: session}
		f.hideFromTiers(&q)
	}
	var detectors, judged finding
	if builtin.verdict != Block {
		detectors = run("detectors", func() finding { return f.pollDetectors(ctx, q) })
	}
	own := run("classifier", func() finding { return f.classify(ctx, q, c.Votes) })
	if own.verdict == Block {
		own.spans = builtin.spans
	}

	below := gravest(own, builtin, detectors)
	if allowed := own.verdict == Pass && below.verdict == Pass; f.HasJudge() && below.verdict != Block && !allowed {
		// With no lower tier to vouch for a payload, it is in doubt.
		doubt := below.cause != "" || builtin.cause != "" || builtin.verdict == "" && detectors.verdict == ""
		judged = run("judge", func() finding { return f.askJudge(ctx, c, q, doubt) })
	}
	if judged.verdict == Pass && own.cause != OutcomeOutage && detectors.cause != OutcomeOutage {
		// The judge read all of it, which settles a doubt and a spent allowance.
		return judged
	}
	return gravest(judged, below)
}

// smuggled is tier 0.
func smuggled(payload string) finding {
	spans := text.Smuggled(payload)
	if len(spans) == 0 {
		return finding{verdict: Pass}
	}
	return finding{
		verdict: Block, category: CategoryViolation, attack: 1, scored: true, spans: spans,
		summary: "The text carries content hidden in invisible characters.",
	}
}
