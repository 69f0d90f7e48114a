package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strconv"
)

// lateKey counts the marks that hold a scope's late notes, a line of JSON each.
const lateKey = "late notes"

// Notes changes marks by plain values of type N, which unlike a function can
// wait on disk. A scope that takes notes must be read through them too. A later
// release must still read the JSON of an N.
type Notes[N any] struct {
	In Shared
	// Apply runs alone on a scope's marks, perhaps more than once.
	Apply func(Marks, N)
}

// Queue is [Shared.QueueMarks] for a note, which lands even if this process ends first.
func (n Notes[N]) Queue(scope string, size int, note N) *Pending {
	e := n.In.marksEvent(scope, size, func(m *marks) {
		n.applyLate(m)
		n.Apply(m, note)
	})
	e.note = &lateNote{Agent: n.In.agent, Scope: cleanID(scope), value: note}
	return n.In.queue(e)
}

// Read is [Shared.ReadMarks] with every note applied.
func (n Notes[N]) Read(ctx context.Context, scope string, fn func(Marks)) error {
	return n.In.readMarks(ctx, scope, func(m *marks) {
		n.applyLate(m)
		fn(m)
	})
}

func (n Notes[N]) applyLate(m *marks) {
	if m.late == 0 {
		return
	}
	var lines []byte
	for i := range m.late {
		part, _ := m.Get(lateKey + strconv.Itoa(i))
		lines = append(lines, part...)
		m.Delete(lateKey + strconv.Itoa(i))
	}
	m.Delete(lateKey)
	m.late = 0
	for line := range bytes.Lines(lines) {
		var note N
		if json.Unmarshal(line, &note) == nil {
			n.Apply(m, note)
		}
	}
}

// A lateNote stands on disk for a function. The process that sends it may not
// know what it means, so it is stored as it is, for the next one who does.
type lateNote struct {
	Agent string `json:"agent,omitempty"`
	// Scope is that of some marks. Without one, the note is on a session.
	Scope        string          `json:"scope,omitempty"`
	Conversation string          `json:"conversation,omitempty"`
	Data         json.RawMessage `json:"data"`

	value any // Data, until it is needed
}

func (n *lateNote) encode() (err error) {
	if n.Data == nil {
		n.Data, err = json.Marshal(n.value)
	}
	return err
}

// event returns the event that stores a note which was read from disk.
func (n *lateNote) event(l *Ledger) *event {
	s, line := Shared{l: l, agent: n.Agent}, slices.Concat([]byte("\n"), n.Data)
	if n.Scope == "" {
		return s.sessionEvent(n.Conversation, func(session []byte) ([]byte, error) { return slices.Concat(session, line), nil })
	}
	return s.marksEvent(n.Scope, 0, func(m *marks) {
		for part := range slices.Chunk(line, maxNote) {
			m.Put(lateKey+strconv.Itoa(m.late), part)
			m.late++
		}
		m.Put(lateKey, []byte(strconv.Itoa(m.late)))
	})
}
