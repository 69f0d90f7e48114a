package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// Chat Completions has no field for reasoning, so each server that is like it has its own.
var asideFields = []string{"refusal", "audio.transcript", "reasoning_content", "reasoning", "provider_specific_fields.reasoning_content"}

// A reasoningList is where a message or a delta holds blocks of reasoning.
type reasoningList struct {
	path string
	// A delta that holds only this list is bare, with the list at barePath.
	bare, barePath string
}

func reasoningLists(m gjson.Result) (lists []reasoningList) {
	for _, path := range []string{"reasoning_details", "thinking_blocks", "provider_specific_fields.thinking_blocks"} {
		if m.Get(path).IsArray() {
			lists = append(lists, reasoningList{path, "{}", path})
		}
	}
	// Mistral and Databricks put theirs in the content, which is then a list.
	for i, block := range m.Get("content").Array() {
		for _, field := range []string{"thinking", "summary"} {
			if block.IsObject() && block.Get(field).IsArray() {
				bare := `{"content":[{"type":` + quote(block.Get("type").Str) + `}]}`
				lists = append(lists, reasoningList{fmt.Sprintf("content.%d.%s", i, field), bare, "content.0." + field})
			}
		}
	}
	return lists
}

// contentText returns the content of a message or a delta without any reasoning in it.
func contentText(m object) string {
	if !m.get("content").IsArray() {
		return m.str("content")
	}
	var text strings.Builder
	for _, block := range m.list("content") {
		text.WriteString(textOf(block.Get("text")))
	}
	return text.String()
}

// withContentText replaces what contentText returns.
func withContentText(m, text string) string {
	content := gjson.Get(m, "content")
	if !content.IsArray() {
		return with(m, "content", quote(text))
	}
	var blocks []string
	for _, block := range content.Array() {
		if !block.Get("text").Exists() {
			blocks = append(blocks, block.Raw)
		}
	}
	return with(m, "content", array(append(blocks, textBlock(text))))
}

// reasoningField names the member that holds a reasoning block's words.
func reasoningField(block gjson.Result) string {
	for _, field := range []string{"thinking", "summary"} {
		if block.Get(field).Type == gjson.String {
			return field
		}
	}
	return "text"
}

// An aside is a text that a choice holds beside its content: a refusal, a transcript or reasoning.
type aside struct {
	name  string // which is the same in each delta
	reply *turn.Reply
	part  int64
	// bare is a delta that holds only this text, at path.
	bare, path string
}

// refusalOf numbers the part of a reply that is a choice's refusal.
func refusalOf(choice int64) int64 { return -1 - choice }

// asides are those of one choice that may yet go on.
type asides []*aside

// show returns a message or a delta as the client may have it. last says that its texts end there.
func (open *asides) show(x *exchange, choice int64, m object, last bool) string {
	raw := m.Raw
	write := func(a aside, text, path string, ends bool) int64 {
		i := slices.IndexFunc(*open, func(other *aside) bool { return other.name == a.name })
		if i < 0 {
			if a.reply, a.part = x.reply, refusalOf(choice); a.name != "refusal" {
				a.reply, a.part = x.reply.Reasoning(), int64(x.reply.Reasoning().Parts())
			}
			i, *open = len(*open), append(*open, &a)
		}
		known := (*open)[i]
		shown := known.reply.Write(known.part, text)
		if ends {
			shown, *open = shown+known.reply.Close(known.part), slices.Delete(*open, i, i+1)
		}
		if shown != text {
			raw = with(raw, path, quote(shown))
		}
		return known.part
	}
	for _, field := range asideFields {
		if text := m.Get(field); text.Str != "" {
			write(aside{name: field, bare: "{}", path: field}, textOf(text), field, last)
		}
	}
	for _, list := range reasoningLists(m.Result) {
		for i, block := range m.Get(list.path).Array() {
			field, signature, at := reasoningField(block), block.Get("signature").Str, fmt.Sprintf("%s.%d.", list.path, i)
			text := textOf(block.Get(field))
			if text == "" && signature == "" {
				continue
			}
			a := aside{name: list.barePath + field + block.Get("index").Raw, bare: with(list.bare, list.barePath, "["+block.Raw+"]"), path: list.barePath + ".0." + field}
			if sealed := x.seal(write(a, text, at+field, last || signature != ""), signature); sealed != signature {
				raw = with(raw, at+"signature", quote(sealed))
			}
		}
	}
	return raw
}

// close ends the texts, and returns a delta for what was held back of each.
func (open *asides) close() (deltas []string) {
	for _, a := range *open {
		if held := a.reply.Close(a.part); held != "" {
			deltas = append(deltas, with(a.bare, a.path, quote(held)))
		}
	}
	*open = nil
	return deltas
}
