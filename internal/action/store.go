package action

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Marks are the small values kept under one scope.
type Marks interface {
	// Get returns a value that the caller may change, if it then calls Put.
	Get(key string) ([]byte, bool)
	Put(key string, value []byte)
	Delete(key string)
}

// A Store keeps what the rules know.
type Store interface {
	// Secret returns the salt that all who share the store use.
	Secret(ctx context.Context) ([]byte, error)
	// Party tells this agent from others that share the store. It may be empty.
	Party(ctx context.Context) (string, error)
	// Conversation has fn read what is known of a conversation. The store may
	// forget that as a whole.
	Conversation(ctx context.Context, id string, fn func(Marks)) error
	// Change adds to that, perhaps later, but before the next Conversation. size
	// is about how many bytes c holds.
	Change(id string, size int, c Change)
	// Deeds runs fn alone on the claims, totals and spent approvals of some
	// scopes, which the store must keep.
	Deeds(ctx context.Context, scopes []string, fn func([]Marks)) error
	// EarlierClaims returns, by scope, the keys of such marks that have no value,
	// as claims had none in a version 1 ledger.
	EarlierClaims(ctx context.Context) (map[string][]string, error)
}

const (
	maxDeeds  = 1 << 20
	maxMemory = 256 << 20 // bytes, over all conversations
)

// memory is the Store of a firewall that has no ledger.
type memory struct {
	secret []byte

	mu            sync.Mutex
	conversations *simplelru.LRU[string, marks]
	evicted       Filter
	bytes         int
	// deeds holds every scope's together, since each key is a hash that covers its scope.
	deeds marks
}

type marks map[string][]byte

func (m marks) Get(key string) ([]byte, bool) { v, ok := m[key]; return v, ok }
func (m marks) Put(key string, value []byte)  { m[key] = value }

func (m marks) Delete(key string) { delete(m, key) }

func (m marks) size() (n int) {
	for _, value := range m {
		n += len(value)
	}
	return n
}

// NewMemory returns a store that knows the most recently used conversations.
func NewMemory(conversations int) Store {
	m := &memory{secret: []byte(rand.Text()), deeds: marks{}}
	// It fails only for a size below one.
	m.conversations, _ = simplelru.NewLRU(conversations, func(id string, known marks) {
		if m.bytes -= known.size(); !readHistory(known).clean() {
			m.evicted.Add(id)
		}
	})
	return m
}

func (m *memory) Secret(context.Context) ([]byte, error) { return m.secret, nil }

func (m *memory) Conversation(_ context.Context, id string, fn func(Marks)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, _ := m.load(id)
	fn(known)
	return nil
}

func (m *memory) load(id string) (known marks, ok bool) {
	if known, ok = m.conversations.Get(id); !ok {
		if known = (marks{}); m.evicted.Has(id) {
			history{state: unseen}.write(known)
		}
	}
	return known, ok
}

func (m *memory) Change(id string, _ int, c Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, ok := m.load(id)
	if ok {
		m.bytes -= known.size()
	} else {
		m.conversations.Add(string([]byte(id)), known) // a copy, which pins no larger string
	}
	c.Apply(known)
	for m.bytes += known.size(); m.bytes > maxMemory; {
		m.conversations.RemoveOldest()
	}
}

func (m *memory) EarlierClaims(context.Context) (map[string][]string, error) { return nil, nil }

func (m *memory) Party(context.Context) (string, error) { return "", nil }

func (m *memory) Deeds(_ context.Context, scopes []string, fn func([]Marks)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.deeds) >= maxDeeds {
		return errors.New("memory is full of approvals: give the firewall a ledger")
	}
	fn(slices.Repeat([]Marks{m.deeds}, len(scopes)))
	return nil
}
