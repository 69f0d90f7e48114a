package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A textKind is one sort of text in a response.
type textKind struct {
	part, events string // the type of its part, and how those of its events begin
	list, field  string // where an item holds its parts, and a part its words
	reasoning    bool
}

var textKinds = []textKind{
	{"output_text", "response.output_text.", "content", "text", false},
	{"refusal", "response.refusal.", "content", "refusal", false},
	{"summary_text", "response.reasoning_summary_text.", "summary", "text", true},
	{"reasoning_text", "response.reasoning_text.", "content", "text", true},
	{"reasoning_text", "response.reasoning.", "content", "text", true},
}

// kindOf takes a part of an unknown type for plain text.
func kindOf(part object) *textKind {
	return &textKinds[max(0, slices.IndexFunc(textKinds, func(k textKind) bool { return k.part == part.str("type") }))]
}

// A textPlace is a part of an item.
type textPlace struct {
	*textKind
	item       string
	index, nth int64
}

func (s *responsesReply) textPart(item, content int64) int64 {
	return s.part(item<<12 | content&(1<<12-1))
}

// filterOf returns what takes a place's text, and its number there.
func (s *responsesReply) filterOf(at textPlace) (*turn.Reply, int64) {
	switch {
	case !at.reasoning:
		return s.reply, s.textPart(at.index, at.nth)
	case at.list == "summary":
		at.nth += 1 << 11
	}
	return s.reply.Reasoning(), s.textPart(at.index, at.nth)
}

// showWhole returns a part, or an event that ends one, with its text as the client may have it.
func (s *responsesReply) showWhole(at textPlace, part object) (raw, text string) {
	reply, n := s.filterOf(at)
	if text = reply.Whole(n, part.str(at.field)); text == part.str(at.field) {
		return part.Raw, text
	}
	if raw = with(part.Raw, at.field, quote(text)); part.get("logprobs").IsArray() {
		raw = with(raw, "logprobs", "[]")
	}
	return raw, text
}

// freeLogprobs takes in those of a delta, and returns the list that may go now.
func (s *responsesReply) freeLogprobs(at textPlace, list gjson.Result) string {
	reply, part := s.filterOf(at)
	held := s.logprobs[at]
	free := held.pass(list, reply, part)
	s.logprobs[at] = held
	return free
}

// showItem returns an item with its text as the client may have it.
func (s *responsesReply) showItem(index int64, item object) string {
	raw, whole := item.Raw, turn.Piece{Role: turn.Assistant}
	if kind := item.str("type"); kind != "message" && kind != "reasoning" {
		return raw
	}
	for _, list := range []string{"summary", "content"} {
		for i, v := range item.list(list) {
			part := item.doc.object(v)
			at := textPlace{textKind: kindOf(part), index: index, nth: int64(i)}
			shown, text := s.showWhole(at, part)
			if shown != part.Raw {
				raw = with(raw, fmt.Sprintf("%s.%d", list, i), shown)
			}
			if !at.reasoning {
				whole.Add(text)
			}
		}
	}
	s.turn.Vouch(whole)
	return raw
}

// showEvent edits any text in an event about one part.
func (s *responsesReply) showEvent(kind string, e object) {
	place := func(k *textKind) textPlace {
		return textPlace{k, e.str("item_id"), e.get("output_index").Int(), e.get(k.list + "_index").Int()}
	}
	whole := func(k *textKind, part object) {
		if shown, _ := s.showWhole(place(k), part); shown != part.Raw {
			e.doc.replace(part.Result, shown)
		}
	}
	i := slices.IndexFunc(textKinds, func(k textKind) bool { return strings.HasPrefix(kind, k.events) })
	switch {
	case strings.HasSuffix(kind, "_part.added"), strings.HasSuffix(kind, "_part.done"):
		part := e.child("part")
		whole(kindOf(part), part)
	case i < 0:
	case kind == textKinds[i].events+"done":
		whole(&textKinds[i], e)
	case kind == textKinds[i].events+"delta":
		at := place(&textKinds[i])
		reply, part := s.filterOf(at)
		if e.doc.retext(e.get("delta"), reply.Write(part, e.str("delta"))); !slices.Contains(s.texts, at) {
			s.texts = append(s.texts, at)
		}
		if list := e.get("logprobs"); list.IsArray() {
			e.doc.replace(list, s.freeLogprobs(at, list))
		}
	}
}

// releaseText sends what was held back of an item's text, or with no index of
// every item's. Not every provider ends a text with an event of its own.
func (s *responsesReply) releaseText(index gjson.Result) {
	s.texts = slices.DeleteFunc(s.texts, func(at textPlace) bool {
		if index.Exists() && index.Int() != at.index {
			return false
		}
		reply, part := s.filterOf(at)
		if held := reply.Close(part); held != "" {
			more := ""
			if at.part == "output_text" {
				more = `,"logprobs":` + s.freeLogprobs(at, gjson.Result{})
			}
			s.add(typed(at.events+"delta", `,"item_id":%s,"output_index":%d,"%s_index":%d,"delta":%s%s`,
				quote(at.item), at.index, at.list, at.nth, quote(held), more), nil)
			s.respliced = true
		}
		return true
	})
}
