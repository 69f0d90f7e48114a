package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A chatStream gathers each choice's calls from their fragments, and sends
// those that pass whole when the choice ends.
type chatStream struct {
	*exchange
	choices map[int64]*chatChoice
	pattern string // the latest chunk, from which new ones are made
	held    int    // bytes of text and calls
	// tail holds the chunks from a choice's end on, while the round may go on without them.
	tail []event
}

type chatChoice struct {
	text      strings.Builder
	asides    asides
	reasoning chatReasoning
	logprobs  chatLogprobs
	calls     []*chatFragments
	at        map[int64]*chatFragments
	sent      int // calls; some servers end a choice after each
	ended     bool
	refusals  []*refusal
	message   string // with the refused calls
}

type chatFragments struct {
	call
	raw    string // the first fragment, and what later ones add to it
	kind   string // "function", "custom" or "function_call"
	pieces strings.Builder
}

func (chat) stream(x *exchange) filter {
	return &chatStream{exchange: x, choices: map[int64]*chatChoice{}}
}

func (s *chatStream) failed(f *failure) event { return event{Data: openAIError(f)} }

func (s *chatStream) holding() bool { return false }

// ended allows for the servers that send no [DONE].
func (s *chatStream) ended() ([]event, error) {
	for _, c := range s.choices {
		if !c.ended {
			return nil, nil
		}
	}
	if len(s.choices) == 0 {
		return nil, nil
	}
	return s.end()
}

// end concludes the round, and returns what is left to send of it.
func (s *chatStream) end() (out []event, err error) {
	indices := slices.Sorted(maps.Keys(s.choices))
	for _, index := range indices {
		out = slices.Concat(out, s.closeAsides(index), s.release(index))
	}
	s.complete, s.last = true, len(indices) > 1
	next := func() string {
		c := s.choices[indices[0]]
		return s.chatResults(c.reasoning.into(c.message))
	}
	if err := s.conclude(next); err != nil || s.ending == goesOn {
		return out, err
	}
	for _, index := range indices {
		out = append(out, s.refuse(index)...)
	}
	return append(out, s.tail...), nil
}

func (s *chatStream) next(e event) (out []event, err error) {
	if e.Data == "[DONE]" {
		if out, err = s.end(); s.ending != goesOn {
			out = append(out, e)
		}
		return out, err
	}
	doc, root := parse(e.Data)
	s.metered(root)
	if present(root.get("error")) {
		s.fault = "upstream_error"
	}
	// Clients take the chunks of one reply to have one id, and join whatever is repeated in them.
	if s.firstID = cmp.Or(s.firstID, strings.Clone(root.str("id"))); s.began > 0 {
		doc.retext(root.get("id"), s.firstID)
	}
	choices := root.list("choices")
	wanted := len(choices) == 0 && (!s.hideUsage || !root.get("usage").IsObject() || s.fault != "")
	for _, v := range choices {
		s.pattern = e.Data
		choice := doc.object(v)
		index, delta := choice.get("index").Int(), choice.child("delta")
		if m := choice.child("message"); len(m.list("tool_calls")) > 0 || present(m.get("function_call")) {
			doc.fail(errors.New("a chunk holds a tool call outside its delta"))
		}
		c, rest := s.take(index, delta)
		if contentText(delta) != "" {
			out = append(out, s.closeAsides(index)...)
		}
		if reason := choice.get("finish_reason"); reason.Str != "" && doc.err == nil {
			// The delta's text comes before the calls, and the finish after them.
			if says(rest) {
				out, rest = append(out, s.chunk(index, rest)), "{}"
			}
			if out = slices.Concat(out, s.closeAsides(index), s.release(index)); len(c.refusals) > 0 {
				doc.retext(reason, "content_filter")
			}
			c.ended, wanted = true, true
		}
		if rest != delta.Raw {
			doc.replace(delta.Result, rest)
		}
		wanted = c.logprobs.show(s.reply, index, choice) || wanted || rest == delta.Raw || says(rest) || root.get("usage").IsObject()
	}
	if s.held+s.reply.Reasoning().Len() > maxReply {
		doc.fail(errors.New("it is past 64 MiB"))
	}
	if e.Data = doc.edited(); wanted && s.inDoubt() && s.fault == "" && len(s.choices) == 1 {
		s.tail, s.held = append(s.tail, e), s.held+len(e.Data)
	} else if wanted {
		for _, v := range choices {
			out = append(out, s.refuse(v.Get("index").Int())...)
		}
		out = append(out, e)
	}
	return out, doc.err
}

// take takes in a delta, and returns what may be sent of it now.
func (s *chatStream) take(index int64, delta object) (c *chatChoice, rest string) {
	if c = s.choices[index]; c == nil {
		c = &chatChoice{at: map[int64]*chatFragments{}}
		s.choices[index] = c
	}
	text := contentText(delta)
	rest = c.asides.show(s.exchange, index, delta, text != "")
	if text != "" {
		if shown := s.reply.Write(index, paragraphs(c.text.Len() == 0 && s.began > 0 && s.reply.Len() > 0, text)); shown != text {
			rest = withContentText(rest, shown)
		}
	}
	c.text.WriteString(text)
	s.held += len(text) + c.reasoning.add(delta) + len(delta.str("refusal"))
	if c.gather(delta) {
		s.held += len(delta.Raw)
		rest = without(rest, "tool_calls", "function_call")
	}
	if s.began > 0 {
		rest = without(rest, "role")
	}
	return c, rest
}

// closeAsides returns the chunks for what was held back of a choice's reasoning and refusal.
func (s *chatStream) closeAsides(index int64) (out []event) {
	for _, delta := range s.choices[index].asides.close() {
		out = append(out, s.chunk(index, delta))
	}
	return out
}

// says reports whether a delta holds anything.
func says(delta string) bool {
	_, o := parse(delta)
	return slices.ContainsFunc(o.members, func(m member) bool { return textOf(m.value) != "" })
}

// gather takes in a delta's fragments of calls, and reports whether it has any.
func (c *chatChoice) gather(delta object) (found bool) {
	add := func(index int64, kind, raw string, part call) {
		found = true
		f := c.at[index]
		// Some servers number every call 0.
		if f == nil || part.id != "" && f.id != "" && part.id != f.id && part.tool != "" {
			f = &chatFragments{raw: raw, kind: kind}
			c.at[index], c.calls = f, append(c.calls, f)
		}
		if f.id = cmp.Or(f.id, part.id); f.tool != part.tool {
			f.tool += part.tool
		}
		f.pieces.WriteString(part.args)
	}
	for _, v := range delta.list("tool_calls") {
		o, kind := delta.doc.object(v), "function"
		if present(o.get("custom")) {
			kind = "custom"
		}
		index := o.get("index").Int()
		add(index, kind, v.Raw, chatCall(o))
		for _, m := range o.members {
			if f := c.at[index]; f.raw != v.Raw && present(m.value) && !slices.Contains([]string{"index", "id", "type", "function", "custom"}, m.key) {
				f.raw = with(f.raw, gjson.Escape(m.key), m.value.Raw)
			}
		}
	}
	if f := delta.child("function_call"); f.IsObject() {
		add(-1<<63, "function_call", f.Raw, call{tool: f.str("name"), args: f.str("arguments")})
	}
	return found
}

// release checks a choice's calls, and returns the chunks for those that pass.
// If none does, it leaves their refusals for refuse.
func (s *chatStream) release(index int64) (out []event) {
	c := s.choices[index]
	var refusals []*refusal
	message := `{"content":` + quote(c.text.String()) + `}`
	for _, f := range c.calls {
		if f.args, f.freeForm = f.pieces.String(), f.kind == "custom"; f.kind == "function_call" {
			f.id = f.tool
		}
		no := s.check(f.call)
		if no == nil {
			out, c.sent = append(out, s.chunk(index, f.delta(c.sent))), c.sent+1
		} else if whole := gjson.Parse(f.delta(0)); f.kind == "function_call" {
			refusals, message = append(refusals, no), with(message, f.kind, whole.Get(f.kind).Raw)
		} else {
			refusals, message = append(refusals, no), with(message, "tool_calls.-1", with(without(whole.Get("tool_calls.0").Raw, "index"), "type", quote(f.kind)))
		}
	}
	c.calls = nil
	clear(c.at)
	if len(out) == 0 && len(refusals) > 0 {
		c.refusals, c.message, refusals = refusals, message, nil
	}
	if more := s.reply.Write(index, paragraphs(s.reply.Len() > 0, s.notices(refusals))) + s.reply.Close(index); more != "" {
		out = slices.Insert(out, 0, s.chunk(index, `{"content":`+quote(more)+`}`))
	}
	return out
}

// refuse returns the chunk for a choice whose every call was refused, once.
func (s *chatStream) refuse(index int64) []event {
	c := s.choices[index]
	if len(c.refusals) == 0 {
		return nil
	}
	notices := s.notices(c.refusals)
	c.refusals = nil
	s.turn.Vouch(turn.Piece{Role: turn.Assistant, Text: notices})
	more := s.reply.Write(index, paragraphs(s.reply.Len() > 0, notices)) + s.reply.Close(index)
	return []event{s.chunk(index, s.withRefusal(`{"content":`+quote(more)+`}`, notices))}
}

// delta returns the whole call as the nth of its choice.
func (f *chatFragments) delta(n int) string {
	if f.kind == "function_call" {
		return `{"function_call":` + with(with(f.raw, "name", quote(f.tool)), "arguments", quote(f.args)) + `}`
	}
	args := "function.arguments"
	if f.kind == "custom" {
		args = "custom.input"
	}
	raw := with(with(f.raw, "index", strconv.Itoa(n)), "id", quote(f.id))
	return `{"tool_calls":[` + with(with(raw, f.kind+".name", quote(f.tool)), args, quote(f.args)) + `]}`
}

func (s *chatStream) chunk(index int64, delta string) event {
	choices := fmt.Sprintf(`[{"index":%d,"delta":%s,"finish_reason":null}]`, index, delta)
	data := with(without(s.pattern, "usage"), "choices", choices)
	if s.began > 0 && s.firstID != "" {
		data = with(data, "id", quote(s.firstID))
	}
	return event{Data: data}
}
