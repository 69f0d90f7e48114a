package gateway

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// messages is Anthropic's Messages API.
type messages struct{}

func (messages) read(_ *exchange, body string) (*request, error) {
	doc, root := parse(body)
	r := &request{
		doc: doc, tools: []gjson.Result{root.get("tools")},
		model: root.str("model"), stream: root.get("stream").Bool(), maxOutput: root.get("max_tokens").Int(),
	}
	if !root.get("messages").IsArray() {
		doc.fail(errors.New(`the body has no list of "messages"`))
	}
	for _, v := range root.list("messages") {
		m := doc.object(v)
		p, content := &piece{origin: originOf(m.str("role"))}, m.get("content")
		if !content.IsArray() {
			r.addContent(p, content)
			continue
		}
		var own []gjson.Result
		for _, b := range doc.list(content) {
			if block := doc.object(b); !r.readDefinitions(block) && (p.origin == fromApp || !r.readToolBlock(block, p.origin)) {
				own = append(own, b)
			}
		}
		r.addBlocks(p, own)
	}
	return r, doc.err
}

// readDefinitions takes in a block that offers tools in mid-conversation, and reports whether b is one.
func (r *request) readDefinitions(b object) bool {
	switch b.str("type") {
	case "tool_addition":
		if present(b.child("tool").get("definition")) {
			r.additions = append(r.additions, b)
		}
	case "mcp_tool_listing":
		r.tools = append(r.tools, b.get("tools"))
	default:
		return false
	}
	return true
}

// readToolBlock takes in a block that is not its message's own words, and reports whether b is one.
func (r *request) readToolBlock(b object, in origin) bool {
	switch kind := b.str("type"); {
	case kind == "tool_use":
		r.add(&piece{origin: fromToolCall, call: toolUse(b)})
	case kind == "tool_result":
		r.addContent(&piece{origin: fromTool, call: call{id: b.str("tool_use_id")}}, b.get("content"))
	case kind == "mcp_tool_result":
		r.addContent(&piece{origin: fromOutside, call: call{id: b.str("tool_use_id"), tool: kind}}, b.get("content"))
	case in != fromModel, kind == "text":
		return false
	case kind == "thinking", kind == "redacted_thinking", kind == "server_tool_use", kind == "mcp_tool_use", kind == "fallback":
	default: // such as the provider's own search, which it signs or encrypts
		r.add(&piece{origin: fromOutside, call: call{id: b.str("tool_use_id"), tool: kind}, unread: []string{kind}})
	}
	return true
}

func toolUse(b object) call { return call{b.str("id"), b.str("name"), b.get("input").Raw} }

// providerRan reports whether a block shows a tool that the provider ran or listed itself.
func providerRan(kind string) bool {
	return kind == "mcp_tool_listing" || strings.HasSuffix(kind, "_tool_result") || strings.HasSuffix(kind, "_tool_use")
}

func textBlock(text string) string { return `{"type":"text","text":` + quote(text) + `}` }

// typed makes an event that is named after its type, as Anthropic's and the Responses API's are.
func typed(name, format string, args ...any) event {
	return event{Name: name, Data: `{"type":"` + name + `"` + fmt.Sprintf(format, args...) + `}`}
}

func textBlockEvents(index int64, text string) []event {
	return []event{
		typed("content_block_start", `,"index":%d,"content_block":%s`, index, textBlock("")),
		typed("content_block_delta", `,"index":%d,"delta":{"type":"text_delta","text":%s}`, index, quote(text)),
		typed("content_block_stop", `,"index":%d`, index),
	}
}

func (messages) answer(x *exchange, text string) (string, []event) {
	message := func(content, stop string) string {
		return fmt.Sprintf(`{"id":"msg_tollhouse_%s","type":"message","role":"assistant","model":%s,"content":[%s],`+
			`"stop_reason":%s,"stop_sequence":null,"usage":{"input_tokens":0,"output_tokens":0}}`, x.ref, quote(x.request.model), content, stop)
	}
	events := append([]event{typed("message_start", `,"message":%s`, message("", "null"))}, textBlockEvents(0, text)...)
	return message(textBlock(text), `"end_turn"`), append(events,
		typed("message_delta", `,"delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":0}`),
		typed("message_stop", ""))
}

func (messages) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	if !root.get("content").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "content"`))
	}
	x.wrote(x.checkMessage(root)...)
	return doc.edited(), doc.err
}

// checkMessage turns a message's refused calls into text, and returns all its text.
func (x *exchange) checkMessage(m object) (texts []string) {
	x.metered(m)
	for _, v := range m.list("content") {
		b := m.doc.object(v)
		text := b.str("text")
		if kind := b.str("type"); providerRan(kind) {
			m.doc.fail(x.taint())
		} else if kind == "tool_use" {
			if text = x.check(toolUse(b)); text != "" {
				m.doc.replace(v, textBlock(text))
			}
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	x.checkStop(m)
	return texts
}

func (x *exchange) checkStop(o object) {
	if reason := o.get("stop_reason"); reason.Str == "tool_use" && x.passed == 0 && x.refused > 0 {
		o.doc.replace(reason, `"end_turn"`)
	}
}
