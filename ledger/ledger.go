// Package ledger records each task's journey: the phases that it visits, and
// the decisions and charges made on the way.
//
// Get a [Ledger] from sqlite.Open or postgres.Open. Call [Ledger.RecordEntry]
// as a task enters a phase and [Ledger.CloseTask] when it ends, or let
// [Instrument] do both. Read it back with [Ledger.Journey].
//
// Recording never fails and never stalls its caller. The Record methods and
// CloseTask return true once the event is committed. On a stuck store the
// first call stops waiting after 250 ms and later ones return at once, all
// with false; their events wait on disk and land in order when the store is
// back, even if this process has ended. Reservations never queue: they commit or return an error.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

const (
	patience    = ledgerdb.Patience
	longestWait = 5 * time.Second // for a turn at a store that is busy but moving
	longestTurn = 2 * time.Second // for each answer in a transaction that a caller is waiting on
)

// Writers that hold the same lock exclude one another. Each name ends in an id.
const (
	budgetLock       = "budget "
	taskLock         = "task "
	conversationLock = "conversation "
	marksLock        = "marks "
)

// maxUncrowded counts transactions and queued events.
const maxUncrowded = 12

// ErrClosed is wrapped by the error of a call made after Close.
var ErrClosed = ledgerdb.ErrClosed

var errReadOnly = errors.New("the ledger was opened read-only")

// A Ledger is safe for concurrent use. It logs through slog's default logger.
type Ledger struct {
	db      *ledgerdb.DB
	swept   atomic.Int64 // the minute of the last sweep
	secret  atomic.Pointer[string]
	owner   atomic.Pointer[string] // an agent's name, once it is known
	keys    keyring
	keyList atomic.Pointer[keyList] // nil until an access key is looked up
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu          sync.Mutex
	queue       queue
	trouble     error // why the last write failed; nil once one succeeds
	slow        bool  // a caller gave up waiting, and nothing was committed since
	committed   bool  // the writer has made a commit, so the schema is in place
	opened      bool  // Open has returned, so it can no longer report trouble
	closed      bool
	observers   []func(Record)
	spoolFailed time.Time
}

// Open is for the packages sqlite and postgres, which alone can make a driver.
func Open(ctx context.Context, driver ledgerdb.Driver) (*Ledger, error) {
	l := &Ledger{db: ledgerdb.New(driver), wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	// The name begins with the time, so that spools are sent in the order of their writers.
	l.queue = queue{writer: fmt.Sprintf("%016x-%s", time.Now().UnixMicro(), rand.Text()), dir: driver.Spool, latest: map[string]*event{}}
	background, stop := context.WithCancel(context.Background())
	l.stop = stop
	var err error
	if driver.Writers == 0 {
		close(l.stopped)
		if err = l.Check(ctx); len(spoolsByAge(driver.Spool)) > 0 {
			slog.Warn("some records wait on disk, and are not shown until a process that writes the ledger has sent them", "folder", driver.Spool)
		}
	} else {
		opened := make(chan error, 1)
		l.queue.push(&event{})
		l.adoptOrphans()
		go l.write(background, opened)
		go l.keepErasing(background)
		go l.keepShelving(background)
		go l.keepListingKeys(background)
		select {
		case err = <-opened:
		case <-time.After(longestWait):
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil || errors.Is(err, ledgerdb.ErrUnusable) {
		stop()
		<-l.stopped
		l.db.Close()
		_ = l.queue.shut() // It has nothing of its own to keep.
		return nil, errors.Join(ctx.Err(), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened = true
	return l, nil
}

// Stats describes a ledger's queue.
type Stats struct {
	Queued  int   // events waiting to be committed
	Dropped int64 // events lost since the ledger was opened
	Err     error // why writes are failing; nil on a healthy store
}

// Stats returns at once, without touching the store.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Stats{Queued: l.queue.rows, Dropped: l.queue.dropped, Err: l.trouble}
}

// Check returns the reason why the store cannot be read, or nil. A fresh
// store is readable. For trouble with writing, see [Ledger.Stats].
func (l *Ledger) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	return l.db.Do(ctx, ledgerdb.Plan{}, func(tx *ledgerdb.Tx) error {
		ready, err := tx.Ready()
		if ready || tx.Has("task_transitions") {
			tx.Int(`SELECT transition_id FROM task_transitions ORDER BY transition_id DESC LIMIT 1`)
		}
		return err
	})
}

// Observe has fn called with each visit that finishes and each charge,
// decision and gap, in order, once this ledger has committed it. A visit that
// is retried finishes again under the same ID. Recording waits for fn, which
// must be quick, change nothing and not call the ledger.
func (l *Ledger) Observe(fn func(Record)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observers = append(l.observers, fn)
}

// Flush waits until everything recorded so far is committed, or ctx ends.
func (l *Ledger) Flush(ctx context.Context) error {
	for range 2 { // Gaps join the queue only as it drains.
		l.mu.Lock()
		last := l.queue.last()
		l.mu.Unlock()
		if last == nil {
			break
		}
		l.nudge()
		select {
		case <-last.done:
		case <-l.stopped:
			return ErrClosed
		case <-ctx.Done():
			s := l.Stats()
			return fmt.Errorf("the ledger has %d events still to write: %w", s.Queued, errors.Join(s.Err, ctx.Err()))
		}
	}
	return nil
}

// Close flushes the queue and releases the store. It waits until ctx ends, or
// five seconds if ctx has no deadline. Its error counts what is left, which
// waits on disk for the next process that opens the ledger.
func (l *Ledger) Close(ctx context.Context) error {
	l.mu.Lock()
	closed, idle := l.closed, l.queue.rows == 0 && l.trouble != nil && len(l.queue.gaps) == 0
	l.closed = true
	l.mu.Unlock()
	if closed {
		return nil
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, longestWait)
		defer cancel()
	}
	var err error
	if !idle {
		err = l.Flush(ctx)
	}
	l.stop()
	select {
	case <-l.stopped:
	case <-time.After(patience): // It is in a call that cannot be interrupted.
	}
	l.db.Close()

	l.mu.Lock()
	defer l.mu.Unlock()
	unkept := l.queue.shut()
	if left := l.queue.rows; left > 0 {
		fate := "which wait in " + l.db.Spool + " until it is next opened"
		if unkept != nil {
			fate = "which could not be kept on disk"
		}
		return fmt.Errorf("the ledger closed with %d events unwritten, %s: %w", left, fate, errors.Join(l.trouble, ctx.Err(), unkept))
	}
	if len(l.queue.events) == 0 || idle {
		return nil
	}
	return err
}

// transact runs a transaction that must commit now or fail.
func (l *Ledger) transact(ctx context.Context, locks []string, fn func(*ledgerdb.Tx) error) error {
	if l.db.Writers == 0 {
		return errReadOnly
	}
	var own error
	admitted := false
	plan := ledgerdb.Plan{Mode: ledgerdb.Write, Locks: locks, Wait: longestWait, Stall: longestTurn, Admit: func() error {
		err := l.Stats().Err
		admitted = err == nil
		return err
	}}
	err := l.db.Do(ctx, plan, func(tx *ledgerdb.Tx) error {
		if err := fn(tx); tx.Err() == nil {
			own = err
		}
		return own
	})
	if err == nil || own != nil {
		return err
	}
	late := errors.Is(err, context.DeadlineExceeded) && l.moving()
	if admitted && ctx.Err() == nil && !late && !errors.Is(err, ledgerdb.ErrRejected) {
		l.fail(err)
	}
	return fmt.Errorf("the ledger is unavailable: %w", err)
}

// Crowded reports whether the store works, but callers are queuing for it.
func (l *Ledger) Crowded() bool {
	waiting := l.db.Wanting()
	if s := l.Stats(); s.Err == nil { // An outage's queue is no crowd: nobody waits for it.
		waiting += int64(s.Queued)
	}
	return waiting > maxUncrowded && l.db.Silence() < longestWait
}

// read runs fn on one snapshot, unless the store is fresh.
func (l *Ledger) read(ctx context.Context, fn func(*ledgerdb.Tx)) error {
	return l.readAny(ctx, func(tx *ledgerdb.Tx, ready bool) error {
		if ready {
			fn(tx)
		} else if tx.Has("task_transitions") {
			return errors.New("another recorder wrote it, and it has no summaries yet: open it once for writing, as tollhouse serve does")
		}
		return nil
	})
}

func (l *Ledger) readAny(ctx context.Context, fn func(tx *ledgerdb.Tx, ready bool) error) error {
	_ = l.catchUp(ctx) // What was committed can be read even while writes fail.
	err := l.db.Do(ctx, ledgerdb.Plan{Limit: 30 * time.Second}, func(tx *ledgerdb.Tx) error {
		ready, err := tx.Ready()
		if err != nil {
			return err
		}
		return fn(tx, ready)
	})
	if err != nil {
		return fmt.Errorf("cannot read the ledger: %w", err)
	}
	return nil
}
