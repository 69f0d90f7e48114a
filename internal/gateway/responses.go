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

// responses is OpenAI's Responses API.
type responses struct{}

// The ids of what the gateway made up, which the provider has never heard of.
const (
	ownResponse = "resp_tollhouse_"
	ownMessage  = "msg_tollhouse_"
)

func (responses) read(x *exchange, body string) (*request, error) {
	doc, root := parse(body)
	r := &request{coder: x.client.coder, system: root.get("instructions").Raw, settings: settings{
		model: root.str("model"), tier: root.str("service_tier"), stream: root.get("stream").Bool(), maxOutput: root.get("max_output_tokens").Int(),
		previous: root.str("previous_response_id"), kept: root.str("conversation"), stored: root.get("store").Type != gjson.False,
		strict: wantsJSON(root.child("text").child("format")) || wantsCall(root.get("tool_choice")),
	}}
	if root.get("conversation").IsObject() {
		r.kept = root.child("conversation").str("id")
	}
	if id := cmp.Or(r.previous, r.kept); id != "" {
		r.before, _ = x.link(x.ctx, storedKey(id))
	}
	if doc.err == nil && (len(r.before.Owed) > 0 || r.before.Real != "" || strings.Contains(body, "_tollhouse_")) {
		if body = reconcile(root, r.before); doc.err == nil {
			doc, root = parse(body)
		}
	}
	r.doc, r.unseen = doc, r.kept != ""
	r.addTools(root.get("tools"))
	if root.get("background").Bool() {
		doc.fail(errors.New(`the calls of a "background" response cannot be checked: leave that field out`))
	}
	for _, m := range root.child("prompt").child("variables").members {
		p := inputPart(turn.Outside, "", "prompt variable")
		if m.value.IsObject() {
			r.addBlocks(p, []gjson.Result{m.value})
		} else {
			r.addContent(p, m.value)
		}
	}
	if input := root.get("input"); input.Type == gjson.String {
		r.addContent(newPart(turn.User, "", ""), input)
	} else {
		items := doc.list(input)
		for _, v := range items[min(len(r.before.Owed), len(items)):] {
			r.begin(v)
			r.readItem(doc.object(v))
		}
	}
	return r.done()
}

func inputPart(role turn.Role, id, tool string) *part {
	p := newPart(role, id, tool)
	if p.textType = "input_text"; role == turn.Assistant {
		p.textType = "output_text"
	}
	return p
}

func asUserMessage(quoted string) string { return `{"role":"user","content":` + quoted + `}` }

// reconcile makes a request agree with the provider's own record of the conversation.
func reconcile(root object, known link) string {
	doc, input := root.doc, root.get("input")
	items := append([]string{}, known.Owed...)
	if input.Type == gjson.String {
		items = append(items, asUserMessage(input.Raw))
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
			if content := item.get("content"); present(content) && content.Get("#").Raw != "0" {
				items = append(items, without(v.Raw, "id"))
			}
		}
	}
	body := with(doc.source, "input", array(items))
	previous := root.str("previous_response_id")
	if id := realID(ownResponse, previous, known); id == "" {
		return without(body, "previous_response_id")
	} else if id != previous && previous != "" {
		return with(body, "previous_response_id", quote(id))
	}
	return body
}

// tellsTime reports whether an item is one in which the provider gives the model the time, and nothing else.
func tellsTime(item object) bool {
	kind := item.str("type")
	if kind != "current_time_reminder" && kind != "reasoning_deadline" && kind != "clock_call" && kind != "clock_call_output" {
		return false
	}
	stamp := cmp.Or(item.str("current_time"), item.str("deadline"), item.str("output"))
	_, err := time.Parse(time.RFC3339, stamp)
	return stamp == "" || err == nil
}

func (r *request) readItem(item object) {
	kind, role := item.str("type"), item.str("role")
	k, isCall := clientCall(item)
	result := inputPart(turn.Tool, cmp.Or(item.str("call_id"), item.str("id")), toolName(item.str("namespace"), item.str("name")))
	switch {
	case isCall:
		r.addCall(k)
	case kind == "message" || kind == "" && (role != "" || present(item.get("content"))):
		r.addContent(inputPart(roleOf(role), "", ""), item.get("content"))
	case kind == "reasoning", kind == "mcp_approval_response", tellsTime(item):
	case kind == "compaction_trigger":
		r.strict = true
	case kind == "configuration_update":
		if tools := item.get("tools"); tools.IsArray() {
			r.addTools(tools)
		} else {
			r.addTools(item.child("tools").get("replace"), item.child("tools").get("add"))
		}
	case kind == "item_reference" || kind == "":
		// Like a call, it is known only if the model made it in this conversation.
		r.addCall(call{id: item.str("id")})
	case kind == "additional_tools", kind == "tool_search_output", kind == "mcp_list_tools":
		r.addTools(item.get("tools"))
		r.readError(item)
	case kind == "computer_call_output":
		result.value, result.wrap = item.Result, asUserMessage
		r.add(result).addUnread("image")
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
		result.Role, result.Tool = turn.Outside, kind
		r.addContent(result, item.get("output"))
		r.readError(item)
	case kind == "compaction", kind == "program", kind == "program_output", strings.HasSuffix(kind, "_call"):
		result.Role, result.Tool, result.value, result.wrap = turn.Outside, kind, item.Result, asUserMessage
		r.add(result).addUnread(kind)
	default:
		p := r.add(newPart(turn.Outside, "", ""))
		p.value, p.wrap = item.Result, asUserMessage
		p.addText(item.Raw)
	}
}

// readError takes in what a hosted MCP server said when it failed.
func (r *request) readError(item object) {
	p := newPart(turn.Outside, item.str("id"), item.str("type"))
	if p.value = item.get("error"); p.value.IsObject() {
		p.wrap = func(quoted string) string {
			return `{"type":"mcp_tool_execution_error","content":[{"type":"text","text":` + quoted + `}]}`
		}
	}
	r.add(p).addText(textOf(p.value))
}

// toolName returns the name that a policy uses. Codex makes each MCP server a
// namespace, and its hooks, like other agents, know the tools as mcp__SERVER__TOOL.
func toolName(namespace, name string) string {
	if name == "" || !strings.HasPrefix(namespace, "mcp__") {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + strings.TrimLeft(name, "_")
}

// clientCall reads an item that asks the client to run or approve a tool. A
// built-in tool goes by its item's type, such as "shell" for a shell_call.
func clientCall(item object) (k call, ok bool) {
	kind := item.str("type")
	name, isCall := strings.CutSuffix(kind, "_call")
	k = call{id: item.str("call_id"), tool: toolName(item.str("namespace"), item.str("name"))}
	switch {
	case kind == "function_call":
		k.args = item.str("arguments")
	case kind == "custom_tool_call":
		k.args, k.freeForm = item.str("input"), true
	case kind == "mcp_approval_request":
		k.id, k.args = item.str("id"), item.str("arguments")
	case kind == "clock_call", kind == "multi_agent_call", item.str("execution") == "server", item.get("environment").Get("type").Str == "container_reference":
		return call{}, false // The provider has run it already.
	case isCall && k.id != "":
		k.tool, k.args = name, cmp.Or(item.str("action"), item.str("actions"), item.str("operation"), item.str("arguments"))
	default:
		return call{}, false
	}
	return k, true
}
