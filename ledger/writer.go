package ledger

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

const (
	maxGroup = 256
	minCrowd = 8 // events in a group, for it to be worth waiting for as many again
	// orphanInterval is how often the writer looks for spools that others have left.
	orphanInterval = 5 * time.Second
)

// writer is the state of the one goroutine that commits events, and tries again when it cannot.
type writer struct {
	*Ledger
	migrated bool
	singly   int // events still to commit one at a time, to find one that is rejected
	// The last commit whose answer never came, and what it would have shown observers.
	doubt        int64
	doubtRecords []Record
	memory       *memory
	stamp        [2]int64 // of the store, as the last commit left it
	// run is at the head of the queue, and unsent is what is left of it.
	run    *run
	unsent []*event
	// expected is how long the queue will be if the callers last answered all come back.
	expected int
}

func (l *Ledger) write(ctx context.Context, opened chan<- error) {
	defer close(l.stopped)
	defer l.abandon()
	w, ticker := writer{Ledger: l}, time.NewTicker(orphanInterval)
	defer ticker.Stop()
	var pause time.Duration
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			l.adoptOrphans()
		default:
		}
		events := w.next()
		if len(events) == 0 {
			select {
			case <-l.wake:
			case <-ticker.C:
				l.adoptOrphans()
			case <-ctx.Done():
			}
			continue
		}
		start := time.Now()
		err := w.step(ctx, events)
		if err != nil && ctx.Err() == nil {
			l.fail(err)
		}
		if opened != nil {
			opened <- err
			opened = nil
		}
		if err == nil {
			pause = 0
			w.gather(time.Since(start) / 2)
			continue
		}
		w.migrated = false // The file may be a new one, or a table gone.
		select {
		case <-time.After(pause):
		case <-l.wake:
		case <-ctx.Done():
		}
		pause = min(2*pause+5*time.Millisecond, patience)
	}
}

// gather waits briefly for a crowd of callers to bring their next events. A
// fuller group writes fewer pages, and makes fewer round trips, for each.
func (w *writer) gather(limit time.Duration) {
	if w.expected == 0 {
		return
	}
	timer := time.NewTimer(min(limit, 2*time.Millisecond))
	defer timer.Stop()
	for {
		w.mu.Lock()
		queued := len(w.queue.events)
		w.mu.Unlock()
		if queued >= w.expected {
			return
		}
		select {
		case <-w.wake:
		case <-timer.C:
			return
		}
	}
}

func (l *Ledger) adoptOrphans() {
	if l.db.Spool == "" {
		return
	}
	runs := orphans(l.db.Spool)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range runs {
		if l.closed {
			_ = r.file.Close()
		} else {
			l.queue.push(&event{run: r})
		}
	}
}

// abandon tells those who wait for a function that it will never be applied.
func (l *Ledger) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.queue.events {
		if e.apply != nil {
			if e.err = ErrClosed; e.note != nil {
				e.onLoss = nil // Close keeps it on disk.
			}
			e.finish()
		}
	}
}

// next returns the events of the next commit. All are from memory, or all from one run.
func (w *writer) next() []*event {
	n := maxGroup
	if w.singly > 0 {
		n = 1
	}
	if w.run == nil {
		w.mu.Lock()
		events := w.queue.events[:min(n, len(w.queue.events))]
		if i := slices.IndexFunc(events, func(e *event) bool { return e.run != nil }); i != 0 {
			defer w.mu.Unlock()
			if i > 0 {
				events = events[:i]
			}
			return slices.Clone(events)
		}
		w.run, events[0].run.taken = events[0].run, true
		w.mu.Unlock()
		w.readRun()
	}
	return w.unsent[:min(n, len(w.unsent))]
}

func (w *writer) readRun() {
	var damaged int
	if w.unsent, damaged = w.run.read(w.Ledger); damaged > 0 {
		slog.Warn("events that waited on disk are damaged, and show as a gap", "file", w.run.file.Name(), "events", damaged)
		w.mu.Lock()
		w.queue.drop(&change{At: orNow(time.Time{})}, int64(damaged))
		w.mu.Unlock()
	}
	if len(w.unsent) == 0 {
		w.unsent = []*event{{}}
	}
}

// step commits some of the events, or returns why the store is stuck.
func (w *writer) step(ctx context.Context, events []*event) error {
	if !w.migrated {
		if err := w.migrate(ctx); err != nil {
			return err
		}
	}
	records, err := w.commit(ctx, events)
	rejected := errors.Is(err, ledgerdb.ErrRejected)
	if rejected && len(events) > 1 {
		w.singly = len(events)
		return nil
	}
	if err != nil && !rejected {
		return err
	}
	w.singly = max(w.singly-1, 0)
	w.publish(records)

	w.mu.Lock()
	warn := false
	if e := events[0]; rejected && e.rows() > 0 {
		e.err = err
		warn = w.queue.drop(e.change, 1)
	}
	recovered := w.trouble != nil
	w.trouble, w.slow, w.committed = nil, false, true
	if w.expected = 0; w.run == nil {
		if len(events) >= minCrowd {
			w.expected = min(len(w.queue.events), maxGroup)
		}
		w.queue.pop(len(events))
	} else if w.unsent = w.unsent[len(events):]; len(w.unsent) == 0 {
		w.run = nil
		w.queue.pop(1)
	}
	w.mu.Unlock()
	if warn {
		slog.Warn("events are being dropped", "cause", err)
	}
	if recovered {
		slog.Info("the ledger can be written again")
	}
	return nil
}

func (w *writer) migrate(ctx context.Context) error {
	if err := w.db.Migrate(ctx, adopt); err != nil {
		return err
	}
	var secret string
	err := w.db.Do(ctx, ledgerdb.Plan{Mode: ledgerdb.Write, Locks: []string{"take over"}}, func(tx *ledgerdb.Tx) error {
		secret = tx.Meta("secret")
		erase(tx)
		return takeOver(tx)
	})
	if w.migrated = err == nil; w.migrated {
		w.owner.Store(nil)
		w.secret.Store(&secret) // Known from the start, it is at hand in an outage.
	}
	return err
}

func (w *writer) commit(ctx context.Context, events []*event) ([]Record, error) {
	name := w.queue.writer
	if w.run != nil {
		name = w.run.writer
	}
	plan := ledgerdb.Plan{Mode: ledgerdb.Write}
	if w.db.Remote {
		plan.Limit = 15 * time.Second
		plan.Locks = append(plan.Locks, "writer "+name)
		for _, e := range events {
			if e.change != nil {
				plan.Locks = append(plan.Locks, taskLock+commonID(e.change.Thread))
			} else if e.lock != "" {
				plan.Locks = append(plan.Locks, e.lock)
			}
		}
	}
	err := w.db.Do(ctx, plan, func(tx *ledgerdb.Tx) error {
		g := newGroup(tx)
		w.recall(g)
		var landed int64
		if w.doubt > 0 || w.run != nil {
			if landed = tx.Int(`SELECT sequence FROM tollhouse_writers WHERE writer = ?`, name); landed >= w.doubt {
				g.records = w.doubtRecords
			}
		}
		fresh := slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.change == nil && e.apply == nil || e.sequence <= landed })
		g.apply(fresh)
		last := events[len(events)-1].sequence
		// On a store that always answers, nobody asks about what is never spooled.
		if len(fresh) > 0 && (w.db.Remote || w.run != nil || slices.ContainsFunc(fresh, (*event).plain)) {
			tx.Exec(`INSERT INTO tollhouse_writers VALUES (?, ?, ?) ON CONFLICT (writer)
				DO UPDATE SET sequence = excluded.sequence, updated_at = excluded.updated_at`, name, last, time.Now().UnixMicro())
		}
		w.stamp[1] += count(g.save())
		if tx.Err() == nil {
			w.doubt, w.doubtRecords = last, g.records
		}
		return nil
	})
	if err != nil {
		w.memory = nil
		return nil, err
	}
	records := w.doubtRecords
	w.doubt, w.doubtRecords = 0, nil
	return records, nil
}

// recall gives a group the writer's memory, and tells it whether that is still current.
func (w *writer) recall(g *group) {
	forgot := w.memory == nil || len(w.memory.remembered) > maxRemembered || w.memory.size > maxRememberedSize
	if forgot {
		w.memory = g.memory
	}
	if g.memory = w.memory; w.db.Remote {
		g.epoch++
		return
	}
	// The first number reveals other connections, the second a prune on this one.
	if stamp := [2]int64{g.tx.Int(w.db.Version), g.tx.Changes()}; stamp != w.stamp || forgot {
		w.stamp = stamp
		g.epoch++
		g.loadHighestIDs()
	}
}

func (w *writer) publish(records []Record) {
	w.mu.Lock()
	observers := w.observers
	w.mu.Unlock()
	for _, observe := range observers {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					slog.Error("a ledger observer panicked", "cause", cause)
				}
			}()
			for _, r := range records {
				observe(r)
			}
		}()
	}
}
