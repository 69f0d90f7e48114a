package gateway

import (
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
		{`"texts":["Hi"]`, "", "error.message", "input_type"},
	} {
		_, got := r.post(t, "/beta/litellm_basic_guardrail_api", "{"+strings.ReplaceAll(c.body, `"@"`, quote(attack))+"}")
		if gjson.Get(got, "action").Str != c.action || !strings.Contains(gjson.Get(got, c.path).Raw, c.holds) {
			t.Errorf("%s\ngot %s", c.body, got)
		}
	}
}
