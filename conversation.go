package tollhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/state"
	"github.com/tollhouse/tollhouse/internal/state/lane"
)

// ErrNoConversation means that a conversation was never seen, or has been
// pruned from the ledger or pushed out of memory by newer ones.
var ErrNoConversation = state.ErrAbsent

// A Conversation is a handle on one conversation whose session the firewall
// keeps. It holds no state itself and is safe for concurrent use.
type Conversation struct {
	fw *Firewall
	id string
}

// Conversation returns the handle for an id.
func (f *Firewall) Conversation(id string) *Conversation {
	return &Conversation{fw: f, id: id}
}

// Screen is [Firewall.Inspect] for use inside an agent. In log mode it returns
// a pass at once and judges the payload in the background, in order within the
// conversation; that verdict goes to Options.OnDecision and the session.
func (c *Conversation) Screen(ctx context.Context, in Input) (Decision, error) {
	f := c.fw
	in.Conversation = c.id
	crossing, err := f.admit(ctx, in)
	if err != nil {
		return Decision{}, err
	}
	if crossing.mode != ModeLog || f.opts.LogBlocking {
		return f.decide(ctx, crossing)
	}
	// The caller is free to reuse its slices once this returns.
	crossing.Unread, crossing.Votes = slices.Clone(in.Unread), slices.Clone(in.Votes)
	crossing.Boundary.Args, crossing.Files = slices.Clone(in.Boundary.Args), cloneFiles(in.Files)
	d := crossing.undecided(f.knownSession(crossing))
	d.Explanation = "Judged in the background."

	background := context.WithoutCancel(ctx)
	// decide fails only when its context ends, and this one never does.
	if f.lanes.Push(c.id, crossing.size(), func() { _, _ = f.decide(background, crossing) }) {
		return d, nil
	}
	full := unsure(0, OutcomeOutage, "Not screened: too many verdicts were waiting in log mode.")
	full.unread = []string{"the whole payload"}
	crossing.settled = &full
	return f.decide(ctx, crossing)
}

// size estimates the memory that a waiting crossing holds.
func (c *crossing) size() int {
	n := 4096 + len(c.Payload) + len(c.Thread) + len(c.Boundary.Args) + len(c.Boundary.Description)
	for _, m := range c.Window {
		n += len(m.Content)
	}
	for _, file := range c.Files {
		n += len(file.Data)
	}
	return n
}

// Session returns the conversation's session, or [ErrNoConversation]. Verdicts
// still pending in log mode are not in it: call Flush first.
func (c *Conversation) Session(ctx context.Context) (Session, error) {
	return c.fw.sessions.Load(ctx, c.id)
}

// Reset zeroes the session's counts and recent verdicts, which returns its
// posture to normal. The run, its pinned request and what action rules know stay.
func (c *Conversation) Reset(ctx context.Context) (Session, error) {
	if err := c.Flush(ctx); err != nil {
		return Session{}, err
	}
	if _, err := c.Session(ctx); err != nil && !errors.Is(err, state.ErrDamaged) {
		return Session{}, err
	}
	return c.fw.sessions.Update(ctx, c.id, sessionChange{Reset: true})
}

// Resume tells action rules that the conversation has earlier messages, all of
// which were shown to a firewall. If this one no longer knows of them, as
// after a restart with no ledger, it counts as having read outside content.
// Call it before screening the next request. A request whose Window holds a
// reply needs no such call.
func (c *Conversation) Resume(ctx context.Context) error { return c.note(ctx, action.Following) }

// Taint tells action rules that the conversation holds messages that no
// firewall saw, such as a history that a client supplied. From then on it
// counts as having read outside content. After an error, other replicas may not
// know that: keep those messages from the model.
func (c *Conversation) Taint(ctx context.Context) error { return c.note(ctx, action.Unseen) }

func (c *Conversation) note(ctx context.Context, e action.Event) error {
	if c.id == "" || len(c.id) > maxID {
		return fmt.Errorf("the conversation id is empty or longer than %d bytes: use one in between", maxID)
	}
	if links := c.fw.leaks.links; links != nil && (e == action.Unseen || c.fw.opts.Ledger == nil && c.fw.sessions.Known(c.id).Counts.Evaluations == 0) {
		links.Note(c.id, true, nil)
	}
	return c.fw.actions.Note(ctx, c.id, e, "")
}

// Flush waits for the verdicts that are pending in this conversation. It must
// not be called from Options.OnDecision, which would wait for itself.
func (c *Conversation) Flush(ctx context.Context) error {
	return lane.Await(ctx, c.fw.lanes.Tail(c.id))
}

// Flush waits for the verdicts that are pending in every conversation, for
// sessions to reach the ledger and, briefly, for notices to be sent. Call it before the program exits.
func (f *Firewall) Flush(ctx context.Context) error {
	defer f.notices.Flush(ctx)
	if err := lane.Await(ctx, f.lanes.Tails()); err != nil || f.opts.Ledger == nil {
		return err
	}
	return f.opts.Ledger.Shared().Flush(ctx)
}
