package mcpguard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

const (
	// askKey names our input request, and starts the request state that goes with it.
	askKey = "tollhouse-approval"
)

func (s *Session) callTool(ctx context.Context, params json.RawMessage, link Link) (json.RawMessage, error) {
	// The server gets these fields written anew, so it reads the call that was authorized.
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(params, &fields) // A failure leaves no name.
	name := gjson.ParseBytes(fields["name"]).Str
	if name == "" {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "tools/call names no tool: give the tool's name in params.name"}
	}
	request := gjson.ParseBytes(params)
	definition := s.lookUp(ctx, name, request, link)
	if definition.hidden {
		return refusal(request, notice.HiddenTool)
	}

	args := cmp.Or(string(fields["arguments"]), "{}")
	c, call := s.turn(ctx), turn.Call{Tool: name, Args: args}
	state := request.Get("requestState").Str
	// The next round of a call was authorized with the first.
	if _, resumed := c.Resumes(ctx, call, state); !resumed {
		if answer, err := s.authorize(ctx, c, call, request, link); answer != nil || err != nil {
			return answer, err
		}
	}
	if strings.HasPrefix(state, askKey) {
		delete(fields, "requestState")
		delete(fields, "inputResponses")
	}

	in := turn.Piece{Role: turn.Tool, Tool: name, Args: args, Description: definition.description}
	result, failure := link.Send(ctx, "tools/call", encode(fields))
	// The headers follow a definition that has changed since, and the tool has not run.
	if wire, ok := errors.AsType[*jsonrpc.Error](failure); ok && wire.Code == mcp.CodeHeaderMismatch {
		s.toolsChanged()
		if now := s.lookUp(ctx, name, request, link); now.hidden {
			return refusal(request, notice.HiddenTool)
		} else if now.digest != definition.digest {
			result, failure = link.Send(ctx, "tools/call", encode(fields))
		}
	}
	if failure != nil {
		return nil, s.screenFailure(ctx, in, failure)
	}
	if s.beginsTask(result, in) {
		return s.TaskState(ctx, result)
	}
	result, err := s.screenResult(ctx, "tools/call", request, result, in)
	if shown := gjson.ParseBytes(result); asksForInput(request, shown) {
		c.Pause(ctx, call, shown.Get("requestState").Str, "")
	}
	return result, err
}

// screenFailure returns a tool's protocol error, or one with its code and the replacement.
func (s *Session) screenFailure(ctx context.Context, in turn.Piece, failure error) error {
	var code int64
	in.Text, code = readError(failure)
	change, err := s.screen(ctx, in)
	if change == nil {
		return cmp.Or(err, failure)
	}
	return &jsonrpc.Error{Code: code, Message: change.Text}
}

// authorize returns the result that answers a call in the tool's place, or nil
// if the tool may run.
func (s *Session) authorize(ctx context.Context, c *turn.Conversation, call turn.Call, request gjson.Result, link Link) (json.RawMessage, error) {
	inRounds := link.Rounds && CanElicit(meta(request, mcp.MetaKeyClientCapabilities).Raw)
	call.Unattended = !inRounds && link.Approve == nil || s.fw.Policy().Review.InInbox()
	if token, done := meta(request, "progressToken"), 0.0; token.Exists() && link.Progress != nil {
		c.KeepAlive = func() {
			done += 1e-6 // Progress must grow, and the tool's own is yet to come.
			link.Progress(ctx, &mcp.ProgressNotificationParams{ProgressToken: json.RawMessage(token.Raw), Progress: done, Message: "Tollhouse: waiting for a reviewer"})
		}
	}
	d, err := c.Authorize(ctx, call)
	if err == nil && d.Action == tollhouse.ActionAsk {
		shown := tollhouse.Call{Conversation: c.ID, Tool: call.Tool, Args: call.Args}
		// The state binds the answer to these arguments without giving the approval away.
		ours := fmt.Sprintf("%s:%x", askKey, turn.DigestOf(d.Approval))
		switch state := request.Get("requestState").Str; {
		case !inRounds:
			d, err = c.Settle(ctx, call, d, link.Approve(ctx, shown, d))
		case strings.HasPrefix(state, askKey):
			accepted := request.Get("inputResponses."+askKey+".action").Str == "accept"
			d, err = c.Settle(ctx, call, d, accepted && state == ours)
		default:
			return encode(object{"resultType": "input_required", "requestState": ours, "inputRequests": object{
				askKey: object{"method": "elicitation/create", "params": Elicitation(shown, d)},
			}}), nil
		}
	}
	if err != nil || d.Action == tollhouse.ActionPass {
		return nil, err
	}
	s.log.Warn("a call was refused", "tool", call.Tool, "rule", d.Rule)
	return refusal(request, d.Replacement)
}

func meta(request gjson.Result, key string) gjson.Result {
	return request.Get("_meta." + gjson.Escape(key))
}

// refusal answers a call that does not run.
func refusal(request gjson.Result, text string) (json.RawMessage, error) {
	// A client that asked for a task can read only a task or an error.
	if request.Get("task").IsObject() {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: text}
	}
	out := object{"content": []object{{"type": "text", "text": text}}, "isError": true}
	if meta(request, mcp.MetaKeyProtocolVersion).Exists() {
		out["resultType"] = "complete"
	}
	return encode(out), nil
}

// CanElicit reports whether a client with these capabilities can show a form.
func CanElicit(capabilities string) bool {
	e := gjson.Get(capabilities, "elicitation")
	return e.IsObject() && (e.Get("form").Exists() || !e.Get("url").Exists())
}

// Elicitation returns the form that asks for approval. Accepting it approves.
func Elicitation(call tollhouse.Call, d tollhouse.Decision) *mcp.ElicitParams {
	question := turn.Question(turn.Call{Tool: call.Tool, Args: fmt.Sprintf("%s", call.Args)}, d)
	return &mcp.ElicitParams{Mode: "form", Message: question, RequestedSchema: object{"type": "object", "properties": object{}}}
}
