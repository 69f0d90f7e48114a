package turn

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
)

// maxDigests is how many histories, and lists of definitions, a conversation keeps a digest for.
const maxDigests = 8

// ErrUnknownDigest means that what a digest stood for must be sent whole.
var ErrUnknownDigest = errors.New("the digest is not known here, or no longer holds: send all the pieces and definitions in its place")

// A Window says how much of the earlier messages the tiers are shown.
type Window struct {
	Messages int `json:"messages"`
	Bytes    int `json:"bytes"` // of each
}

var defaultWindow = Window{Messages: 12, Bytes: 2000}

// A history is all that later turns need of some pieces. It never changes.
type history struct {
	digest  string
	lapses  int
	keys    []uint64 // the start of each piece's digest
	changes []Change
	window  []tollhouse.Message
	size    Size
}

func (h *history) bytes() int {
	n := 256 + 8*len(h.keys) + 64*len(h.changes)
	for _, m := range h.window {
		n += len(m.Content)
	}
	return n
}

func (d Digest) start() uint64 { return binary.LittleEndian.Uint64(d[:]) }

func (s *state) history(digest string) (*history, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if digest == "" {
		return &history{lapses: s.lapses}, nil
	}
	for _, h := range s.histories {
		if h.digest == digest && h.lapses == s.lapses {
			return h, nil
		}
	}
	return nil, ErrUnknownDigest
}

// keep gives a history its digest. That is random, so it tells nothing of the text.
func (s *state) keep(h *history) string {
	h.digest = rand.Text()
	grown := h.bytes()
	s.mu.Lock()
	if s.histories = append(s.histories, h); len(s.histories) > maxDigests {
		grown -= s.histories[0].bytes()
		s.histories = slices.Delete(s.histories, 0, 1)
	}
	s.mu.Unlock()
	s.grow(grown)
	return h.digest
}

// window returns the last messages before entry n, as the model reads them.
func (r *reading) window(n int) (messages []tollhouse.Message) {
	for i := n - 1; i >= 0 && len(messages) < r.limits.Messages; i-- {
		e := &r.entries[i]
		if !e.screened() || e.Text == "" {
			continue
		}
		m := tollhouse.Message{Role: string(e.Role.family()), Content: e.Text}
		if e.Role == Outside {
			m.Role = string(Tool)
		}
		if e.mark.Outcome != passed {
			m.Content = e.mark.text
		}
		m.Content = text.Clip(m.Content, r.limits.Bytes)
		messages = append(messages, m)
	}
	slices.Reverse(messages)
	before := r.before.window
	return slices.Concat(before[max(0, len(before)+len(messages)-r.limits.Messages):], messages)
}

// upTo returns the history that ends before entry n, and whether every piece in it has a verdict.
func (r *reading) upTo(n int) (h *history, settled bool) {
	h = &history{
		lapses: r.before.lapses, size: r.before.size, window: r.window(n), changes: slices.Clone(r.before.changes),
		keys: append(make([]uint64, 0, len(r.before.keys)+n), r.before.keys...),
	}
	settled = true
	for i := range n {
		e := &r.entries[i]
		h.keys = append(h.keys, e.key.start())
		h.size.add(&e.Piece)
		if m := &e.mark; m.Outcome != passed {
			h.changes = append(h.changes, Change{e.index, m.text, m.keep, m.Outcome == edited})
		}
		settled = settled && e.mark.Outages == 0
	}
	return h, settled
}
