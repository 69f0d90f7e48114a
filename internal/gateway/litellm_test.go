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

func TestLiteLLMIsToldWhyInABlock(t *testing.T) {
	r := newRig(t, rules, withLedger(t))
	if err := r.fw.Ledger().Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for body, cause := range map[string]string{
		`"structured_messages":` + afterAPage:                       "the ledger could not",
		`"structured_messages":[{"role":"user","Content":"Hello"}]`: "letter case",
	} {
		status, got := r.post(t, liteLLMPath, `{"input_type":"request",`+body+"}")
		if status != 200 || gjson.Get(got, "action").Str != "BLOCKED" || !strings.Contains(gjson.Get(got, "blocked_reason").Str, cause) {
			t.Errorf("%s: got %d, %s", body, status, got)
		}
	}
}

func TestRulesHoldForToolsThatLiteLLMReshapes(t *testing.T) {
	r := newRig(t, `actions: {mcp__shop__wipe: {always: deny}, apply_patch: {always: deny}, exec_command: {always: deny}, sql: {args: {input: {allow: ["SELECT 1"]}}}}`)
	function := func(name string) string { return `{"type":"function","function":{"name":"` + name + `"}}` }
	freeForm := func(name, description string) string {
		return with(with(function(name), "function.description", quote(description)),
			"function.parameters.properties.content.description", quote("The "+name+" content following the specified format"))
	}
	for i, c := range []struct{ tools, name, args, reason string }{
		{`{"type":"custom","custom":{"name":"sql"}}`, "", "", "does not show calls of sql"},
		{`{"type":"apply_patch"}`, "", "", "does not show calls of apply_patch"},
		{`{"type":"custom","custom":{"name":"draw"}},` + function("mcp__shop__price"), "price", "{}", ""},
		{function("mcp__shop__wipe"), "wipe", "{}", "call to mcp__shop__wipe"},
		{function("mcp__shop__wipe") + "," + function("mcp__lab__wipe"), "wipe", "{}", "does not say which"},
		{freeForm("sql", ""), "sql", "SELECT 1", ""},
		{freeForm("sql", ""), "sql", "DROP TABLE t", "call to sql"},
		{freeForm("exec", "Call `exec_command` in it."), "exec", "run()", "cannot be checked inside exec"},
	} {
		id := fmt.Sprintf(`{"litellm_call_id":"%d",`, i)
		_, got := r.post(t, liteLLMPath, id+`"input_type":"request","texts":["Hello"],"tools":[`+c.tools+`]}`)
		if c.name != "" {
			_, got = r.post(t, liteLLMPath, id+fmt.Sprintf(`"input_type":"response","tool_calls":[{"id":"1","function":{"name":%q,"arguments":%q}}]}`, c.name, c.args))
		}
		if reason := gjson.Get(got, "blocked_reason").Str; (gjson.Get(got, "action").Str == "NONE") != (c.reason == "") || !strings.Contains(reason, c.reason) {
			t.Errorf("%+v: got %s", c, got)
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
