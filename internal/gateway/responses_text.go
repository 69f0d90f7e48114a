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

func (s *responsesReply) whole(at textPlace, text string) string {
	reply, part := s.filterOf(at)
	return reply.Whole(part, text)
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
			text := s.whole(at, part.str(at.field))
			if text != part.str(at.field) {
				raw = with(raw, fmt.Sprintf("%s.%d.%s", list, i, at.field), quote(text))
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
	i := slices.IndexFunc(textKinds, func(k textKind) bool { return strings.HasPrefix(kind, k.events) })
	switch {
	case strings.HasSuffix(kind, "_part.added"), strings.HasSuffix(kind, "_part.done"):
		part := e.child("part")
		at := place(kindOf(part))
		e.doc.retext(part.get(at.field), s.whole(at, part.str(at.field)))
	case i < 0:
	case kind == textKinds[i].events+"done":
		at := place(&textKinds[i])
		e.doc.retext(e.get(at.field), s.whole(at, e.str(at.field)))
	case kind == textKinds[i].events+"delta":
		at := place(&textKinds[i])
		reply, part := s.filterOf(at)
		if e.doc.retext(e.get("delta"), reply.Write(part, e.str("delta"))); !slices.Contains(s.texts, at) {
			s.texts = append(s.texts, at)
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
				more = `,"logprobs":[]`
			}
			s.add(typed(at.events+"delta", `,"item_id":%s,"output_index":%d,"%s_index":%d,"delta":%s%s`,
				quote(at.item), at.index, at.list, at.nth, quote(held), more), nil)
			s.respliced = true
		}
		return true
	})
}
