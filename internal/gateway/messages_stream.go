package gateway

import (
	"cmp"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

// A messagesStream holds a message from its first tool_use block to its end. The
// provider refuses a history in which text follows a call, so a notice must overtake those that pass.
type messagesStream struct {
	*exchange
	hold
	id     string
	blocks []*streamedBlock
	at     map[int64]*streamedBlock
	size   int // of the blocks
}

// A streamedBlock is put together again, for a further round to show the model what it wrote.
type streamedBlock struct {
	start, kind string
	part        int64
	fields      map[string]*strings.Builder // that its deltas add to
	// hidden says that the client does not get it, and incomplete that the provider left it out.
	hidden, incomplete bool
}

func (messages) stream(x *exchange) filter {
	return &messagesStream{exchange: x, at: map[int64]*streamedBlock{}}
}

func (s *messagesStream) failed(f *failure) event {
	return event{Name: "error", Data: anthropicError(f)}
}

func (s *messagesStream) ended() ([]event, error) { return nil, nil }

func (s *messagesStream) next(e event) ([]event, error) {
	doc, root := parse(e.Data)
	index := root.get("index").Int()
	of, wanted := s.open[index], true
	switch cmp.Or(root.str("type"), e.Name) {
	case "ping":
		return []event{e}, doc.err
	case "error":
		s.fault, s.ending, of = "upstream_error", cmp.Or(s.ending, answered), nil
		s.abandon()
	case "message_start":
		m := root.child("message")
		s.metered(m)
		if s.id, wanted, of = m.str("id"), s.began == 0, nil; wanted {
			s.showBlocks(m, s.checkBlocks(m))
			s.last, s.numbering.next = len(s.refusals) > 0, int64(len(s.carried))
		}
	case "content_block_start":
		wanted, of = s.begin(index, root.child("content_block")), s.open[index]
	case "content_block_delta":
		wanted = s.extend(index, root.child("delta"))
	case "content_block_stop":
		wanted = s.stop(index, root)
	case "message_delta":
		// These are running totals, and only those that are present count.
		for _, m := range root.child("usage").members {
			if present(m.value) {
				s.usage = with(cmp.Or(s.usage, "{}"), gjson.Escape(m.key), m.value.Raw)
			}
		}
		s.facts.Note(root.get("delta"))
		s.written, of = 0, nil
		s.abandon()
		if stop := root.child("delta").str("stop_reason"); s.ending == undecided && doc.err == nil {
			doc.fail(s.concludeMessage(s.id, stop, s.content()))
			s.complete = false // until the stream's last event
		}
		wanted = s.ending != goesOn
		e.Data = s.markRefusal(e.Data, "delta.")
	case "message_stop":
		s.complete, s.ending, of = true, cmp.Or(s.ending, answered), nil
		s.abandon()
	default:
		of = nil
	}
	if s.size > maxReply {
		doc.fail(errors.New("it is past 64 MiB"))
	}
	if doc.err != nil {
		s.complete = s.complete || s.ending == refused
		return nil, doc.err
	}
	if len(doc.edits) > 0 {
		e.Data = doc.edited()
	}
	if wanted {
		s.add(e, of)
	}
	out, err := s.free(s.ending == undecided && len(s.passed)+len(s.refusals) > 0)
	for i := range out {
		fields := gjson.GetMany(out[i].Data, "type", "incomplete")
		// The block that follows one which is left out has its index.
		if s.renumber(&out[i], "index", fields[0].Str == "content_block_start"); fields[1].Bool() {
			s.numbering.next--
		}
	}
	return out, err
}

// begin, extend and stop take in a block's events, and report whether the client gets each.
func (s *messagesStream) begin(index int64, start object) bool {
	b := &streamedBlock{start: start.Raw, kind: start.str("type"), part: s.part(int64(len(s.carried) + len(s.blocks))), fields: map[string]*strings.Builder{}}
	b.hidden = isThinking(b.kind) && (s.began > 0 || len(s.refusals) > 0)
	s.blocks, s.at[index], s.size = append(s.blocks, b), b, s.size+len(b.start)+256
	if s.facts.Note(start.Result); b.kind == "tool_use" {
		start.doc.fail(s.start(index, toolUse(start)))
	} else {
		start.doc.fail(s.noteBlock(start))
	}
	start.doc.retext(start.get("text"), s.reply.Write(b.part, start.str("text")))
	if !b.hidden {
		start.doc.retext(start.get("thinking"), s.reply.Reasoning().Write(b.part, start.str("thinking")))
	}
	return !b.hidden
}

func (s *messagesStream) extend(index int64, delta object) bool {
	b, input := s.at[index], delta.str("partial_json")
	if of := s.open[index]; of != nil {
		of.parts.WriteString(input)
	} else if input != "" && (b == nil || !providerRan(b.kind)) {
		delta.doc.fail(errors.New("a tool's input comes outside its block"))
	}
	if b == nil {
		return true
	}
	if !b.hidden {
		delta.doc.retext(delta.get("thinking"), s.reply.Reasoning().Write(b.part, delta.str("thinking")))
		if signature := delta.str("signature"); signature != "" && b.fields["signature"] == nil {
			s.closeThinking(index, b)
			delta.doc.retext(delta.get("signature"), s.seal(b.part, signature))
		}
	}
	for _, field := range []string{"text", "thinking", "signature", "partial_json", "content", "encrypted_content"} {
		if more := delta.str(field); more != "" {
			b.fields[field] = cmp.Or(b.fields[field], new(strings.Builder))
			b.fields[field].WriteString(more)
			s.size += len(more)
		}
	}
	s.written += len(input) + len(delta.str("text")) + len(delta.str("thinking"))
	delta.doc.retext(delta.get("text"), s.reply.Write(b.part, delta.str("text")))
	return !b.hidden
}

// closeThinking sends what was held back of a block's thinking.
func (s *messagesStream) closeThinking(index int64, b *streamedBlock) {
	if held := s.reply.Reasoning().Close(b.part); held != "" {
		s.add(typed("content_block_delta", `,"index":%d,"delta":{"type":"thinking_delta","thinking":%s}`, index, quote(held)), nil)
	}
}

func (s *messagesStream) stop(index int64, e object) bool {
	b, k := s.at[index], s.open[index]
	if b == nil || e.doc.err != nil {
		return true
	}
	b.incomplete = e.get("incomplete").Bool()
	delete(s.open, index)
	s.closeThinking(index, b)
	if held := s.reply.Close(b.part); held != "" {
		s.add(textBlockEvents(index, held)[1], nil)
	}
	switch {
	case k == nil:
		return !b.hidden
	case b.incomplete: // Nobody is to run it, so it must take no claim.
		k.instead = nothing
		return true
	case k.parts.Len() > 0 && says(k.args):
		// Clients disagree on what the input is when it comes both ways.
		e.doc.fail(errors.New("a tool's input comes twice"))
		return true
	}
	k.args = cmp.Or(k.parts.String(), k.args)
	if no := s.check(k.call); no != nil {
		k.instead = func() []event {
			if s.ending == goesOn {
				return nil
			}
			return textBlockEvents(index, s.reply.Whole(b.part, s.words(no)))
		}
		s.advance(k)
	}
	return true
}

// content returns the round's blocks as a whole reply would have had them, if they may be needed.
func (s *messagesStream) content() string {
	if !s.inDoubt() {
		return ""
	}
	var blocks []string
	for _, b := range s.blocks {
		raw := b.start
		for field, more := range b.fields {
			if field != "partial_json" {
				raw = with(raw, field, quote(gjson.Get(raw, field).Str+more.String()))
			} else if input := more.String(); gjson.Valid(input) {
				raw = with(raw, "input", input)
			}
		}
		if !b.incomplete && (b.kind != "text" || gjson.Get(raw, "text").Str != "") {
			blocks = append(blocks, raw)
		}
	}
	return array(blocks)
}
