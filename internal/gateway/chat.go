package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// chat is OpenAI's Chat Completions.
type chat struct{}

func (chat) read(x *exchange, body string) (*request, error) {
	doc, root := parse(body)
	r := &request{doc: doc, coder: x.client.coder, settings: settings{model: root.str("model"), tier: root.str("service_tier"), stream: root.get("stream").Bool()}}
	r.strict = wantsJSON(root.child("response_format")) || wantsCall(root.get("tool_choice")) || wantsCall(root.get("function_call"))
	r.maxOutput = cmp.Or(root.get("max_completion_tokens").Int(), root.get("max_tokens").Int(), turn.DefaultOutput)
	r.maxOutput = min(r.maxOutput, 1<<30) * min(max(root.get("n").Int(), 1), 1<<10)
	r.addTools(root.get("tools"), root.get("functions"))
	r.unseen = present(root.get("web_search_options"))
	if !root.get("messages").IsArray() {
		doc.fail(errors.New(`the body has no list of "messages"`))
	}
	r.readChat(root.list("messages"))

	// A stream reports its usage only when asked to.
	if options := root.child("stream_options"); r.stream && !options.get("include_usage").Bool() && doc.err == nil {
		x.hideUsage = true
		root.set("stream_options", with(options.Raw, "include_usage", "true"))
	}
	return r.done()
}

func wantsJSON(format object) bool { return strings.HasPrefix(format.str("type"), "json") }

// wantsCall reports whether a tool_choice, in any of the APIs, leaves the model no other answer.
func wantsCall(choice gjson.Result) bool {
	kind := cmp.Or(choice.Str, choice.Get("allowed_tools.mode").Str, choice.Get("mode").Str, choice.Get("type").Str, choice.Get("name").Str)
	return kind != "" && kind != "auto" && kind != "none"
}

func (r *request) readChat(messages []gjson.Result) {
	for _, v := range messages {
		r.begin(v)
		m := r.doc.object(v)
		role := m.str("role")
		p := newPart(roleOf(role), "", "")
		if role == "function" {
			p.ID, p.Tool = m.str("name"), m.str("name")
		} else if p.Role == turn.Tool {
			p.ID = m.str("tool_call_id")
		}
		r.addContent(p, m.get("content"))
		if refusal := m.get("refusal"); present(refusal) {
			r.addContent(newPart(p.Role, p.ID, p.Tool), refusal)
		}
		for _, k := range m.list("tool_calls") {
			r.addCall(chatCall(r.doc.object(k)))
		}
		if f := m.child("function_call"); f.IsObject() {
			r.addCall(functionCall(f))
		}
	}
}

func chatCall(o object) call {
	function, custom := o.child("function"), o.child("custom")
	if !custom.IsObject() {
		return call{o.str("id"), function.str("name"), function.str("arguments"), false}
	}
	if function.str("name") != "" {
		o.doc.fail(errors.New("a tool call names two tools"))
	}
	return call{o.str("id"), custom.str("name"), custom.str("input"), true}
}

// functionCall reads the older form of a call, which has only its name for an id.
func functionCall(f object) call {
	return call{f.str("name"), f.str("name"), f.str("arguments"), false}
}

func (chat) answer(x *exchange, text string) (string, []event) {
	const usage = `"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}`
	reply := func(kind, rest string) string {
		return fmt.Sprintf(`{"id":"chatcmpl-tollhouse-%s","object":%q,"created":%d,"model":%s,%s}`,
			x.ref, kind, time.Now().Unix(), quote(x.request.model), rest)
	}
	chunk := func(rest string) event { return event{Data: reply("chat.completion.chunk", rest)} }
	message := x.withRefusal(`{"role":"assistant","content":`+quote(text)+`}`, text)
	events := []event{
		chunk(`"choices":[{"index":0,"delta":` + message + `,"finish_reason":null}]`),
		chunk(`"choices":[{"index":0,"delta":{},"finish_reason":"content_filter"}]`),
	}
	if !x.hideUsage {
		events = append(events, chunk(`"choices":[],`+usage))
	}
	return reply("chat.completion", `"choices":[{"index":0,"message":`+message+`,"logprobs":null,"finish_reason":"content_filter"}],`+usage),
		append(events, event{Data: "[DONE]"})
}

func (chat) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	x.metered(root)
	if !root.get("choices").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "choices"`))
	}
	choices := root.list("choices")
	x.last = len(choices) > 1
	checked := make([]chatChecked, len(choices))
	for i, v := range choices {
		c, m := &checked[i], doc.object(v).child("message")
		for _, k := range m.list("tool_calls") {
			if no := x.check(chatCall(doc.object(k))); no != nil {
				c.refusals = append(c.refusals, no)
			} else {
				c.kept = append(c.kept, k.Raw)
			}
		}
		if f := m.child("function_call"); f.IsObject() {
			if no := x.check(functionCall(f)); no != nil {
				c.refusals, c.legacy = append(c.refusals, no), true
			}
		}
	}
	if doc.err != nil {
		return "", doc.err
	}
	if err := x.conclude(func() string { return x.chatResults(choices[0].Get("message").Raw) }); err != nil || x.ending == goesOn {
		return "", err
	}
	for i, v := range choices {
		checked[i].apply(x, int64(i), doc.object(v))
	}
	return doc.edited(), doc.err
}

// chatChecked is what became of one choice's calls.
type chatChecked struct {
	kept     []string
	refusals []*refusal
	legacy   bool // its function_call was refused
}

func (c *chatChecked) apply(x *exchange, index int64, choice object) {
	doc, m := choice.doc, choice.child("message")
	message := new(asides).show(x, index, m, true)
	text, notices := contentText(m), x.notices(c.refusals)
	if shown := x.reply.Whole(index, text+paragraphs(text != "", notices)); shown != text {
		message = withContentText(message, shown)
	}
	new(chatLogprobs).show(x.reply, index, choice)
	if notices == "" {
		if message != m.Raw {
			doc.replace(m.Result, message)
		}
		return
	}
	if c.legacy {
		message = without(message, "function_call")
	}
	if len(c.kept) > 0 {
		doc.replace(m.Result, with(message, "tool_calls", array(c.kept)))
		return
	}
	x.turn.Vouch(turn.Piece{Role: turn.Assistant, Text: notices})
	doc.replace(m.Result, x.withRefusal(without(message, "tool_calls"), notices))
	doc.retext(choice.get("finish_reason"), "content_filter")
}

// withRefusal repeats a message's notice in the field where code looks for it.
func (x *exchange) withRefusal(message, text string) string {
	if x.joinsRefusal {
		return message
	}
	return with(message, "refusal", quote(text))
}

// chatResults returns the body that follows the model's message with the refusals of its calls.
func (x *exchange) chatResults(message string) string {
	body := with(x.body, "messages.-1", with(without(message, "annotations", "refusal"), "role", `"assistant"`))
	for _, no := range x.refusals {
		result := `{"role":"tool","tool_call_id":` + quote(no.id)
		if gjson.Get(message, "function_call").IsObject() {
			result = `{"role":"function","name":` + quote(no.tool)
		}
		body = with(body, "messages.-1", result+`,"content":`+quote(no.forModel)+`}`)
	}
	return body
}

func (x *exchange) notices(refusals []*refusal) string {
	var texts []string
	for _, no := range refusals {
		texts = append(texts, x.words(no))
	}
	return strings.Join(texts, "\n\n")
}

// paragraphs returns more, set apart from any text before it.
func paragraphs(after bool, more string) string {
	if after && more != "" {
		return "\n\n" + more
	}
	return more
}
