// Package turn stands between a firewall, which knows one payload or one call,
// and an agent, which has turns. It works out who wrote each piece of a history,
// screens each piece once, and follows the model's calls, replies and cost.
// Every way in translates its own objects to pieces and back.
package turn

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

// sideBySide is how many texts are judged at once, since a judge takes its time.
const sideBySide = 8

// A Conversation is one conversation, as one request of a way in sees it.
type Conversation struct {
	ID string
	// Thread and Visit default to the context's, and Thread then to ID.
	Thread, Visit string
	// Hook labels the boundaries.
	Hook string
	// Caller groups conversations whose ids were made up, so that what the model
	// wrote in one is still known as its own in the next.
	Caller string
	// NoHistory says that results never come back in a history, so that they need no mark.
	NoHistory bool
	// Wait makes log mode wait for its verdicts.
	Wait    bool
	Timeout time.Duration
	// OnLate gets the decisions that log mode made in the background.
	OnLate func(Decided)
	// KeepAlive is called every few seconds while a call waits for a reviewer, on the goroutine that waits.
	KeepAlive func()

	fw     *tollhouse.Firewall
	memory *memory
}

// Of returns a conversation. All the ways into one firewall share what it has seen.
func Of(fw *tollhouse.Firewall, id string) *Conversation {
	return &Conversation{ID: id, KeepAlive: func() {}, fw: fw, memory: memoryOf(fw)}
}

// A Decided is a decision, and the index of its piece. That is -1 for a definition.
type Decided struct {
	Piece    int
	Decision tollhouse.Decision
}

func (c *Conversation) thread(ctx context.Context) string {
	thread, _ := ledger.VisitFrom(ctx)
	return cmp.Or(c.Thread, thread, c.ID)
}

func (c *Conversation) inBackground(class tollhouse.Class) bool {
	return !c.Wait && c.fw.ModeFor(class) == tollhouse.ModeLog
}

// decide screens an input on the conversation's record.
func (c *Conversation) decide(ctx context.Context, in tollhouse.Input) (tollhouse.Decision, error) {
	// A pass is stored while the model thinks, and the reply's end waits for it.
	in.Thread, in.Visit, in.Async = c.thread(ctx), c.Visit, true
	if in.Conversation = c.ID; c.Wait {
		return c.fw.Inspect(ctx, in)
	}
	return c.fw.Conversation(c.ID).Screen(ctx, in)
}

// look screens an input outside any conversation or task.
func (c *Conversation) look(ctx context.Context, in tollhouse.Input) (tollhouse.Decision, error) {
	return c.fw.Inspect(ledger.WithVisit(ctx, "", ""), in)
}

// Taint tells action rules that the model has read what the firewall has not.
func (c *Conversation) Taint(ctx context.Context) error {
	s := c.state()
	if s.tainted.Load() {
		return nil
	}
	err := c.fw.Conversation(c.ID).Taint(ctx)
	s.tainted.Store(err == nil)
	return c.unnoted(ctx, err)
}

// ErrUnavailable is wrapped by the error of a turn that an outage keeps from going on.
var ErrUnavailable = errors.New("the ledger could not note what was read, which action rules need to know")

// unnoted holds a failure to tell action rules something to the fail setting, as the outage that it is.
func (c *Conversation) unnoted(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || !c.fw.Policy().Settings.Fail.Stops(tollhouse.OutcomeOutage) {
		return ctx.Err()
	}
	return fmt.Errorf("%w (%w): retry shortly", ErrUnavailable, err)
}

// Visit records a visit inside the context's, or else in the task e.ThreadID.
// It returns a context that names the visit, and the function that ends it.
func Visit(ctx context.Context, fw *tollhouse.Firewall, e ledger.Entry) (context.Context, func(status string)) {
	l := fw.Ledger()
	e.Agent = fw.Policy().Name
	if thread, parent := ledger.VisitFrom(ctx); thread != "" {
		e.ThreadID, e.Parent = thread, parent
	}
	if l == nil || e.ThreadID == "" {
		return ctx, func(string) {}
	}
	e.Key = cmp.Or(e.Key, rand.Text())
	recording := context.WithoutCancel(ctx)
	l.RecordEntry(recording, e)
	return ledger.WithVisit(ctx, e.ThreadID, e.Key), func(status string) {
		l.RecordExit(recording, ledger.Exit{ThreadID: e.ThreadID, Key: e.Key, Status: status})
	}
}

// Each does some screening side by side.
func Each[T any](items []T, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, item := range items {
		group.Go(func() (err error) {
			// net/http recovers only on a request's own goroutine.
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("screening failed with a %T: please report it", cause)
				}
			}()
			return do(item)
		})
	}
	return group.Wait()
}
