package gateway

import (
	"errors"
	"strings"
)

// A hold keeps a stream's events in order behind the calls that are not yet whole.
type hold struct {
	open   map[int64]*heldCall // by index in the reply
	events []heldEvent
	size   int
}

type heldCall struct {
	call
	parts   strings.Builder // of the arguments
	instead []event         // if it was refused
}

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

// add queues an event, which may be part of a call, and returns those that are free to go.
func (h *hold) add(e event, of *heldCall) (free []event, err error) {
	h.events = append(h.events, heldEvent{e, of})
	if h.size += len(e.Data) + len(e.Other) + len(e.Name); len(h.open) > 0 {
		if h.size > maxReply {
			return nil, errors.New("a tool call is past 64 MiB")
		}
		return nil, nil
	}
	for _, e := range h.events {
		if e.of == nil || e.of.instead == nil {
			free = append(free, e.event)
		} else {
			free = append(free, e.of.instead...)
			e.of.instead = []event{}
		}
	}
	h.events, h.size = h.events[:0], 0
	return free, nil
}

// abandon drops the calls that will never be whole.
func (h *hold) abandon() {
	for _, k := range h.open {
		k.instead = []event{}
	}
	clear(h.open)
}
