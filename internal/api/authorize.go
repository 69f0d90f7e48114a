package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/tollhouse/tollhouse"
)

// callFields are what both routes that authorize take.
type callFields struct {
	Tool       string          `json:"tool"`
	Args       json.RawMessage `json:"args"`
	Dir        string          `json:"dir"`
	ToolCallID Verbatim        `json:"tool_call_id"`
	RequestID  Verbatim        `json:"request_id"`
	Approval   string          `json:"approval"`
	Unattended bool            `json:"unattended"`
	Rejected   bool            `json:"rejected"`
	Approver   string          `json:"approver"`
}

type authorizeRequest struct {
	callFields
	Conversation Verbatim `json:"conversation_id"`
	Thread       Verbatim `json:"thread_id"`
	Visit        Verbatim `json:"key"`
	Wait         float64  `json:"wait"`
}

// readArgs takes an object, or the string in which a model's arguments often come.
func readArgs(raw json.RawMessage) (args string, refused *refusal) {
	if args = string(raw); args == "null" {
		return "", nil
	} else if args != "" && args[0] == '"' {
		refused = decode(raw, "args", &args)
	}
	return args, refused
}

func authorizeCall(w http.ResponseWriter, r *http.Request) {
	var req authorizeRequest
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	call, refused := req.call()
	if refused != nil {
		refused.write(w)
		return
	}
	d, err := fw.Authorize(r.Context(), call)
	writeResult(w, r, d, err)
}

func (req *authorizeRequest) call() (call tollhouse.Call, refused *refusal) {
	if req.Conversation == "" {
		return call, invalid(`"conversation_id" is missing: send the id under which this conversation's inputs were screened`)
	}
	if req.Tool == "" {
		return call, invalid(`"tool" is missing: send the tool's name, as in {"conversation_id": "c1", "tool": "refund", "args": {"amount": 20}}`)
	}
	args, refused := readArgs(req.Args)
	return tollhouse.Call{
		Conversation: string(req.Conversation), Tool: req.Tool, Args: args, Dir: req.Dir,
		Thread: string(req.Thread), Visit: string(req.Visit), ToolCallID: string(req.ToolCallID),
		RequestID: string(req.RequestID), Approval: req.Approval, Unattended: req.Unattended,
		Rejected: req.Rejected, Approver: req.Approver, Wait: time.Duration(min(max(req.Wait, 0), 3600) * float64(time.Second)),
	}, refused
}

func noteHistory(note func(*tollhouse.Conversation, context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if fw, ok := Firewall(w, r); ok {
			writeResult(w, r, struct{}{}, note(fw.Conversation(r.PathValue("id")), r.Context()))
		}
	}
}
