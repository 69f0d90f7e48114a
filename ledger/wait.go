package ledger

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// linger is how long the writer may sleep on an event that nobody waits for.
const linger = time.Millisecond

// lingers reports whether nobody waits for an event yet, so that those which
// follow at once may share its commit. Whoever comes to wait wakes the writer.
func (e *event) lingers() bool {
	c := e.change
	return c == nil || c.Entry != nil && c.Entry.Async || c.Charge != nil && c.Charge.Async ||
		c.Decision != nil && c.Decision.Async || c.Exit != nil && c.Exit.Async || c.End != nil && c.End.Async
}

// enqueue hands an event to the writer, and reports whether it is worth waiting
// for. If it is not, it is on disk by now.
func (l *Ledger) enqueue(e *event) bool {
	l.mu.Lock()
	if e.change != nil {
		e.change.At = orNow(e.change.At)
	}
	switch {
	case l.db.Writers == 0:
		e.err = errReadOnly
	case l.closed:
		e.err = ErrClosed
	case l.queue.full():
		e.err = l.queue.spill(e)
	default:
		l.queue.push(e)
	}
	if e.done == nil {
		first := e.err != nil && l.queue.drop(e.change, 1)
		l.mu.Unlock()
		e.done = make(chan struct{})
		close(e.done)
		if first {
			slog.Warn("events are being dropped", "cause", e.err)
		}
		return false
	}
	healthy, idle := l.trouble == nil && !l.slow, l.trouble == nil
	if !healthy {
		l.persist()
	}
	l.mu.Unlock()
	switch {
	case !idle: // A failing writer keeps its own pace.
	case e.lingers():
		time.AfterFunc(linger, l.nudge)
	default:
		l.nudge()
	}
	return healthy
}

// persist spools what is waiting. The caller holds the lock.
func (l *Ledger) persist() {
	if time.Since(l.spoolFailed) < time.Second { // Each try encodes all that waits.
		return
	}
	if err := l.queue.persist(); err != nil {
		if l.spoolFailed.IsZero() && l.db.Readers > 0 {
			slog.Warn("events wait for the ledger in memory alone, and are lost if this process ends", "cause", err)
		}
		l.spoolFailed = time.Now()
	}
}

func (l *Ledger) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// await waits for an event while the store shows signs of life.
func (l *Ledger) await(ctx context.Context, e *event, limit time.Duration) bool {
	start := time.Now()
	timer := time.NewTimer(min(limit, patience))
	defer timer.Stop()
	for {
		select {
		case <-e.done:
			return true
		case <-ctx.Done():
			return false
		case <-timer.C:
		}
		left := limit - min(l.db.Silence(), time.Since(start))
		l.mu.Lock()
		pending := !e.finished()
		giveUp := left <= 0 || l.trouble != nil || time.Since(start) > longestWait
		if pending && giveUp {
			l.slow = true
			l.persist()
		}
		l.mu.Unlock()
		if !pending || giveUp {
			return !pending
		}
		timer.Reset(min(left, patience/10))
	}
}

// catchUp waits for the events recorded so far, so that what follows sees them.
func (l *Ledger) catchUp(ctx context.Context) error {
	l.mu.Lock()
	last, closed := l.queue.last(), l.closed
	l.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if last == nil {
		return nil
	}
	return l.reach(ctx, last)
}

// reach waits until the writer has got past an event, or returns why it has not.
func (l *Ledger) reach(ctx context.Context, last *event) error {
	limit, trouble := longestTurn, l.Stats().Err
	if trouble != nil { // Just long enough to notice that the store is back.
		limit = patience / 10
	}
	if l.nudge(); l.await(ctx, last, limit) {
		return nil
	}
	if err := errors.Join(l.Stats().Err, ctx.Err()); err != nil {
		return err
	}
	if trouble != nil { // It is back, and working through the queue.
		return l.reach(ctx, last)
	}
	if l.moving() {
		return errors.New("the store is far behind")
	}
	err := errors.New("the store does not answer")
	l.fail(err)
	return err
}

// moving tells a store that is slow from one that is stuck.
func (l *Ledger) moving() bool { return l.db.Silence() < longestTurn/2 }

// fail notes that the store is stuck, and has the writer watch for its return.
func (l *Ledger) fail(err error) {
	l.mu.Lock()
	first := l.trouble == nil && !l.closed && (l.opened || !errors.Is(err, ledgerdb.ErrUnusable))
	l.trouble = err
	l.persist()
	if len(l.queue.events) == 0 {
		l.queue.push(&event{})
		l.nudge()
	}
	l.mu.Unlock()
	if first {
		slog.Warn("the ledger cannot be written; events are queued until it can", "cause", err)
	}
}
