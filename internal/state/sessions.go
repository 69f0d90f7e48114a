// Package state keeps what a firewall remembers of its conversations: their
// sessions, and what action rules know. Both live in a ledger if there is one,
// and else in memory.
package state

import (
	"context"
	"errors"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse/ledger"
)

// Why a session cannot be loaded.
var (
	ErrAbsent  = errors.New("no such conversation")
	ErrDamaged = errors.New("the stored session is damaged")
	ErrNewer   = errors.New("the session was written by a newer Tollhouse")
)

// A Form tells the store how to handle a session of type S.
type Form[S any] struct {
	// Copy returns a session that shares no map with its argument.
	Copy func(S) S
	// Wary returns the stand-in for a session that cannot be read, which may hold a block.
	Wary func(S) S
	// Encode also returns what Decode would make of the data, given the same session as last.
	Encode func(S) (data []byte, read S, err error)
	// Decode may restore what Encode left out from last, which this process wrote.
	Decode func(data []byte, last S) (S, error)
	// Note returns what may be stored of a change, and Replay applies the JSON of that.
	Note   func(Change[S]) any
	Replay func(s S, note []byte) (S, error)
}

// A Change is plain data, so that it can wait on disk for the ledger.
type Change[S any] interface {
	Apply(S) S
}

// Sessions keeps a session for each conversation. It is safe for concurrent use.
type Sessions[S any] struct {
	form   Form[S]
	memory *memory[S]
	stored *stored[S] // nil without a ledger
}

// NewSessions returns a store that holds size sessions in memory. l may be nil.
func NewSessions[S any](form Form[S], size int, agent string, l *ledger.Ledger) *Sessions[S] {
	byID, _ := simplelru.NewLRU[string, S](size, nil) // It fails only for a size below one.
	s := &Sessions[S]{form: form, memory: &memory[S]{copy: form.Copy, byID: byID}}
	if l != nil {
		latest, _ := simplelru.NewLRU[string, *change[S]](size, nil)
		s.stored = &stored[S]{form: form, ledger: l, shared: l.Shared().Of(agent), last: s.memory, latest: latest}
		s.stored.written, _ = lru.New[string, encoding[S]](size)
	}
	return s
}

// Inherit makes s, which is not yet in use, share what old has in memory.
func (s *Sessions[S]) Inherit(old *Sessions[S]) {
	if s.memory = old.memory; s.stored != nil {
		s.stored.last = old.memory
	}
}

// Load returns a conversation's session, or [ErrAbsent].
func (s *Sessions[S]) Load(ctx context.Context, id string) (S, error) {
	if s.stored != nil {
		return s.stored.load(ctx, id)
	}
	session, ok := s.memory.load(id)
	if !ok {
		return session, ErrAbsent
	}
	return session, nil
}

// Current is Load for a decision, which goes on whatever the ledger does.
func (s *Sessions[S]) Current(ctx context.Context, id string) S {
	if s.stored == nil {
		return s.Known(id)
	}
	if !s.stored.down() {
		if session, err := s.stored.load(ctx, id); err == nil || errors.Is(err, ErrAbsent) {
			return session
		}
	}
	return s.form.Wary(s.Known(id))
}

// Known is Current without a wait for the ledger.
func (s *Sessions[S]) Known(id string) S {
	if s.stored != nil {
		return s.stored.peek(id)
	}
	session, _ := s.memory.load(id)
	return session
}

// Alone reports whether this process has stored a session, and has never found
// it changed by another. Known is then most likely what Current would return.
func (s *Sessions[S]) Alone(id string) bool {
	if s.stored == nil || s.stored.down() {
		return false
	}
	own, wrote := s.stored.written.Peek(id)
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	return wrote && !own.shared && s.memory.byID.Contains(id)
}

// Update applies a change and returns the result. With an error it returns a
// stand-in, and the change may land later.
func (s *Sessions[S]) Update(ctx context.Context, id string, change Change[S]) (S, error) {
	if s.stored == nil {
		return s.memory.update(id, change.Apply), nil
	}
	session, err := s.stored.update(ctx, id, change)
	if err != nil {
		return s.form.Wary(s.Known(id)), err
	}
	return session, nil
}

// Push is Update without a wait for the ledger. The next Load waits instead.
func (s *Sessions[S]) Push(id string, change Change[S]) {
	if s.stored == nil {
		s.memory.update(id, change.Apply)
	} else {
		s.stored.push(id, change)
	}
}

// memory keeps the most recently used sessions. Its lock is the one place
// where updates to a conversation are serialised.
type memory[S any] struct {
	copy func(S) S
	mu   sync.Mutex
	byID *simplelru.LRU[string, S]
}

// load and update hand out copies, so that no caller shares a map with the store.
func (m *memory[S]) load(id string) (S, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	session, ok := m.byID.Peek(id)
	return m.copy(session), ok
}

func (m *memory[S]) update(id string, change func(S) S) S {
	m.mu.Lock()
	defer m.mu.Unlock()
	session, _ := m.byID.Peek(id)
	session = change(session)
	m.byID.Add(strings.Clone(id), session)
	return m.copy(session)
}
