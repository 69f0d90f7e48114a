package gateway

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A chatReasoning joins the reasoning in a choice's deltas, as the model wrote
// it. Providers want it back with the calls, and check a signature against its whole text.
type chatReasoning struct {
	texts  map[string]*strings.Builder  // by field
	blocks map[string][]*reasoningBlock // likewise
}

type reasoningBlock struct {
	raw, field string // its members, and which of them holds its words
	words      strings.Builder
}

// add takes in a delta, and returns how many bytes it keeps.
func (r *chatReasoning) add(delta object) (size int) {
	if r.texts == nil {
		r.texts, r.blocks = map[string]*strings.Builder{}, map[string][]*reasoningBlock{}
	}
	for _, field := range []string{"reasoning_content", "reasoning"} {
		if text := delta.get(field); text.Str != "" {
			if r.texts[field] == nil {
				r.texts[field] = new(strings.Builder)
			}
			r.texts[field].WriteString(textOf(text))
			size += len(text.Str)
		}
	}
	for _, field := range []string{"reasoning_details", "thinking_blocks"} {
		for _, piece := range delta.get(field).Array() {
			if !piece.IsObject() {
				continue
			}
			list := r.blocks[field]
			if len(list) == 0 || !list[len(list)-1].goesOnIn(piece) {
				list = append(list, &reasoningBlock{raw: piece.Raw})
				r.blocks[field], size = list, size+len(piece.Raw)
			}
			size += list[len(list)-1].add(piece)
		}
	}
	return size
}

// goesOnIn does not trust an index alone, since some servers number every block 0.
func (b *reasoningBlock) goesOnIn(piece gjson.Result) bool {
	block := gjson.Parse(b.raw)
	differs := func(key string) bool {
		ours, theirs := block.Get(key), piece.Get(key)
		return present(ours) && present(theirs) && ours.Raw != theirs.Raw
	}
	closed := block.Get("signature").Str != "" || block.Get("data").Str != ""
	return !closed && piece.Get("data").Str == "" && !differs("type") && !differs("index")
}

func (b *reasoningBlock) add(piece gjson.Result) (size int) {
	if b.words.Len() == 0 {
		b.field = reasoningField(piece)
	}
	for key, value := range piece.ForEach {
		if key.Str == b.field {
			b.words.WriteString(textOf(value))
			size += len(value.Str)
		} else if textOf(value) != "" && textOf(gjson.Get(b.raw, gjson.Escape(key.Str))) == "" {
			b.raw = with(b.raw, gjson.Escape(key.Str), value.Raw)
			size += len(key.Raw) + len(value.Raw)
		}
	}
	return size
}

// into returns a message with the reasoning in it.
func (r *chatReasoning) into(message string) string {
	for _, field := range slices.Sorted(maps.Keys(r.texts)) {
		message = with(message, field, quote(r.texts[field].String()))
	}
	for _, field := range slices.Sorted(maps.Keys(r.blocks)) {
		var blocks []string
		for _, b := range r.blocks[field] {
			raw := b.raw
			if b.words.Len() > 0 {
				raw = with(raw, b.field, quote(b.words.String()))
			}
			blocks = append(blocks, raw)
		}
		message = with(message, field, array(blocks))
	}
	return message
}
