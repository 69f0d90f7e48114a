package gateway

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse/internal/adapt"
)

// memory is what the gateway knows between requests. What it forgets is
// screened again, and its conversation is no longer clean.
type memory struct {
	screened *cache[outcome] // by conversation and piece
	calls    *cache[call]    // that a model made, by conversation and call id
	lines    *cache[line]    // by the history so far, or by LiteLLM's call id
	stored   *cache[stored]  // by the id of a response that the provider keeps

	naming sync.Mutex // held while a line is found and moved on

	mu    sync.Mutex
	turns map[string]*turn
}

func newMemory() *memory {
	return &memory{
		screened: newCache[outcome](48 << 20), calls: newCache[call](16 << 20),
		lines: newCache[line](8 << 20), stored: newCache[stored](8 << 20), turns: map[string]*turn{},
	}
}

type digest = adapt.Digest

// A cache keeps its most recently used values, up to a number of bytes.
type cache[V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[digest, sized[V]]
	room    int
}

type sized[V any] struct {
	value V
	size  int
}

func newCache[V any](bytes int) *cache[V] {
	c := &cache[V]{room: bytes}
	// It fails only for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ digest, e sized[V]) { c.room += e.size })
	return c
}

func (c *cache[V]) get(key digest) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// put keeps a value whose strings hold size bytes. They must be copies, or each would pin a whole body.
func (c *cache[V]) put(key digest, value V, size int) {
	const overhead = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, sized[V]{value, size + overhead})
	for c.room -= size + overhead; c.room < 0; {
		c.entries.RemoveOldest()
	}
}

func (c *cache[V]) remove(key digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

type turn struct {
	taken chan struct{}
	users int
}

// takeTurn lets one request of a conversation be screened at a time, so that a
// history sent twice at once is still counted once.
func (m *memory) takeTurn(ctx context.Context, conversation string) (done func(), err error) {
	m.mu.Lock()
	t := m.turns[conversation]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		m.turns[conversation] = t
	}
	t.users++
	m.mu.Unlock()
	leave := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if t.users--; t.users == 0 {
			delete(m.turns, conversation)
		}
	}
	select {
	case t.taken <- struct{}{}:
		return func() { <-t.taken; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
