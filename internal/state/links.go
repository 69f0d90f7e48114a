package state

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tollhouse/tollhouse/ledger"
)

const (
	digestSize = 8
	// maxURLs is how many of a conversation's newest URLs are known. They fit one mark.
	maxURLs = 8000
)

// Links remembers digests of the URLs that each conversation has read, and
// whether it has read outside text. It is safe for concurrent use.
type Links struct {
	ledger *ledger.Ledger // nil without one
	agent  string

	mu sync.Mutex
	// known has no digests if there is a ledger.
	known *simplelru.LRU[string, Reading]
}

// A Reading is what one conversation has read.
type Reading struct {
	Outside      bool
	conversation string
	digests      []byte
}

// NewLinks returns a memory of size conversations, or of all if l is not nil.
func NewLinks(size int, l *ledger.Ledger, agent string) *Links {
	known, _ := simplelru.NewLRU[string, Reading](size, nil) // It fails only for a size below one.
	return &Links{ledger: l, agent: agent, known: known}
}

func linksIn(conversation string) string { return "links in " + conversation }

func urlDigest(conversation, url string) []byte {
	sum := sha256.Sum256([]byte(conversation + "\x00" + url))
	return sum[:digestSize]
}

// Note adds to what a conversation has read. It does not wait for the ledger.
func (s *Links) Note(id string, outside bool, urls []string) {
	var added []byte
	for _, url := range urls[:min(len(urls), maxURLs)] {
		added = append(added, urlDigest(id, url)...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r, _ := s.known.Get(id)
	if len(added) == 0 && (r.Outside || !outside) {
		return
	}
	if r.Outside = r.Outside || outside; s.ledger == nil {
		r.digests = join(r.digests, added)
	} else {
		s.notes().Queue(linksIn(id), len(added), linkNote{r.Outside, added})
	}
	s.known.Add(strings.Clone(id), r)
}

type linkNote struct {
	Outside bool   `json:"outside,omitempty"`
	Digests []byte `json:"digests,omitempty"`
}

func (s *Links) notes() ledger.Notes[linkNote] {
	return ledger.Notes[linkNote]{In: s.ledger.Shared().Of(s.agent), Apply: func(m ledger.Marks, n linkNote) {
		if n.Outside {
			m.Cache("outside", []byte{})
		}
		if stored, _ := m.Get("urls"); len(n.Digests) > 0 {
			m.Cache("urls", join(stored, n.Digests))
		}
	}}
}

// join returns the newest digests of both lists, each once.
func join(older, newer []byte) []byte {
	all := slices.Concat(older[:len(older)-len(older)%digestSize], newer)
	have, start := make(map[[digestSize]byte]bool, len(all)/digestSize), len(all)
	for end := len(all); end > 0 && len(have) < maxURLs; end -= digestSize {
		if d := [digestSize]byte(all[end-digestSize:]); !have[d] {
			have[d], start = true, start-digestSize
			copy(all[start:], d[:])
		}
	}
	return slices.Clone(all[start:])
}

// Read returns what a conversation has read. If the ledger cannot say, that is
// outside text with no URL in it.
func (s *Links) Read(ctx context.Context, id string) Reading {
	s.mu.Lock()
	r, _ := s.known.Get(id)
	s.mu.Unlock()
	if r.conversation = id; s.ledger == nil {
		return r
	}
	if s.ledger.Stats().Err != nil || s.notes().Read(ctx, linksIn(id), func(m ledger.Marks) {
		_, outside := m.Get("outside")
		r.Outside = r.Outside || outside
		r.digests, _ = m.Get("urls")
	}) != nil {
		return Reading{Outside: true}
	}
	return r
}

// Has reports whether a URL was read.
func (r Reading) Has(url string) bool {
	want := urlDigest(r.conversation, url)
	for d := range slices.Chunk(r.digests, digestSize) {
		if bytes.Equal(d, want) {
			return true
		}
	}
	return false
}
