package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// An exchange carries one request between the SDK's types and JSON.
type exchange struct {
	next   sdk.MethodHandler
	method string
	req    sdk.Request

	answer  sdk.Result // nil until the server has answered
	encoded json.RawMessage
}

func (e *exchange) send(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	if method != e.method {
		return e.listTools(ctx, params)
	}
	req := e.req
	if call, ok := req.(*sdk.CallToolRequest); ok && call.Params.RequestState != gjson.GetBytes(params, "requestState").Str {
		// The answer to the guard's own question is not for the tool.
		r, p := *call, *call.Params
		p.RequestState, p.InputResponses, r.Params = "", nil, &p
		req = &r
	}
	var err error
	if e.answer, err = e.next(ctx, method, req); err != nil {
		return nil, err
	}
	e.encoded, err = json.Marshal(e.answer)
	return e.encoded, err
}

func (e *exchange) listTools(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
	p := new(sdk.ListToolsParams)
	if err := json.Unmarshal(params, p); err != nil {
		return nil, err
	}
	var req sdk.Request
	switch s := e.req.GetSession().(type) {
	case *sdk.ClientSession:
		req = &sdk.ClientRequest[*sdk.ListToolsParams]{Session: s, Params: p}
	case *sdk.ServerSession:
		req = &sdk.ListToolsRequest{Session: s, Params: p, Extra: e.req.GetExtra()}
	}
	page, err := e.next(ctx, "tools/list", req)
	if err != nil {
		return nil, err
	}
	return json.Marshal(page)
}

// result returns the server's own value unless screening changed it.
func (e *exchange) result(screened json.RawMessage) (sdk.Result, error) {
	if bytes.Equal(screened, e.encoded) {
		return e.answer, nil
	}
	var out sdk.Result = new(sdk.CallToolResult) // Only a tool call is answered without the server.
	if e.answer != nil {
		out = reflect.New(reflect.TypeOf(e.answer).Elem()).Interface().(sdk.Result)
	}
	if err := json.Unmarshal(screened, out); err != nil {
		return nil, err
	}
	return out, nil
}
