package tollhouse

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/state"
)

// setUpState gives the firewall its memory of conversations.
func (f *Firewall) setUpState() {
	size := cmp.Or(f.opts.MaxConversations, 1024)
	f.sessions = state.NewSessions(sessionForm(f.policy.Ledger.Excerpts), size, f.policy.Name, f.opts.Ledger)
	rules := map[string]*action.Rule{}
	for tool, r := range f.policy.Actions {
		rules[tool] = r.compile(f.policy)
	}
	f.actions = state.NewActions(rules, size, f.policy.Name, f.opts.Ledger, f.log)
}

// currentSession returns a crossing's session, wherever it is kept.
func (f *Firewall) currentSession(ctx context.Context, c *crossing) Session {
	if c.Conversation == "" {
		return f.knownSession(c)
	}
	return f.sessions.Current(ctx, c.Conversation)
}

// sessionOf returns the session that a crossing's verdict finds. It puts off
// reading the ledger if only the built-in detector could care what is there.
func (f *Firewall) sessionOf(ctx context.Context, c *crossing) Session {
	opened := sessionChange{Run: c.opening}.Apply
	read := func() Session { return opened(f.currentSession(ctx, c)) }
	if !c.Async || c.Conversation == "" || f.asksOtherTiers() || !f.sessions.Alone(c.Conversation) {
		return read()
	}
	c.readSession = sync.OnceValue(read)
	return opened(f.sessions.Known(c.Conversation))
}

// knownSession is currentSession without a wait for the ledger.
func (f *Firewall) knownSession(c *crossing) Session {
	switch {
	case c.Session != nil:
		return *c.Session
	case c.Conversation == "":
		return Session{}
	}
	return f.sessions.Known(c.Conversation)
}

// store files a decision and counts its event, if it has one, in the session.
// The ledger commits in order, so one wait covers both and all the notes before them.
func (f *Firewall) store(ctx context.Context, c *crossing, d *Decision, event *SessionEvent) {
	kept, async := event != nil && c.Conversation != "", f.needsNoWait(c, d)
	for _, l := range f.ledgers() {
		f.record(ctx, l, c, d, async || kept && l == f.opts.Ledger)
	}
	if event == nil {
		return
	}
	now := f.now()
	change := sessionChange{Run: c.opening, Verdict: *event, At: now}
	if kept && !async {
		d.Session, _ = f.sessions.Update(ctx, c.Conversation, change) // The stand-in serves.
		return
	}
	if d.Session = d.Session.record(*event, now); kept {
		f.sessions.Push(c.Conversation, change)
	}
}

// needsNoWait reports whether a verdict may be given before it is stored: no
// other replica would decide differently for not knowing of it.
func (f *Firewall) needsNoWait(c *crossing, d *Decision) bool {
	l := f.opts.Ledger
	if !c.Async || d.Verdict != Pass || d.Stop != "" || d.Review != "" || l == nil {
		return false
	}
	// A crowd waits, so that callers cannot outrun the writer.
	return !l.Crowded() && state.Noted(l, c.Conversation)
}

// startRun pins a crossing's payload. It does not wait for the ledger, since
// log mode must not; the next read of the session does.
func (f *Firewall) startRun(c *crossing) {
	change := sessionChange{Run: runStart{true, clip(f.leaks.all.Hide(clip(c.Payload, 2*maxPinned)), maxPinned), c.at}}
	switch {
	case c.Conversation == "":
		c.Session = new(change.Apply(f.knownSession(c)))
	case c.mode == ModeBlock: // Nothing goes on before the verdict, so one write serves both.
		c.opening = change.Run
	default:
		f.sessions.Push(c.Conversation, change)
	}
}

// fromAgent reports whether a crossing is another agent's words, such as a sub-agent's prompt.
func (c *crossing) fromAgent() bool { return c.Boundary.Kind == "inter_agent" }

// noteCrossing tells action rules that a payload is about to be read.
func (f *Firewall) noteCrossing(ctx context.Context, c *crossing) {
	if c.Conversation == "" || c.Boundary.Kind == "definition" {
		return
	}
	e := action.Following
	switch {
	case c.Class == Ingest, c.fromAgent():
		e = action.Ingest
	case c.Class == Request && !slices.ContainsFunc(c.Window, func(m Message) bool { return m.Role != "user" }):
		e = action.Opening
	}
	// Another replica may get the next call, so outside text waits until its note is stored.
	err := f.actions.Note(ctx, c.Conversation, e, cmp.Or(c.Boundary.Name, string(c.Class)))
	if err != nil && c.settled == nil && c.mode == ModeBlock && f.policy.Settings.Fail.Stops(OutcomeOutage) {
		c.settled = new(unsure(0, OutcomeOutage, "The ledger could not note that outside text was read, which action rules need to know."))
	}
}

// learnTrust makes the values of a payload trusted, if its origin and verdict allow.
func (f *Firewall) learnTrust(ctx context.Context, c *crossing, d *Decision) {
	if c.Conversation == "" || c.fromAgent() || len(c.Payload) > MaxPayload {
		return
	}
	source := action.Source{Conversation: c.Conversation, Payload: c.Payload, Request: c.Class == Request, Args: string(c.Boundary.Args)}
	if c.Class == Ingest {
		// An injection beside a trusted field does not make that field an outsider's.
		if source.Fields = f.policy.Tools.TrustedFields[c.Boundary.Name]; len(source.Fields) == 0 || d.Action == ActionWithhold {
			return
		}
	} else if f.stops(d) {
		return
	}
	f.actions.Learn(ctx, source, c.Boundary.Name, c.Boundary.ToolCallID)
}
