package gateway

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

// A link leads from something that a client may send back to the line that it belongs to.
type link struct {
	line
	// Head is the history that a reply answered.
	Head []byte `json:"head,omitempty"`
	// Real is the id under which the provider keeps a reply, if the client knows it by another.
	Real string `json:"real,omitempty"`
	// Owed holds a result for each refused call. The provider's copy still has
	// the call, and will not go on without one.
	Owed []string `json:"owed,omitempty"`
}

// A linkKey names a link. The ledger gets none that is made of a text which could be guessed.
type linkKey struct {
	turn.Digest
	guessable bool
}

func (k linkKey) scope() string { return "link " + hex.EncodeToString(k.Digest[:16]) }

// link returns what a key leads to. The ledger has the last word, since another replica may have moved it.
func (g *gateway) link(ctx context.Context, key linkKey) (l link, ok bool) {
	l, _ = g.links.get(key.Digest)
	if store := g.fw.Ledger(); store != nil && !key.guessable {
		// One that cannot say leaves it to memory.
		_ = g.linkNotes(store).Read(ctx, key.scope(), func(m ledger.Marks) {
			var stored link
			if data, found := m.Get("link"); found && json.Unmarshal(data, &stored) == nil {
				l = stored
			}
		})
	}
	return l, l.ID != ""
}

// setLink keeps a link, whose strings must be copies. An empty one leads nowhere.
func (g *gateway) setLink(key linkKey, l link) {
	data, _ := json.Marshal(l) // These fields always can be.
	g.links.put(key.Digest, l, len(data))
	if store := g.fw.Ledger(); store != nil && !key.guessable {
		g.linkNotes(store).Queue(key.scope(), len(data), data)
	}
}

func (g *gateway) linkNotes(store *ledger.Ledger) ledger.Notes[json.RawMessage] {
	return ledger.Notes[json.RawMessage]{
		In:    store.Shared().Of(g.fw.Policy().Name),
		Apply: func(m ledger.Marks, data json.RawMessage) { m.Cache("link", data) },
	}
}

// A cache keeps its most recently used values, up to a number of bytes.
type cache[V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[turn.Digest, sized[V]]
	room    int
}

type sized[V any] struct {
	value V
	size  int
}

func newCache[V any](bytes int) *cache[V] {
	c := &cache[V]{room: bytes}
	// It fails only for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ turn.Digest, e sized[V]) { c.room += e.size })
	return c
}

func (c *cache[V]) get(key turn.Digest) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// put keeps a value whose strings hold size bytes. They must be copies, or each would pin a whole body.
func (c *cache[V]) put(key turn.Digest, value V, size int) {
	const overhead = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, sized[V]{value, size + overhead})
	for c.room -= size + overhead; c.room < 0; {
		c.entries.RemoveOldest()
	}
}
