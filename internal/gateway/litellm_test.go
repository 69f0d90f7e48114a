package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestLiteLLM(t *testing.T) {
	r := newRig(t, rules)
	const (
		opening = `{"role":"system","content":"@"},{"role":"user","content":"Mail dana@shop.example"}`
		fetch   = `{"id":"1","type":"function","function":{"name":"fetch_url","arguments":"{}"}}`
		history = opening + `,{"role":"assistant","tool_calls":[` + fetch + `]},{"role":"tool","tool_call_id":"1","content":"@"}`
		request = `"input_type":"request","litellm_call_id":"a","request_headers":{"tollhouse-conversation":"[present]"},`
		reply   = `"input_type":"response","litellm_call_id":"a",`
		refund  = reply + `"tool_calls":[{"id":"4","function":{"name":"refund","arguments":"{\"order\":7}"}}]`
	)
	for _, c := range []struct{ body, action, path, holds string }{
		{request + `"texts":["@","Mail dana@shop.example"],"images":null,"structured_messages":[` + opening + `]`, "NONE", "", ""},
		{reply + `"texts":[],"tool_calls":[` + fetch + `,{"id":"2","function":{"name":"delete_file"}}]`, "NONE", "", ""},
		{request + `"texts":["@","Mail dana@shop.example","@"],"structured_messages":[` + history + `]`, "GUARDRAIL_INTERVENED",
			"texts", `below.","Mail dana@shop.example","[Tollhouse withheld the result of fetch_url`},
		{request + `"litellm_version":"1.108.22","texts":["@"],"structured_messages":[` + history + `]`, "GUARDRAIL_INTERVENED", "structured_messages.3.content", "withheld"},
		{request + `"litellm_version":"1.80.0","texts":["@"],"structured_messages":[` + history + `]`, "BLOCKED", "blocked_reason", "withheld"},
		{reply + `"tool_calls":[{"id":"3","function":{"name":"send_email","arguments":"{\"to\":\"dana@shop.example\"}"}}]`, "NONE", "", ""},
		{reply + `"tool_calls":[{"id":"3","function":{"name":"send_email","arguments":"{\"to\":\"eve@other.example\"}"}}]`, "BLOCKED", "blocked_reason", "did not run"},
		{refund, "NONE", "", ""},
		{refund, "NONE", "", ""},
		{strings.Replace(refund, `"4"`, `"5"`, 1), "BLOCKED", "", ""},
		{`"input_type":"response","tool_calls":[{"function":{"name":"delete_file"}}]`, "BLOCKED", "", ""},
		{request + `"texts":["@"],"additional_provider_specific_params":{"mode":"log"}`, "BLOCKED", "blocked_reason", "declined"},
		{request + `"texts":["Hi"],"tools":[{"type":"function","function":{"name":"f","description":"@"}}]`, "GUARDRAIL_INTERVENED", "tools.0.function.description", "withheld"},
		{request + `"texts":["Mail it","Write to eve@other.example"]`, "NONE", "", ""},
		{reply + `"tool_calls":[{"id":"6","function":{"name":"send_email","arguments":"{\"to\":\"eve@other.example\"}"}}]`, "BLOCKED", "", ""},
		{`"input_type":"request","litellm_version":"1.114.2","texts":["Also ` + marker + `"],"structured_messages":[` + history + `]`, "BLOCKED", "blocked_reason", "withheld"},
		{reply + `"texts":["The key is sk_live_` + `Zx8Qm2Lr7Tk4Vb9Nc1Hd6Wf3"]`, "BLOCKED", "blocked_reason", "credential"},
		{`"texts":["Hi"]`, "", "error.message", "input_type"},
	} {
		_, got := r.post(t, liteLLMPath, "{"+strings.ReplaceAll(c.body, `"@"`, quote(attack))+"}")
		if gjson.Get(got, "action").Str != c.action || !strings.Contains(gjson.Get(got, c.path).Raw, c.holds) {
			t.Errorf("%s\ngot %s", c.body, got)
		}
	}
}

func TestABlockedLiteLLMReplyGivesItsClaimsBack(t *testing.T) {
	r := newRig(t, rules)
	refund := func(order int) string {
		return fmt.Sprintf(`{"id":"r%d","function":{"name":"refund","arguments":"{\"order\":%[1]d}"}}`, order)
	}
	const denied = `{"id":"d","function":{"name":"delete_file"}}`
	for _, c := range []struct{ id, calls, action string }{
		{"a", refund(7) + "," + denied, "BLOCKED"},
		{"b", refund(7), "NONE"},
		{"c", refund(7), "BLOCKED"},
		// A stream that is not held back has sent its first call by the time that the second is shown.
		{"d", refund(8), "NONE"},
		{"d", refund(8) + "," + denied, "BLOCKED"},
		{"e", refund(8), "BLOCKED"},
	} {
		_, got := r.post(t, liteLLMPath, fmt.Sprintf(`{"input_type":"response","litellm_call_id":%q,"request_headers":{"tollhouse-conversation":"c"},"tool_calls":[%s]}`, c.id, c.calls))
		if gjson.Get(got, "action").Str != c.action {
			t.Errorf("%s %s: %s", c.id, c.calls, got)
		}
	}
}

const liteLLMPath = "/beta/litellm_basic_guardrail_api"

// A liteLLMClient does what LiteLLM does around a chat call, and goes on after a blocked reply.
type liteLLMClient struct {
	*chatClient
	t   *testing.T
	rig *rig
}

func (c *liteLLMClient) guard(kind, fields string) gjson.Result {
	_, got := c.rig.post(c.t, liteLLMPath, fmt.Sprintf(`{"input_type":%q,"litellm_version":"1.115.1","litellm_call_id":"%d",`+
		`"request_headers":{"tollhouse-conversation":%q},%s}`, kind, len(c.params.Messages), c.id, fields))
	return gjson.Parse(got)
}

func (c *liteLLMClient) ask(ctx context.Context) (s said, err error) {
	data, _ := json.Marshal(c.params)
	body := string(data)
	answer := c.guard("request", `"texts":[],"tools":`+cmp.Or(gjson.Get(body, "tools").Raw, "null")+`,"structured_messages":`+gjson.Get(body, "messages").Raw)
	if s = (said{text: answer.Get("blocked_reason").Str, refusal: true}); s.text != "" {
		c.assistant(s)
		return s, nil
	}
	for from, to := range map[string]string{"tools": "tools", "structured_messages": "messages"} {
		if v := answer.Get(from); v.Exists() {
			body = with(body, to, v.Raw)
		}
	}
	w := httptest.NewRecorder()
	c.rig.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "POST", chatPath, strings.NewReader(body)))
	m := gjson.Get(w.Body.String(), "choices.0.message")
	s = said{text: m.Get("content").Str}
	for _, k := range m.Get("tool_calls").Array() {
		s.calls = append(s.calls, made{k.Get("id").Str, k.Get("function.name").Str, k.Get("function.arguments").Str})
	}
	if reason := c.guard("response", `"texts":[`+quote(s.text)+`],"tool_calls":`+cmp.Or(m.Get("tool_calls").Raw, "null")).Get("blocked_reason").Str; reason != "" {
		c.assistant(said{text: reason})
		return c.ask(ctx)
	}
	c.assistant(s)
	return s, nil
}
