package ledger

import (
	"context"
	"time"
)

// A change is one call of the recorder, as plain data that can wait on disk.
// A later release must still read what this one spooled.
type change struct {
	Thread string    `json:"thread,omitempty"`
	At     time.Time `json:"at"`
	// Key names the visit of a charge or decision.
	Key string `json:"key,omitempty"`
	// Reservation is the one that a charge settles. Alone, it is given back.
	Reservation string `json:"reservation,omitempty"`
	// Park makes End apply even to a task that has ended or not begun.
	Park bool `json:"park,omitempty"`
	// Confined names the agent, if it must stay out of others' tasks.
	Confined string `json:"confined,omitempty"`

	Entry    *Entry    `json:"entry,omitempty"`
	Exit     *Exit     `json:"exit,omitempty"`
	End      *End      `json:"end,omitempty"`
	Charge   *Charge   `json:"charge,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	Gap      *Gap      `json:"gap,omitempty"`
	Review   *Review   `json:"review,omitempty"`
}

// record queues a change that holds size bytes of free text, and reports whether it was committed.
func (l *Ledger) record(ctx context.Context, c *change, size int, async bool) bool {
	c.Confined = confinedIn(ctx)
	e := &event{change: c, size: size}
	return l != nil && l.enqueue(e) && !async && l.await(ctx, e, patience) && e.err == nil
}

// prepare asks for what a change needs to read, and returns the function that
// makes the change once the answers are in.
func (g *group) prepare(c *change) (apply func()) {
	t := g.taskOf(c)
	// A task's time never runs backwards, whatever the clock does.
	at := later(c.At, t.UpdatedAt)
	switch {
	case c.Entry != nil:
		return g.prepareEntry(t, c.Entry, at)
	case c.Exit != nil:
		return func() { g.exit(t, c.Exit, at) }
	case c.End != nil:
		return func() { g.end(t, c.End, c.Park, at) }
	case c.Charge != nil:
		return g.prepareCharge(t, c)
	case c.Decision != nil:
		d, visit := *c.Decision, g.findVisitAt(t, c.Key, c.At)
		d.ThreadID = t.ThreadID
		return func() { g.decide(t, d, visit(), c.At) }
	case c.Review != nil:
		return func() { g.keepReview(c.Review) }
	case c.Gap != nil:
		gap := *c.Gap
		gap.ThreadID = t.ThreadID
		return func() { g.gap(t, gap); t.adoptAgent(c.Confined) }
	}
	g.settle(`id = ?`, c.Reservation)
	return func() {}
}
