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
)

// A chatStream gathers each choice's calls from their fragments, and sends
// those that pass whole when the choice ends.
type chatStream struct {
	*exchange
	choices map[int64]*chatChoice
	last    string // the latest chunk, as the pattern for new ones
	held    int    // bytes of text and calls
}

type chatChoice struct {
	text  strings.Builder
	calls []*chatFragments
	at    map[int64]*chatFragments
	ended bool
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

// ended allows for the servers that send no [DONE].
func (s *chatStream) ended() {
	s.complete = len(s.choices) > 0
	for _, c := range s.choices {
		s.complete = s.complete && c.ended
	}
}

func (s *chatStream) next(e event) (out []event, err error) {
	if e.Data == "[DONE]" {
		for _, index := range slices.Sorted(maps.Keys(s.choices)) {
			released, _ := s.release(index)
			out = append(out, released...)
		}
		s.complete = true
		return append(out, e), nil
	}
	doc, root := parse(e.Data)
	s.metered(root)
	if present(root.get("error")) {
		s.fault = "upstream_error"
	}
	choices := root.list("choices")
	wanted := len(choices) == 0 && (!s.hideUsage || !root.get("usage").IsObject() || s.fault != "")
	for _, v := range choices {
		s.last = e.Data
		choice := doc.object(v)
		index, delta := choice.get("index").Int(), choice.child("delta")
		c := s.choices[index]
		if c == nil {
			c = &chatChoice{at: map[int64]*chatFragments{}}
			s.choices[index] = c
		}
		if m := choice.child("message"); len(m.list("tool_calls")) > 0 || present(m.get("function_call")) {
			doc.fail(errors.New("a chunk holds a tool call outside its delta"))
		}
		text, rest := delta.str("content")+delta.str("refusal"), delta.Raw
		c.text.WriteString(text)
		s.held += len(text)
		if c.gather(delta) {
			s.held += len(delta.Raw)
			rest = without(rest, "tool_calls", "function_call")
		}
		if s.held > maxReply {
			doc.fail(errors.New("it is past 64 MiB"))
		}
		if reason := choice.get("finish_reason"); reason.Str != "" && doc.err == nil {
			// The delta's text comes before the calls, and the finish after them.
			if len(c.calls) > 0 && says(rest) {
				out, rest = append(out, s.chunk(index, rest)), "{}"
			}
			released, allRefused := s.release(index)
			if out = append(out, released...); allRefused && endsInCalls(reason.Str) {
				doc.replace(reason, `"stop"`)
			}
			c.ended, wanted = true, true
		}
		if rest != delta.Raw {
			doc.replace(delta.Result, rest)
		}
		wanted = wanted || rest == delta.Raw || says(rest) || root.get("usage").IsObject()
	}
	if wanted {
		e.Data = doc.edited()
		out = append(out, e)
	}
	return out, doc.err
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

// release checks a choice's calls, and returns the chunks for them.
func (s *chatStream) release(index int64) (out []event, allRefused bool) {
	c := s.choices[index]
	var notices []string
	for _, f := range c.calls {
		if f.args = f.pieces.String(); f.kind == "function_call" {
			f.id = f.tool
		}
		if notice := s.check(f.call); notice != "" {
			notices = append(notices, notice)
		} else {
			out = append(out, s.chunk(index, f.delta(len(out))))
		}
	}
	allRefused = len(out) == 0 && len(notices) > 0
	if len(notices) > 0 {
		more := paragraphs(c.text.String(), notices)
		c.text.WriteString(more)
		out = slices.Insert(out, 0, s.chunk(index, `{"content":`+quote(more)+`}`))
	}
	s.wrote(c.text.String())
	c.calls = nil
	clear(c.at)
	return out, allRefused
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
	return event{Data: with(without(s.last, "usage"), "choices", choices)}
}
