package gateway

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A hold keeps a stream's events in order behind the calls that are not yet
// whole, and behind a refused one until it is known what stands in for it.
type hold struct {
	open   map[int64]*heldCall // by index in the reply
	events []heldEvent
	size   int
}

type heldCall struct {
	call
	parts strings.Builder // of the arguments
	// instead is set if the client does not get the call's events.
	instead func() []event
}

func nothing() []event { return nil }

type heldEvent struct {
	event
	of *heldCall
}

func (h *hold) start(index int64, k call) error {
	if h.open[index] != nil {
		return errors.New("a tool call starts twice")
	}
	if h.open == nil {
		h.open = map[int64]*heldCall{}
	}
	h.open[index] = &heldCall{call: k}
	return nil
}

func (h *hold) add(e event, of *heldCall) {
	h.events = append(h.events, heldEvent{e, of})
	h.size += len(e.Data) + len(e.Other) + len(e.Name)
}

// advance puts what stands in for the latest call ahead of the calls that come just before it.
func (h *hold) advance(k *heldCall) {
	at := len(h.events)
	for i := at - 1; i >= 0 && h.events[i].of != nil; i-- {
		if h.events[i].of.instead == nil {
			at = i
		}
	}
	h.events = slices.Insert(h.events, at, heldEvent{of: k})
}

// free returns the events that may go now, which are none if wait is set.
func (h *hold) free(wait bool) (free []event, err error) {
	if wait || len(h.open) > 0 {
		if h.size > maxReply {
			return nil, errors.New("a tool call is past 64 MiB")
		}
		return nil, nil
	}
	for _, e := range h.events {
		if e.of == nil || e.of.instead == nil {
			free = append(free, e.event)
		} else {
			free = append(free, e.of.instead()...)
			e.of.instead = nothing
		}
	}
	h.events, h.size = h.events[:0], 0
	return free, nil
}

func (h *hold) holding() bool { return len(h.events) > 0 }

// abandon drops the calls that will never be whole.
func (h *hold) abandon() {
	for _, k := range h.open {
		k.instead = nothing
	}
	clear(h.open)
}

// numbering keeps a stream's blocks counted without a gap, though some are left
// out and a further round counts from zero again.
type numbering struct {
	sent     map[int64]int64 // the client's index, by the upstream's in this round
	next     int64
	sequence int64 // of the next event
}

// renumber gives an event's block the client's index. begins says that the event opens the block.
func (n *numbering) renumber(e *event, field string, begins bool) {
	index := gjson.Get(e.Data, field)
	if !index.Exists() {
		return
	}
	to, known := n.sent[index.Int()]
	if begins || !known {
		to = n.next
		n.sent[index.Int()], n.next = to, to+1
	}
	if to != index.Int() {
		e.Data = with(e.Data, field, strconv.FormatInt(to, 10))
	}
}
