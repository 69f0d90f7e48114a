package turn

import (
	"context"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse"
)

const (
	maxMemory = 96 << 20
	// A conversation that holds more starts afresh, from the ledger if there is one.
	maxState = maxMemory / 3
	markSize = 320 // beside its strings
)

// memory is what one firewall's ways in know between requests. What it forgets,
// and no ledger has, is screened again as history of unknown origin.
type memory struct {
	// suspects says of each standing text whether it would be stopped.
	suspects *lru.Cache[Digest, bool]
	// paused holds the calls that passed, and whose tool then stopped to wait, unless the ledger does.
	paused *lru.Cache[Digest, string]
	// lines holds what the model wrote to each Caller.
	lines *lru.Cache[Digest, struct{}]
	*conversations
}

type conversations struct {
	mu     sync.Mutex
	states *simplelru.LRU[string, *state]
	size   int
}

// memories is keyed by a firewall's policy, which its views share and no other firewall does.
var memories sync.Map

func memoryOf(fw *tollhouse.Firewall) *memory {
	key := weak.Make(fw.Policy())
	m, known := memories.Load(key)
	if !known {
		if m, known = memories.LoadOrStore(key, newMemory()); !known {
			runtime.AddCleanup(fw.Policy(), memories.Delete, any(key))
		}
	}
	return m.(*memory)
}

// Inherit has a firewall that is not yet in use share what the ways in know
// under the one that it replaces. Standing texts are judged afresh.
func Inherit(fw, previous *tollhouse.Firewall) {
	m, old := memoryOf(fw), memoryOf(previous)
	m.paused, m.lines, m.conversations = old.paused, old.lines, old.conversations
}

func newMemory() *memory {
	m := &memory{conversations: new(conversations)}
	// These fail only for a size below one.
	m.suspects, _ = lru.New[Digest, bool](1 << 14)
	m.paused, _ = lru.New[Digest, string](1 << 10)
	m.lines, _ = lru.New[Digest, struct{}](1 << 16)
	c := m.conversations
	c.states, _ = simplelru.NewLRU(math.MaxInt, func(_ string, s *state) { c.size, s.evicted = c.size-s.size, true })
	return m
}

// A state is what is known of one conversation.
type state struct {
	memory *memory
	// gate lets one history be screened at a time, so that one sent twice at once counts once.
	gate    chan struct{}
	tainted atomic.Bool

	size    int // the memory's lock guards these two
	evicted bool

	mu    sync.Mutex
	marks map[Digest]mark
	// held has the serial numbers of those marks.
	held map[uint32]bool
	// released says of each review that a mark rests on whether it lets its text pass.
	released map[string]bool
	// histories and toolsets are the latest that were given a digest, oldest first.
	histories []*history
	toolsets  []*toolset
	window    []tollhouse.Message // of the latest history
	// lapses counts the times that a mark stopped holding, which voids the histories before.
	lapses int
}

func (c *Conversation) state() *state {
	m := c.memory
	m.mu.Lock()
	s, known := m.states.Get(c.ID)
	if known = known && s.size <= maxState; !known {
		s = &state{memory: m, gate: make(chan struct{}, 1), marks: map[Digest]mark{}, held: map[uint32]bool{}, released: map[string]bool{}}
		m.states.Remove(c.ID)
		m.states.Add(strings.Clone(c.ID), s)
	}
	m.mu.Unlock()
	if !known {
		s.grow(1024 + len(c.ID))
	}
	return s
}

func (s *state) grow(bytes int) {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.evicted {
		return
	}
	s.size += bytes
	for m.size += bytes; m.size > maxMemory; {
		m.states.RemoveOldest()
	}
}

func (s *state) enter(ctx context.Context) (leave func(), err error) {
	select {
	case s.gate <- struct{}{}:
		return func() { <-s.gate }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *state) get(key Digest) (mark, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, ok := s.marks[key]
	return m, ok
}

// put keeps a mark. Its strings must be copies, or each would pin a whole request.
func (s *state) put(key Digest, m mark) {
	s.mu.Lock()
	old, had := s.marks[key]
	s.marks[key], s.held[m.Serial] = m, true
	if _, known := s.released[m.Review]; !known && m.Review != "" {
		s.released[m.Review] = m.Cleared
	}
	s.mu.Unlock()
	grown := markSize + m.bytes()
	if had {
		grown = m.bytes() - old.bytes()
	}
	s.grow(grown)
}

// lapse voids the digests of histories, so that each piece's mark is read again.
func (s *state) lapse() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lapses++
}
