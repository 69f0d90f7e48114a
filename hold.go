package tollhouse

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/ledger"
)

// A Stop says why a text or a call was stopped, or in log mode would have been.
type Stop string

// The stops.
const (
	StopAttack  Stop = "attack"  // a tier blocked the text
	StopOutage  Stop = "outage"  // the text or the call could not be checked
	StopDoubt   Stop = "doubt"   // a tier was unsure, under fail: closed
	StopLeak    Stop = "leak"    // it held what must not leave
	StopRefused Stop = "refused" // an action rule denies the call
	StopHeld    Stop = "held"    // the call waits for a person
)

// maxClearings bounds the times that one text is screened again without its cleared passages.
const maxClearings = 4

func (f *Firewall) setUpReview() error {
	s := f.policy.Review
	if f.opts.Ledger != nil {
		f.desk = &review.Desk{
			Ledger: f.opts.Ledger, Agent: f.policy.Name, Keep: s.Keep.Duration(), Expires: cmp.Or(s.Expires, "24h").Duration(),
			Secrets: f.leaks.held, Log: f.log,
		}
	} else if s.InInbox() && len(f.policy.Actions) > 0 {
		return errors.New("review.approvals is inbox, which needs the ledger that reviewers read: give one (--db, ledger= in Python, Options.Ledger in Go)")
	}
	return f.setUpNotices()
}

func (f *Firewall) keeps() bool { return f.desk != nil && f.desk.Keep > 0 }

// screenText is screenOnce, without the passages that reviewers have cleared.
// The rest of the text is screened again, so nothing can hide behind one.
func (f *Firewall) screenText(ctx context.Context, c *crossing, session Session) finding {
	found, rest := f.screenOnce(ctx, c, session), *c
	// Tier 0 finds what no sentence shows.
	for round := 0; f.desk != nil && found.verdict == Block && found.tier > 0 && round < maxClearings; round++ {
		var by string
		if rest.Payload, by = f.desk.Blank(ctx, string(c.Class), c.Boundary.Name, rest.Payload, found.spans); by == "" {
			break
		} else if strings.TrimSpace(rest.Payload) == "" {
			found = found.overruled(by)
		} else if found = f.screenOnce(ctx, &rest, session); found.verdict != Block {
			found.clearance = by
		}
	}
	found.parts = []review.Part{{Class: string(c.Class), Text: c.Payload, Spans: found.spans, Flagged: found.verdict == Block && found.tier > 0}}
	return found
}

// overruled is the finding once a reviewer has cleared the text.
func (n *finding) overruled(clearance string) finding {
	return finding{verdict: Pass, tier: n.tier, attack: n.attack, scored: n.scored, unread: n.unread, steps: n.steps, hearing: n.hearing, parts: n.parts, encoded: n.encoded, clearance: clearance}
}

// screenOrRelease is screen, unless a reviewer has released this very input.
func (f *Firewall) screenOrRelease(ctx context.Context, c *crossing, session Session) finding {
	found := f.screen(ctx, c, session)
	if f.desk != nil && c.settled == nil && found.verdict != Pass && f.stops(&Decision{Verdict: found.verdict, Cause: found.cause, Unread: slices.Concat(c.Unread, found.unread)}) {
		if by := f.desk.Released(ctx, string(c.Class), c.Boundary.Name, c.identity()); by != "" {
			return found.overruled(by)
		}
	}
	return found
}

// stopOf names what keeps a decision's payload from the model in block mode.
func (f *Firewall) stopOf(d *Decision) Stop {
	switch {
	case d.Category == CategoryLeak:
		return StopLeak
	case !f.stops(d):
		return ""
	case d.Verdict == Block:
		return StopAttack
	case d.Cause == OutcomeDoubt:
		return StopDoubt
	}
	return StopOutage
}

// hold completes a decision on a text with why it was stopped, and keeps what a reviewer needs.
func (f *Firewall) hold(ctx context.Context, c *crossing, found *finding, d *Decision) {
	if d.Stop = f.stopOf(d); d.Stop == "" && found.clearance != "" {
		d.Review, d.Reason = found.clearance, "A reviewer has cleared what was flagged in this text."
		d.Explanation = cmp.Or(d.Explanation, d.Reason)
	}
	// A masked text reaches the model, and its secret is not for a reviewer to release.
	if f.keeps() && d.Stop != "" && d.Stop != StopLeak && len(found.parts) > 0 {
		t := review.Text{Identity: c.identity(), Parts: found.parts, Content: string(c.Boundary.Content), Explanation: found.detail, Args: string(c.Boundary.Args)}
		if c.Class != Request {
			t.Request = c.request(d.Session)
		}
		for _, p := range d.Places {
			t.Places = append(t.Places, p.describe())
		}
		d.Review = f.desk.HoldText(ctx, new(f.rowOf(c, d)), t)
	}
	if f.keeps() && len(f.policy.Actions) > 0 && c.Conversation != "" && c.Boundary.Kind != "definition" && (d.Action == ActionPass || d.Action == ActionRedact) {
		f.trace(c, found)
	}
	f.notify(c, d)
}

func (f *Firewall) trace(c *crossing, found *finding) {
	from := review.Origin{Class: string(c.Class), Boundary: clip(c.Boundary.Name, maxID), ToolCallID: clip(c.Boundary.ToolCallID, maxID)}
	var texts []string
	for _, part := range found.parts {
		texts = append(texts, part.Text)
	}
	f.desk.Trace(c.Conversation, from, texts...)
}

// request returns what the user had asked, as far as this process knows.
func (c *crossing) request(s Session) string {
	for _, m := range slices.Backward(c.Window) {
		if m.Role == "user" {
			return m.Content
		}
	}
	return s.PinnedRequest
}

func (p Place) describe() string {
	parts := slices.DeleteFunc([]string{p.File, p.Part}, func(s string) bool { return s == "" })
	if p.Hidden {
		parts = append(parts, "hidden from a person who opens it")
	}
	return strings.Join(parts, ", ")
}

// rowOf is the ledger's row for the decision on a crossing.
func (f *Firewall) rowOf(c *crossing, d *Decision) ledger.Decision {
	row := f.decisionRow(d, c.at)
	row.ThreadID, row.Key, row.Conversation = c.Thread, c.Visit, c.Conversation
	row.Outcome, row.Review, row.Rule = string(d.Stop), d.Review, d.Rule
	switch {
	case d.Stop != "":
	case d.Review != "" && c.Class != "":
		row.Outcome = review.Cleared
	case len(d.Unread) > 0 || d.Unscreened():
		row.Outcome = "unread"
	}
	return row
}
