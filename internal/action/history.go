package action

import (
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	historyKey    = "history"
	maxBoundaries = 64
	maxName       = 128
)

// The states of a conversation. It only ever moves down this list.
const (
	unknown  = 0
	clean    = 'c' // seen from its first message, with no ingest
	unseen   = 'u' // it holds messages that the firewall did not see
	ingested = 'i'
)

// history is what has entered a conversation.
type history struct {
	state byte
	read  []string // boundaries, in the order first read
}

func (h history) clean() bool { return h.state == clean }

func readHistory(m Marks) (h history) {
	if b, _ := m.Get(historyKey); len(b) > 0 {
		h.state, h.read = b[0], strings.Split(string(b), "\x00")[1:]
	}
	return h
}

func (h history) write(m Marks) {
	m.Put(historyKey, []byte(strings.Join(append([]string{string(rune(h.state))}, h.read...), "\x00")))
}

// An Event is a kind of thing that enters a conversation.
type Event int

// The events. Their numbers are stored.
const (
	// Opening is a request that may be the first message.
	Opening Event = iota
	// Following is trusted text that is not the first message. It leaves a
	// conversation clean only if that was known to be.
	Following
	// Unseen stands for messages of unknown origin.
	Unseen
	// Ingest is text that an outsider could have written.
	Ingest
)

// Note records an event at a boundary, which may be empty.
func (g *Guard) Note(conversation string, e Event, boundary string) {
	boundary = strings.ToValidUTF8(strings.ReplaceAll(text.Clip(boundary, maxName), "\x00", ""), "")
	g.store.Change(conversation, 0, Change{Event: &e, Boundary: boundary})
}

func (e Event) enter(m Marks, boundary string) {
	old := readHistory(m)
	h := old
	switch {
	case e == Ingest:
		h.state = ingested
	case e == Opening && h.state == unknown:
		h.state = clean
	case h.state == unknown, e == Unseen && h.clean():
		h.state = unseen
	}
	if boundary != "" && len(h.read) < maxBoundaries && !slices.Contains(h.read, boundary) {
		h.read = append(h.read, boundary)
	}
	if h.state != old.state || len(h.read) != len(old.read) {
		h.write(m)
	}
}
