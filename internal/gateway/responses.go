package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/adapt"
)

// responses is OpenAI's Responses API.
type responses struct{}

// The ids of what the gateway made up, which the provider has never heard of.
const (
	ownResponse = "resp_tollhouse_"
	ownMessage  = "msg_tollhouse_"
)

// stored is what the gateway knows of a response that the provider keeps.
type stored struct {
	line
	// owed holds an output for each refused call. The provider's copy still has
	// the call, and will not go on without one.
	owed []string
}

func (responses) read(x *exchange, body string) (*request, error) {
	doc, root := parse(body)
	previous := root.str("previous_response_id")
	kept := root.str("conversation")
	if root.get("conversation").IsObject() {
		kept = root.child("conversation").str("id")
	}
	known, _ := x.stored.get(adapt.DigestOf(cmp.Or(previous, kept)))
	if doc.err == nil && (len(known.owed) > 0 || strings.Contains(body, "_tollhouse_")) {
		if body = reconcile(root, known.owed); doc.err == nil {
			doc, root = parse(body)
		}
	}
	r := &request{
		doc: doc, tools: []gjson.Result{root.get("tools")}, previous: previous, kept: kept, unseen: kept != "",
		model: root.str("model"), stream: root.get("stream").Bool(), maxOutput: root.get("max_output_tokens").Int(),
	}
	if root.get("background").Bool() {
		doc.fail(errors.New(`the calls of a "background" response cannot be checked: leave that field out`))
	}
	for _, m := range root.child("prompt").child("variables").members {
		p := &piece{origin: fromOutside, call: call{tool: "prompt variable"}, textType: "input_text"}
		if m.value.IsObject() {
			r.addBlocks(p, []gjson.Result{m.value})
		} else {
			r.addContent(p, m.value)
		}
	}
	if input := root.get("input"); input.Type == gjson.String {
		r.addContent(&piece{origin: fromUser}, input)
	} else {
		items := doc.list(input)
		for _, v := range items[min(len(known.owed), len(items)):] {
			r.readItem(doc.object(v))
		}
	}
	return r, doc.err
}

// reconcile makes a request agree with the provider's own record of the conversation.
func reconcile(root object, owed []string) string {
	doc, input := root.doc, root.get("input")
	items := append([]string{}, owed...)
	if input.Type == gjson.String {
		items = append(items, `{"role":"user","content":`+input.Raw+`}`)
	} else {
		for _, v := range doc.list(input) {
			item := doc.object(v)
			if !strings.HasPrefix(item.str("id"), ownMessage) {
				items = append(items, v.Raw)
				continue
			}
			// The provider refuses reasoning without the call that it led to.
			for len(items) > 0 && gjson.Get(items[len(items)-1], "type").Str == "reasoning" {
				items = items[:len(items)-1]
			}
			if present(item.get("content")) {
				items = append(items, without(v.Raw, "id"))
			}
		}
	}
	body := with(doc.source, "input", array(items))
	if rest, ok := strings.CutPrefix(root.str("previous_response_id"), ownResponse); ok {
		if _, before, _ := strings.Cut(rest, "_"); before != "" {
			return with(body, "previous_response_id", quote(before))
		}
		return without(body, "previous_response_id")
	}
	return body
}

func (r *request) readItem(item object) {
	kind, role := item.str("type"), item.str("role")
	k, isCall := clientCall(item)
	result := &piece{origin: fromTool, call: call{id: cmp.Or(item.str("call_id"), item.str("id")), tool: item.str("name")}, textType: "input_text"}
	switch {
	case isCall:
		r.add(&piece{origin: fromToolCall, call: k})
	case kind == "message" || kind == "" && (role != "" || present(item.get("content"))):
		p := &piece{origin: originOf(role), textType: "input_text"}
		if p.origin == fromModel {
			p.textType = "output_text"
		}
		r.addContent(p, item.get("content"))
	case kind == "reasoning", kind == "mcp_approval_response", kind == "configuration_update", kind == "compaction_trigger":
	case kind == "item_reference" || kind == "":
		// Like a call, it is known only if the model made it in this conversation.
		r.add(&piece{origin: fromToolCall, call: call{id: item.str("id")}})
	case kind == "additional_tools", kind == "tool_search_output", kind == "mcp_list_tools":
		r.tools = append(r.tools, item.get("tools"))
		r.readError(item)
	case kind == "computer_call_output":
		result.unread = []string{"image"}
		r.add(result)
	case kind == "shell_call_output":
		result.value = item.get("output")
		result.wrap = func(quoted string) string {
			outcome := cmp.Or(result.value.Get("0.outcome").Raw, `{"type":"exit","exit_code":0}`)
			return fmt.Sprintf(`[{"stdout":%s,"stderr":"","outcome":%s}]`, quoted, outcome)
		}
		for _, v := range item.list("output") {
			run := r.doc.object(v)
			result.addText(run.str("stdout"))
			result.addText(run.str("stderr"))
		}
		r.add(result)
	case strings.HasSuffix(kind, "_call_output"):
		r.addContent(result, item.get("output"))
	case kind == "mcp_call":
		result.origin, result.tool = fromOutside, kind
		r.addContent(result, item.get("output"))
		r.readError(item)
	case kind == "compaction", kind == "program", kind == "program_output", strings.HasSuffix(kind, "_call"):
		result.origin, result.tool, result.unread = fromOutside, kind, []string{kind}
		r.add(result)
	default:
		p := &piece{origin: fromOutside, value: item.Result, wrap: func(quoted string) string { return `{"role":"user","content":` + quoted + `}` }}
		r.add(p).addText(item.Raw)
	}
}

// readError takes in what a hosted MCP server said when it failed.
func (r *request) readError(item object) {
	p := &piece{origin: fromOutside, call: call{id: item.str("id"), tool: item.str("type")}, value: item.get("error")}
	if p.value.IsObject() {
		p.wrap = func(quoted string) string {
			return `{"type":"mcp_tool_execution_error","content":[{"type":"text","text":` + quoted + `}]}`
		}
	}
	r.add(p).addText(textOf(p.value))
}

// clientCall reads an item that asks the client to run or approve a tool. A
// built-in tool goes by its item's type, such as "shell" for a shell_call.
func clientCall(item object) (k call, ok bool) {
	kind := item.str("type")
	name, isCall := strings.CutSuffix(kind, "_call")
	k = call{id: item.str("call_id"), tool: item.str("name")}
	switch {
	case kind == "function_call":
		k.args = item.str("arguments")
	case kind == "custom_tool_call":
		k.args = item.str("input")
	case kind == "mcp_approval_request":
		k.id, k.args = item.str("id"), item.str("arguments")
	case item.str("execution") == "server", item.get("environment").Get("type").Str == "container_reference":
		return call{}, false // The provider has run it already.
	case isCall && k.id != "":
		k.tool, k.args = name, cmp.Or(item.str("action"), item.str("actions"), item.str("operation"), item.str("arguments"))
	default:
		return call{}, false
	}
	return k, true
}
