package mcpguard

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// taskID reads the tasks extension's shape, and that of protocol 2025-11-25.
func taskID(message []byte) string {
	return strings.Clone(cmp.Or(gjson.GetBytes(message, "taskId").Str, gjson.GetBytes(message, "task.taskId").Str))
}

// beginsTask reports whether a tool answered with a task, and ties that to the call.
func (s *Session) beginsTask(result json.RawMessage, call turn.Piece) bool {
	id := taskID(result)
	if id == "" || gjson.GetBytes(result, "content").Exists() {
		return false
	}
	s.tasks.Add([2]string{s.id, id}, call)
	return true
}

// callOf returns the call behind a task. One from an earlier run is outside text.
func (s *Session) callOf(message []byte) turn.Piece {
	if call, ok := s.tasks.Get([2]string{s.id, taskID(message)}); ok {
		return call
	}
	return outside("tasks/get")
}

// TaskState screens what a server says of a task, and the result in it as its tool's own.
func (s *Session) TaskState(ctx context.Context, state json.RawMessage) (json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(state, &fields) != nil || fields == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the server's account of a task is not a JSON object"}
	}
	call := s.callOf(encode(fields))
	if result, ok := fields["result"]; ok {
		var err error
		if fields["result"], err = s.screenResult(ctx, "tools/call", gjson.Result{}, result, call); err != nil {
			return nil, err
		}
	}
	// A poll that says nothing but these is no decision.
	rest := maps.Clone(fields)
	delete(rest, "result")
	for _, key := range []string{"taskId", "status", "createdAt", "lastUpdatedAt"} {
		if v := gjson.ParseBytes(rest[key]); v.Type == gjson.String && token.MatchString(v.Str) {
			delete(rest, key)
		}
	}
	if _, err := s.screenResult(ctx, "tasks/get", gjson.Result{}, encode(rest), call); err != nil {
		return nil, err
	}
	return encode(fields), nil
}

// taskResult is how protocol 2025-11-25 fetches a task's outcome.
func (s *Session) taskResult(ctx context.Context, params json.RawMessage, link Link) (json.RawMessage, error) {
	call := s.callOf(params)
	result, err := link.Send(ctx, "tasks/result", params)
	if err != nil {
		return nil, s.screenFailure(ctx, call, err)
	}
	if result, err = s.screenResult(ctx, "tools/call", gjson.Result{}, result, call); err != nil {
		return nil, err
	}
	return sjson.SetBytes(result, `_meta.io\.modelcontextprotocol/related-task.taskId`, taskID(params))
}
