package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// messages is Anthropic's Messages API.
type messages struct{}

func (messages) read(x *exchange, body string) (*request, error) {
	doc, root := parse(body)
	r := &request{coder: x.client.coder, system: root.get("system").Raw, settings: settings{
		model: root.str("model"), stream: root.get("stream").Bool(), maxOutput: root.get("max_tokens").Int(),
		previous: root.child("thread").str("previous_message_id"), stored: root.get("thread").IsObject(),
	}}
	if root.str("speed") == "fast" {
		r.tier = "fast"
	}
	r.strict = wantsJSON(root.child("output_config").child("format")) || wantsJSON(root.child("output_format")) ||
		wantsCall(root.get("tool_choice")) || present(root.get("compaction"))
	if !root.get("messages").IsArray() {
		doc.fail(errors.New(`the body has no list of "messages"`))
	}
	if r.previous != "" && doc.err == nil {
		r.before, _ = x.link(x.ctx, storedKey(r.previous))
		if agreed := rejoin(root, r.previous, r.before); agreed != body {
			doc, root = parse(agreed)
		}
	}
	r.doc = doc
	r.addTools(root.get("tools"))
	list := root.list("messages")
	for _, v := range list[min(len(r.before.Owed), len(list), 1):] {
		r.begin(v)
		r.readMessage(doc.object(v))
	}
	return r.done()
}

// rejoin makes a request agree with the provider's own record of its thread.
func rejoin(root object, previous string, known link) string {
	body := root.doc.source
	if len(known.Owed) > 0 {
		list := []string{`{"role":"user","content":` + array(known.Owed) + `}`}
		for _, v := range root.list("messages") {
			list = append(list, v.Raw)
		}
		body = with(body, "messages", array(list))
	}
	switch id := realID(ownMessage, previous, known); id {
	case previous:
		return body
	case "":
		return with(body, "thread", `{"type":"create"}`)
	default:
		return with(body, "thread.previous_message_id", quote(id))
	}
}

func (r *request) readMessage(m object) {
	p, content := newPart(roleOf(m.str("role")), "", ""), m.get("content")
	if p.notes = r.coder && p.Role == turn.System; !content.IsArray() {
		r.addContent(p, content)
		return
	}
	var own []gjson.Result
	for _, b := range r.doc.list(content) {
		if block := r.doc.object(b); !r.readDefinitions(block) && (p.Role == turn.System || !r.readToolBlock(block, p.Role)) {
			own = append(own, b)
		}
	}
	r.addBlocks(p, own)
}

// readDefinitions takes in a block that offers tools in mid-conversation, and reports whether b is one.
func (r *request) readDefinitions(b object) bool {
	switch b.str("type") {
	case "tool_addition":
		if present(b.child("tool").get("definition")) {
			r.additions = append(r.additions, b)
		}
	case "mcp_tool_listing":
		r.addTools(b.get("tools"))
	default:
		return false
	}
	return true
}

// readToolBlock takes in a block that is not its message's own words, and reports whether b is one.
func (r *request) readToolBlock(b object, in turn.Role) bool {
	asText := func(quoted string) string { return `{"type":"text","text":` + quoted + `}` }
	switch kind := b.str("type"); {
	case kind == "tool_use":
		r.addCall(toolUse(b))
	case kind == "tool_result":
		r.addContent(newPart(turn.Tool, b.str("tool_use_id"), ""), b.get("content"))
	case kind == "mcp_tool_result":
		r.addContent(newPart(turn.Outside, b.str("tool_use_id"), kind), b.get("content"))
	case kind == "compaction":
		p := r.add(newPart(turn.Agent, "", ""))
		p.value, p.wrap = b.Result, asText // It is signed, so it stays or goes whole.
		if p.addText(b.str("content")); len(p.texts) == 0 {
			p.Role, p.Tool = turn.Outside, kind
			p.addUnread(kind)
		}
		r.tools = append(r.tools, toolList{b.get("tool_changes"), true})
	case in != turn.Assistant, kind == "text":
		return false
	case isThinking(kind), kind == "server_tool_use", kind == "mcp_tool_use", kind == "fallback":
	default: // such as the provider's own search, which it signs or encrypts
		p := r.add(newPart(turn.Outside, b.str("tool_use_id"), kind)).addUnread(kind)
		p.value, p.wrap = b.Result, asText
	}
	return true
}

// isThinking reports whether a block is bound to all that came before it. The
// provider refuses one that follows a call which the client's history lacks.
func isThinking(kind string) bool { return kind == "thinking" || kind == "redacted_thinking" }

func toolUse(b object) call { return call{b.str("id"), b.str("name"), b.get("input").Raw, false} }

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

func refusalStop(text string) string {
	return `"stop_reason":"refusal","stop_sequence":null,"stop_details":{"type":"refusal","category":null,"explanation":` + quote(text) + `}`
}

func (messages) answer(x *exchange, text string) (string, []event) {
	id := quote(x.ownID(ownMessage))
	message := func(content, stop string) string {
		return fmt.Sprintf(`{"id":%s,"type":"message","role":"assistant","model":%s,"content":[%s],%s,`+
			`"usage":{"input_tokens":0,"output_tokens":0}}`, id, quote(x.request.model), content, stop)
	}
	start := typed("message_start", `,"message":%s`, message("", `"stop_reason":null,"stop_sequence":null`))
	return message(textBlock(text), refusalStop(text)), append(append([]event{start}, textBlockEvents(0, text)...),
		typed("message_delta", `,"delta":{%s},"usage":{"output_tokens":0}`, refusalStop(text)), typed("message_stop", ""))
}

func (messages) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	if !root.get("content").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "content"`))
	}
	x.metered(root)
	refusals := x.checkBlocks(root)
	if doc.err != nil {
		return "", doc.err
	}
	if err := x.concludeMessage(root.str("id"), root.str("stop_reason"), root.get("content").Raw); err != nil {
		return "", err
	}
	x.showBlocks(root, refusals)
	if x.ending == goesOn {
		return "", nil
	}
	return x.markRefusal(doc.edited(), ""), doc.err
}

// checkBlocks returns the refusal of each of a message's blocks, or nil for it.
func (x *exchange) checkBlocks(m object) (refusals []*refusal) {
	for _, v := range m.list("content") {
		var no *refusal
		if b := m.doc.object(v); b.str("type") == "tool_use" {
			no = x.check(toolUse(b))
		} else {
			m.doc.fail(x.noteBlock(b))
		}
		refusals = append(refusals, no)
	}
	return refusals
}

// noteBlock takes in a block that is no call.
func (x *exchange) noteBlock(b object) error {
	if b.str("type") == "fallback" {
		x.model, x.fellBack = cmp.Or(b.child("to").str("model"), x.model), true
	} else if providerRan(b.str("type")) {
		return x.turn.Taint(x.ctx)
	}
	return nil
}

// showBlocks edits a message's content for the client. Of a round that goes on,
// it keeps only the thinking with which the client's next request must begin.
func (x *exchange) showBlocks(m object, refusals []*refusal) {
	shown, unbound, changed := x.carried, x.began > 0, x.began > 0
	for i, v := range m.list("content") {
		b, raw := m.doc.object(v), v.Raw
		switch thinking := isThinking(b.str("type")); {
		case x.ending == goesOn && !thinking, thinking && unbound:
			raw, unbound = "", true
		case refusals[i] != nil:
			// The provider refuses a history in which text follows a call.
			at := len(shown)
			for at > 0 && gjson.Get(shown[at-1], "type").Str == "tool_use" {
				at--
			}
			shown = slices.Insert(shown, at, textBlock(x.reply.Whole(x.part(int64(i)), x.words(refusals[i]))))
			raw, unbound = "", true
		case b.str("type") == "text":
			if text := x.reply.Whole(x.part(int64(i)), b.str("text")); text != b.str("text") {
				raw = with(raw, "text", quote(text))
			}
		case thinking:
			if text := x.reply.Reasoning().Whole(x.part(int64(i)), b.str("thinking")); text != b.str("thinking") {
				raw = with(with(raw, "thinking", quote(text)), "signature", quote(x.seal(x.part(int64(i)), b.str("signature"))))
			}
		}
		if changed = changed || raw != v.Raw; raw != "" {
			shown = append(shown, raw)
		}
	}
	if x.carried = shown; changed && m.get("content").Exists() {
		m.doc.replace(m.get("content"), array(shown))
	}
}

// concludeMessage concludes the round in which the model wrote content.
func (x *exchange) concludeMessage(id, stop, content string) error {
	var results []string
	for _, no := range x.refusals {
		results = append(results, fmt.Sprintf(`{"type":"tool_result","tool_use_id":%s,"is_error":true,"content":%s}`, quote(no.id), quote(no.forModel)))
	}
	x.keep(id, results)
	x.last = x.last || stop != "tool_use"
	return x.conclude(func() string {
		answer := `{"role":"user","content":` + array(results) + `}`
		if x.request.stored {
			return with(with(x.body, "messages", "["+answer+"]"), "thread", `{"type":"continue","previous_message_id":`+quote(id)+`}`)
		}
		return with(with(x.body, "messages.-1", `{"role":"assistant","content":`+content+`}`), "messages.-1", answer)
	})
}

// markRefusal gives a message, or the object at a path in an event, the stop reason of a refusal if it is one.
func (x *exchange) markRefusal(data, path string) string {
	if x.ending == refused {
		for key, value := range gjson.Parse("{" + refusalStop(x.refusalText()) + "}").ForEach {
			data = with(data, path+key.Str, value.Raw)
		}
	}
	return data
}
