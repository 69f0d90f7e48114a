package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// chat is OpenAI's Chat Completions.
type chat struct{}

func (chat) read(x *exchange, body string) (*request, error) {
	doc, root := parse(body)
	r := &request{doc: doc, model: root.str("model"), stream: root.get("stream").Bool()}
	r.maxOutput = cmp.Or(root.get("max_completion_tokens").Int(), root.get("max_tokens").Int(), defaultOutput)
	r.maxOutput = min(r.maxOutput, 1<<30) * min(max(root.get("n").Int(), 1), 1<<10)
	r.tools = []gjson.Result{root.get("tools"), root.get("functions")}
	r.unseen = present(root.get("web_search_options"))
	if !root.get("messages").IsArray() {
		doc.fail(errors.New(`the body has no list of "messages"`))
	}
	r.readChat(root.list("messages"))

	// A stream reports its usage only when asked to.
	if options := root.child("stream_options"); r.stream && !options.get("include_usage").Bool() && doc.err == nil {
		x.hideUsage = true
		if options.Exists() {
			doc.replace(options.Result, with(options.Raw, "include_usage", "true"))
		} else {
			end := strings.LastIndexByte(body, '}')
			doc.edits = append(doc.edits, edit{end, end, `,"stream_options":{"include_usage":true}`})
		}
	}
	return r, doc.err
}

func (r *request) readChat(messages []gjson.Result) {
	for _, v := range messages {
		m := r.doc.object(v)
		role := m.str("role")
		p := &piece{origin: originOf(role)}
		if role == "function" {
			p.tool = m.str("name")
			p.id = p.tool
		} else if p.origin == fromTool {
			p.id = m.str("tool_call_id")
		}
		r.addContent(p, m.get("content"))
		if refusal := m.get("refusal"); present(refusal) {
			r.addContent(&piece{origin: p.origin, call: p.call}, refusal)
		}
		for _, k := range m.list("tool_calls") {
			r.add(&piece{origin: fromToolCall, call: chatCall(r.doc.object(k))})
		}
		if f := m.child("function_call"); f.IsObject() {
			r.add(&piece{origin: fromToolCall, call: functionCall(f)})
		}
	}
}

func chatCall(o object) call {
	function, custom := o.child("function"), o.child("custom")
	if !custom.IsObject() {
		return call{o.str("id"), function.str("name"), function.str("arguments")}
	}
	if function.str("name") != "" {
		o.doc.fail(errors.New("a tool call names two tools"))
	}
	return call{o.str("id"), custom.str("name"), custom.str("input")}
}

// functionCall reads the older form of a call, which has only its name for an id.
func functionCall(f object) call { return call{f.str("name"), f.str("name"), f.str("arguments")} }

func (chat) answer(x *exchange, text string) (string, []event) {
	const usage = `"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}`
	reply := func(kind, rest string) string {
		return fmt.Sprintf(`{"id":"chatcmpl-tollhouse-%s","object":%q,"created":%d,"model":%s,%s}`,
			x.ref, kind, time.Now().Unix(), quote(x.request.model), rest)
	}
	chunk := func(rest string) event { return event{Data: reply("chat.completion.chunk", rest)} }
	message := `{"role":"assistant","content":` + quote(text) + `,"refusal":null}`
	events := []event{
		chunk(`"choices":[{"index":0,"delta":` + message + `,"finish_reason":null}]`),
		chunk(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`),
	}
	if !x.hideUsage {
		events = append(events, chunk(`"choices":[],`+usage))
	}
	return reply("chat.completion", `"choices":[{"index":0,"message":`+message+`,"logprobs":null,"finish_reason":"stop"}],`+usage),
		append(events, event{Data: "[DONE]"})
}

func (chat) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	x.metered(root)
	if !root.get("choices").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "choices"`))
	}
	for _, v := range root.list("choices") {
		choice := doc.object(v)
		m := choice.child("message")
		message, text := m.Raw, m.str("content")
		var kept, notices []string
		for _, k := range m.list("tool_calls") {
			if notice := x.check(chatCall(doc.object(k))); notice != "" {
				notices = append(notices, notice)
			} else {
				kept = append(kept, k.Raw)
			}
		}
		if f := m.child("function_call"); f.IsObject() {
			if notice := x.check(functionCall(f)); notice != "" {
				notices, message = append(notices, notice), without(message, "function_call")
			}
		}
		if len(notices) > 0 {
			text += paragraphs(text, notices)
			message = with(message, "content", quote(text))
			if len(kept) > 0 {
				message = with(message, "tool_calls", array(kept))
			} else {
				message = without(message, "tool_calls")
				if reason := choice.get("finish_reason"); endsInCalls(reason.Str) {
					doc.replace(reason, `"stop"`)
				}
			}
			doc.replace(m.Result, message)
		}
		x.wrote(cmp.Or(text, m.str("refusal")))
	}
	return doc.edited(), doc.err
}

func endsInCalls(reason string) bool { return reason == "tool_calls" || reason == "function_call" }

// paragraphs returns what to append to text for notices to follow it.
func paragraphs(text string, notices []string) string {
	if text != "" {
		notices = append([]string{""}, notices...)
	}
	return strings.Join(notices, "\n\n")
}
