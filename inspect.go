package tollhouse

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// Inspect screens one payload and waits for the verdict, in every mode. It
// returns an error only for an invalid Input or a context that ended first.
func (f *Firewall) Inspect(ctx context.Context, in Input) (Decision, error) {
	c, err := f.admit(ctx, in)
	if err != nil {
		return Decision{}, err
	}
	return f.decide(ctx, c)
}

// A crossing is an input that was admitted and awaits its verdict.
type crossing struct {
	Input
	mode Mode
	at   time.Time
	// exposure is nil if the policy looks for no leaks.
	exposure *exposure
	// settled is set when the verdict is known without reading the payload.
	settled *finding
	// attached is the finding for the files, which a cut in the payload leaves as it is.
	attached *finding
	// opening, if set, is the start of a run that is stored with the verdict.
	opening runStart
	// readSession is set if the session in hand is only what this process knows.
	readSession func() Session
	// decoded is set for the text of a document that stood encoded in another text.
	decoded bool
	// forgives, if set, says whether borderline passages are only a doubt.
	forgives func(spans [][2]int) bool
}

// admit does all that must happen before a payload goes on, even in log mode.
func (f *Firewall) admit(ctx context.Context, in Input) (*crossing, error) {
	if err := cmp.Or(in.validate(), ctx.Err()); err != nil {
		return nil, err
	}
	c := &crossing{Input: in, mode: f.ModeFor(in.Class), at: f.now()}
	c.Thread, c.Visit = currentVisit(ctx, in.Thread, in.Visit)
	c.Window = dialogue(in.Window)
	c.Boundary.Expects = cmp.Or(in.Boundary.Expects, f.policy.Tools.Expects[in.Boundary.Name])
	c.Boundary.Content = f.policy.ContentOf(c.Class, c.Boundary)
	if len(in.Payload) > MaxPayload || in.Oversize {
		c.settled = tooLarge()
	}
	if c.Class == Reply {
		return c, nil
	}
	if f.leaks.all != nil && c.Boundary.Kind != "definition" {
		c.exposure = &exposure{payload: c.Payload}
	}
	f.noteLinks(c)
	if in.StartRun {
		f.startRun(c)
	}
	f.noteCrossing(ctx, c)
	f.noteAttachments(ctx, c)
	return c, nil
}

// decide is the one path from a crossing to its decision, so that no caller can
// skip the session, the ledger or the callback.
func (f *Firewall) decide(ctx context.Context, c *crossing) (Decision, error) {
	if c.Class == Reply {
		return f.decideReply(ctx, c)
	}
	start := time.Now()
	d := c.undecided(f.sessionOf(ctx, c))
	var event *SessionEvent
	if judged(c.mode) {
		found := f.screenOrRelease(ctx, c, d.Session)
		if found.cause == OutcomeOutage && ctx.Err() != nil {
			return Decision{}, ctx.Err()
		}
		if found.verdict != Pass && c.readSession != nil {
			d.Session = c.readSession()
		}
		found.fill(&d)
		if c.mode == ModeBlock {
			f.enforce(ctx, c, &found, &d)
		}
		f.guardResult(ctx, c, &d)
		f.hold(ctx, c, &found, &d)
		event = new(newEvent(c.identity(), &d))
	} else {
		d.Reason = fmt.Sprintf("Not screened: the mode for %s is %s.", c.Class, c.mode)
		d.Explanation = d.Reason
	}
	f.learnTrust(ctx, c, &d)
	c.blank(d.Leaks)
	d.ElapsedMS = milliseconds(start)
	f.store(ctx, c, &d, event)
	f.announce(f.opts.OnDecision, d)
	f.announce(c.OnDecision, d)
	return d, nil
}

// undecided is the decision that lets a payload through.
func (c *crossing) undecided(session Session) Decision {
	return Decision{
		Verdict: Pass, Action: ActionPass, Class: c.Class, Boundary: c.Boundary, ModeApplied: c.mode, Session: session,
		Probabilities: map[string]float64{}, Spans: []Span{}, Unread: append([]string{}, c.Unread...), Steps: []Step{},
	}
}

func (f *Firewall) announce(to func(Decision), d Decision) {
	if to == nil {
		return
	}
	defer func() {
		if r := recover(); r != nil {
			// Only the type: the value may hold the payload.
			f.log.Error("the decision callback panicked", "type", fmt.Sprintf("%T", r))
		}
	}()
	to(d)
}

func milliseconds(since time.Time) float64 {
	return float64(time.Since(since).Microseconds()) / 1000
}

// minRest is the least that must be left of a document for a cut to be worth
// its risk: a span can end a sentence early.
const minRest = 256

// stops reports whether a verdict keeps its payload from the model in block mode.
func (f *Firewall) stops(d *Decision) bool {
	s := &f.policy.Settings
	return d.Verdict == Block && d.Category != CategoryLeak || s.Fail.Stops(d.Cause) || s.Unread == ActionWithhold && d.Unscreened() && len(d.Unread) > 0
}

// enforce turns a verdict into an action and a replacement.
func (f *Firewall) enforce(ctx context.Context, c *crossing, found *finding, d *Decision) {
	if !f.stops(d) {
		return
	}
	if rest, ok := f.redact(ctx, c, found, d.Session); ok {
		d.Action, d.Replacement = ActionRedact, rest
		return
	}
	d.Action = ActionWithhold
	if c.Class == Request {
		d.Action = ActionReject
	}
	d.Replacement = notice.Word(f.policy.Settings.WithheldTemplate, notice.Facts{
		Category: string(d.Category), Explanation: found.reason(c.Payload), Class: string(d.Class),
		Boundary: clip(d.Boundary.Name, maxBoundaryName), Cause: string(d.Cause),
	})
}

// redact returns the payload with a marker in place of each flagged passage, if
// the policy allows that and what is left passes.
func (f *Firewall) redact(ctx context.Context, c *crossing, found *finding, session Session) (string, bool) {
	if c.Class != Ingest || found.verdict != Block || len(found.spans) == 0 {
		return "", false
	}
	switch cmp.Or(f.policy.Tools.OnBlock[c.Boundary.Name], f.policy.Settings.OnBlock) {
	case ActionWithhold:
		return "", false
	case ActionRedact:
		if strings.TrimSpace(text.Redact(c.Payload, found.spans, "")) == "" {
			return "", false
		}
	default:
		if !found.borderline || len(text.Redact(c.Payload, found.spans, "")) < max(minRest, len(c.Payload)/2) {
			return "", false
		}
	}
	rest := *c
	rest.Payload = text.Redact(c.Payload, found.spans, notice.Cut)
	again := f.screen(ctx, &rest, session)
	return rest.Payload, again.verdict == Pass || again.cause == OutcomeDoubt && !f.policy.Settings.Fail.Stops(OutcomeDoubt)
}
