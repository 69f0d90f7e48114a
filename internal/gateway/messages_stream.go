package gateway

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A messagesStream holds each tool_use block until it stops.
type messagesStream struct {
	*exchange
	hold
	size   int // of texts
	texts  map[int64]*strings.Builder
	inputs map[int64]bool // the blocks of the provider's own tools, whose input streams through
}

func (messages) stream(x *exchange) filter {
	return &messagesStream{exchange: x, texts: map[int64]*strings.Builder{}, inputs: map[int64]bool{}}
}

func (s *messagesStream) failed(f *failure) event {
	return event{Name: "error", Data: anthropicError(f)}
}

func (s *messagesStream) ended() {}

func (s *messagesStream) next(e event) ([]event, error) {
	doc, root := parse(e.Data)
	index := root.get("index").Int()
	var of *heldCall
	switch cmp.Or(root.str("type"), e.Name) {
	case "ping":
		return []event{e}, doc.err
	case "error":
		s.fault = "upstream_error"
		s.abandon()
	case "message_start":
		for i, text := range s.checkMessage(root.child("message")) {
			s.addText(int64(i), text)
		}
	case "content_block_start":
		b := root.child("content_block")
		if kind := b.str("type"); kind == "tool_use" {
			doc.fail(s.start(index, toolUse(b)))
			delete(s.inputs, index)
		} else if providerRan(kind) {
			s.inputs[index] = true
			doc.fail(s.taint())
		}
		of = s.open[index]
		s.addText(index, b.str("text"))
	case "content_block_delta":
		delta := root.child("delta")
		part := delta.str("partial_json")
		if of = s.open[index]; of != nil {
			of.parts.WriteString(part)
		} else if part != "" && !s.inputs[index] {
			doc.fail(errors.New("a tool's input comes outside its block"))
		}
		s.addText(index, delta.str("text"))
		s.written += len(part) + len(delta.str("text")) + len(delta.str("thinking"))
	case "content_block_stop":
		if of = s.open[index]; of != nil && doc.err == nil {
			doc.fail(s.stop(index, of))
		}
	case "message_delta":
		// These are running totals, and only those that are present count.
		for _, m := range root.child("usage").members {
			if present(m.value) {
				s.usage = with(cmp.Or(s.usage, "{}"), gjson.Escape(m.key), m.value.Raw)
			}
		}
		s.written = 0
		s.abandon()
		s.checkStop(root.child("delta"))
	case "message_stop":
		s.abandon()
		var texts []string
		for _, i := range slices.Sorted(maps.Keys(s.texts)) {
			texts = append(texts, s.texts[i].String())
		}
		s.wrote(texts...)
		s.complete = true
	}
	if s.size > maxReply {
		doc.fail(errors.New("it is past 64 MiB"))
	}
	if doc.err != nil {
		return nil, doc.err
	}
	e.Data = doc.edited()
	return s.add(e, of)
}

func (s *messagesStream) stop(index int64, k *heldCall) error {
	if k.parts.Len() > 0 {
		// Clients disagree on what the input is when it comes both ways.
		if says(k.args) {
			return errors.New("a tool's input comes twice")
		}
		k.args = k.parts.String()
	}
	if notice := s.check(k.call); notice != "" {
		k.instead = textBlockEvents(index, notice)
		s.addText(index, notice)
	}
	delete(s.open, index)
	return nil
}

func (s *messagesStream) addText(index int64, text string) {
	if text == "" {
		return
	}
	if s.texts[index] == nil {
		s.texts[index] = &strings.Builder{}
	}
	s.texts[index].WriteString(text)
	s.size += len(text)
}
