package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

const maxSession = 32 << 20

// ErrQueued is wrapped by the error of a wait for a store that is stuck. The
// change is not lost: it lands when the store is back.
var ErrQueued = errors.New("the ledger is unavailable")

// Shared is what the firewalls on one ledger keep there beside the journeys:
// sessions and marks. A program that only records has no use for it.
//
// Each change is atomic among all who share the store, and a read first waits
// for the changes that this process has queued for the same id or scope. The
// functions passed in must be quick and not call the ledger.
type Shared struct {
	l     *Ledger
	agent string
}

// Shared returns the ledger's sessions and marks.
func (l *Ledger) Shared() Shared { return Shared{l: l} }

// A Pending is a change in the ledger's queue, which tries it until it commits.
type Pending struct {
	l *Ledger
	e *event
}

// Done reports whether the change is committed, lost, or on disk alone.
func (p *Pending) Done() bool { return p.e.finished() }

// OnLoss has fn called if the change is lost, before any wait for it ends.
func (p *Pending) OnLoss(fn func(cause error)) {
	p.l.mu.Lock()
	defer p.l.mu.Unlock()
	if p.e.onLoss = fn; p.Done() && p.e.err != nil {
		fn(p.e.err)
	}
}

// Wait returns nil once the change is committed. It does not wait long for a
// stuck store: its error then wraps [ErrQueued].
func (p *Pending) Wait(ctx context.Context) error {
	if p.e.spilled {
		return ErrQueued
	}
	if !p.Done() {
		if err := p.l.reach(ctx, p.e); err != nil {
			return fmt.Errorf("%w: %w", ErrQueued, err)
		}
	}
	return p.e.err
}

func (s Shared) queue(e *event) *Pending {
	s.l.enqueue(e)
	return &Pending{s.l, e}
}

// settle waits for what this process has queued under a lock, and for notes that
// are on disk alone. While writes fail it waits for everything, since what is
// stored may be out of date.
func (s Shared) settle(ctx context.Context, lock string) error {
	s.l.mu.Lock()
	last, closed := s.l.queue.latest[lock], s.l.closed
	if s.l.trouble != nil || !s.l.committed || s.l.queue.runs > 0 {
		last = s.l.queue.last()
	}
	s.l.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if last == nil {
		return nil
	}
	if err := s.l.reach(ctx, last); err != nil {
		return fmt.Errorf("the ledger is unavailable: %w", err)
	}
	return nil
}

// Flush waits, five seconds at most, for every change that was queued so far.
func (s Shared) Flush(ctx context.Context) error {
	s.l.mu.Lock()
	waiting := slices.Collect(maps.Values(s.l.queue.latest))
	s.l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	for _, e := range waiting {
		select {
		case <-e.done:
		case <-ctx.Done():
			return fmt.Errorf("some sessions are not yet in the ledger: %w", errors.Join(s.l.Stats().Err, ctx.Err()))
		}
	}
	return nil
}

// read runs fn on what is stored under a lock, unless the store is fresh.
func (s Shared) read(ctx context.Context, lock string, fn func(*ledgerdb.Tx)) error {
	if err := s.settle(ctx, lock); err != nil {
		return err
	}
	err := s.l.db.Do(ctx, ledgerdb.Plan{Wait: longestWait, Stall: longestTurn}, func(tx *ledgerdb.Tx) error {
		ready, err := tx.Ready()
		if ready {
			fn(tx)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot read the ledger: %w", err)
	}
	return nil
}

// Session returns a conversation's stored session. An absent one is nil with
// no error; an error means that the store could not say.
func (s Shared) Session(ctx context.Context, conversation string) ([]byte, error) {
	id, stored := cleanID(conversation), &session{}
	err := s.read(ctx, conversationLock+id, func(tx *ledgerdb.Tx) { stored = fetchSession(tx, s.conversation(tx, id, false)) })
	return stored.data, err
}

// QueueSession replaces a session with what change makes of it, or leaves it
// if change fails. After a commit that failed, change runs again. If it never
// gets to run, the session gains a newline and the JSON of note, unless that is nil.
func (s Shared) QueueSession(conversation string, note any, change func(session []byte) ([]byte, error)) *Pending {
	e := s.sessionEvent(conversation, change)
	if note != nil {
		e.note = &lateNote{Agent: s.agent, Conversation: cleanID(conversation), value: note}
	}
	return s.queue(e)
}

func (s Shared) sessionEvent(conversation string, change func([]byte) ([]byte, error)) *event {
	var id string
	e := &event{lock: conversationLock + cleanID(conversation), size: 1024}
	e.fetch = func(g *group) {
		if id = s.conversation(g.tx, cleanID(conversation), true); g.sessions[id] == nil {
			g.sessions[id] = fetchSession(g.tx, id)
		}
	}
	e.apply = func(g *group) {
		var data []byte
		if data, e.err = change(g.sessions[id].data); e.err == nil && len(data) > maxSession {
			e.err = fmt.Errorf("a session of %d bytes is over the limit of 32 MiB", len(data))
		}
		if e.err == nil {
			*g.sessions[id] = session{data: data, changed: true}
		}
	}
	return e
}

type session struct {
	data    []byte
	changed bool
}

// fetchSession returns a session that is filled in by the next Sync.
func fetchSession(tx *ledgerdb.Tx, id string) *session {
	s := &session{}
	tx.QueryLater(func(r ledgerdb.Row) { s.data = append([]byte{}, r.Bytes()...) },
		`SELECT session FROM tollhouse_conversations WHERE conversation_id = ?`, id)
	return s
}

func (g *group) saveShared() {
	for id, s := range g.sessions {
		if s.changed {
			g.tx.Exec(`INSERT INTO tollhouse_conversations (conversation_id, session, updated_at) VALUES (?, ?, ?)
				ON CONFLICT (conversation_id) DO UPDATE SET session = excluded.session, updated_at = excluded.updated_at`,
				id, s.data, time.Now().UnixMicro())
		}
	}
	for _, m := range g.marks {
		m.save()
	}
}

// Secret returns random bytes made with the ledger, for salting hashes.
// Whoever can read the store can read them.
func (s Shared) Secret(ctx context.Context) ([]byte, error) {
	if known := s.l.secret.Load(); known != nil {
		return []byte(*known), nil
	}
	var secret string
	if err := s.read(ctx, "", func(tx *ledgerdb.Tx) { secret = tx.Meta("secret") }); err != nil {
		return nil, err
	}
	if secret == "" {
		return nil, errors.New("the ledger has no secret, because it has yet to be written")
	}
	s.l.secret.Store(&secret)
	return []byte(secret), nil
}
