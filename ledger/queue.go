package ledger

import (
	"errors"
	"fmt"
	"slices"
)

const (
	maxQueued     = 65536
	maxQueuedSize = 64 << 20
	maxGapThreads = 4096 // past this, losses are not told apart by task
)

// An event waits for the writer. It is a change, a run of changes on disk, or
// a function to apply. With none of them, it only tests the store.
type event struct {
	change *change
	run    *run

	// A function changes a session or marks, under a lock of its own.
	lock  string
	fetch func(*group) // asks for what apply needs, so that a group makes one round trip
	apply func(*group)
	// note, if set, stands for the function on disk, and spilled says that it alone was kept.
	note    *lateNote
	spilled bool

	size     int // bytes of free text that it holds
	sequence int64
	err      error // why it was lost; final once done is closed
	onLoss   func(error)
	done     chan struct{}
}

// rows counts what would be lost with the event.
func (e *event) rows() int {
	if e.run != nil {
		return e.run.rows
	}
	return int(count(e.apply != nil || e.change != nil && e.change.Gap == nil))
}

// plain reports whether the event can wait on disk.
func (e *event) plain() bool { return e.change != nil || e.note != nil }

func (e *event) finish() {
	if e.err != nil && e.onLoss != nil {
		e.onLoss(e.err)
	}
	close(e.done)
}

func (e *event) finished() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// queue holds events until they are committed. The ledger's lock guards it.
type queue struct {
	writer     string // tells this writer from others on the store
	events     []*event
	latest     map[string]*event // by lock
	rows, size int
	runs       int
	sequence   int64
	dropped    int64
	gaps       map[string]*Gap // losses not yet in the queue
	warned     bool

	dir       string // for spools
	spool     *spool // nil while nothing waits on disk
	unspooled int    // the last so many events have yet to be offered to it
}

func (q *queue) push(e *event) {
	q.sequence++
	e.sequence, e.done = q.sequence, make(chan struct{})
	q.events = append(q.events, e)
	q.size, q.rows, q.unspooled = q.size+e.size, q.rows+e.rows(), q.unspooled+1
	if e.lock != "" {
		q.latest[e.lock] = e
	}
	q.runs += int(count(e.run != nil))
}

func (q *queue) pop(n int) {
	for _, e := range q.events[:n] {
		q.size, q.rows, q.runs = q.size-e.size, q.rows-e.rows(), q.runs-int(count(e.run != nil))
		if q.latest[e.lock] == e {
			delete(q.latest, e.lock)
		}
		if s := q.spool; s != nil && e.sequence >= s.last {
			s.remove()
			q.spool = nil
		}
		if r := e.run; r != nil && r.writer != q.writer && r.to == r.size {
			r.remove()
		}
		e.finish()
	}
	clear(q.events[:n])
	q.events = q.events[n:]
	q.unspooled = min(q.unspooled, len(q.events))
	if !q.full() {
		q.pushGaps()
		q.warned = q.warned && len(q.events) > 0
	}
}

func (q *queue) pushGaps() {
	for _, gap := range q.gaps {
		q.push(&event{change: gap.change()})
	}
	q.gaps = nil
}

func (q *queue) full() bool { return len(q.events) >= maxQueued || q.size >= maxQueuedSize }

func (q *queue) last() *event {
	if len(q.events) == 0 {
		return nil
	}
	return q.events[len(q.events)-1]
}

// persist copies the waiting changes to disk, where they outlast this process.
// After an error they are still in memory, and the next call tries again.
func (q *queue) persist() error { return q.write(nil) }

func (q *queue) write(extra *event) (err error) {
	events := q.events[len(q.events)-q.unspooled:]
	if extra != nil || slices.ContainsFunc(events, (*event).plain) {
		if q.spool == nil {
			if q.spool, err = newSpool(q.dir, q.writer); err != nil {
				return err
			}
		}
		if err = q.spool.add(events); err != nil {
			return err
		}
	}
	if q.unspooled = 0; extra == nil {
		return nil
	}
	from := q.spool.size
	if err = q.spool.add([]*event{extra}); err != nil {
		return err
	}
	last := q.last()
	if r := last.run; r != nil && r.spool == q.spool && !r.taken && r.rows < maxGroup {
		r.to, r.rows, q.rows, last.sequence = q.spool.size, r.rows+1, q.rows+1, q.sequence
	} else {
		q.push(&event{run: &run{spool: q.spool, from: from, to: q.spool.size, rows: 1}})
	}
	return nil
}

// spill keeps on disk alone an event for which memory has no room.
func (q *queue) spill(e *event) error {
	if !e.plain() {
		return errors.New("the ledger's queue is full")
	}
	q.sequence++
	e.sequence = q.sequence
	if err := q.write(e); err != nil {
		return fmt.Errorf("the ledger's queue is full, and the disk takes no more: %w", err)
	}
	e.spilled = true
	return nil
}

// drop counts lost events, and reports whether they are the first of a run.
func (q *queue) drop(c *change, n int64) (first bool) {
	q.dropped += n
	first, q.warned = !q.warned, true
	if c == nil {
		return first
	}
	thread := c.Thread
	if q.gaps[thread] == nil && len(q.gaps) >= maxGapThreads {
		thread = ""
	}
	if q.gaps == nil {
		q.gaps = map[string]*Gap{}
	}
	if q.gaps[thread] == nil {
		q.gaps[thread] = &Gap{ThreadID: thread, First: c.At}
	}
	q.gaps[thread].Last = c.At
	q.gaps[thread].Dropped += n
	return first
}

// shut leaves what is unwritten to the next writer, or returns why it cannot.
func (q *queue) shut() error {
	q.pushGaps()
	err := q.persist()
	if s := q.spool; s != nil && s.size == 0 {
		s.remove()
	} else if s != nil {
		err = errors.Join(err, s.file.Sync(), s.file.Close())
	}
	q.spool, q.dir = nil, ""
	for _, e := range q.events {
		if e.run != nil {
			_ = e.run.file.Close() // Several runs share it.
		}
	}
	return err
}
