package hook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
)

// FuzzEvent holds that any event can be read as a call, a result and a line of
// a transcript, and that no text of a withheld result is left.
func FuzzEvent(f *testing.F) {
	f.Add(`{"tool_name": "Read", "tool_input": {"file_path": "a"}, "tool_response": {"file": {"content": "b", "base64": "Yw=="}, "a key of words": ["d"]}}`)
	f.Add(`{"toolName": "apply_patch", "toolArgs": "*** Add File: a", "toolResult": {"textResultForLlm": "b"}, "parentAgentId": "p"}`)
	f.Add(`{"type": "assistant", "message": {"id": "m", "usage": {"input_tokens": 1}}, "tokens": {"input": 2}, "tool_response": {"llmContent": "a"}}`)
	f.Fuzz(func(t *testing.T, data string) {
		if !json.Valid([]byte(data)) {
			return
		}
		for _, a := range Agents {
			e := a.read(a.event(returned), gjson.Parse(data))
			if _, args := a.call(e, &tollhouse.Policy{}); args != "" && !gjson.Valid(args) {
				t.Fatalf("%s: the arguments are %q", a.Name, args)
			}
			if c, ok := a.usage(e, gjson.Parse(data)); ok && !json.Valid(c.Usage) {
				t.Fatalf("%s: the usage is %q", a.Name, c.Usage)
			}
			r := newResult(e)
			r.apply(turn.Change{Text: "withheld"})
			left, err := json.Marshal(r.value)
			again := newResult(&event{result: gjson.ParseBytes(left), args: e.args})
			if err != nil || r.text() != "withheld" || len(again.files) > 0 || strings.TrimSpace(strings.ReplaceAll(again.text(), "withheld", "")) != "" {
				t.Fatalf("%s: %s is left (%v)", a.Name, left, err)
			}
		}
	})
}

// FuzzSettings holds that a file which takes our hooks runs them, and keeps its other settings.
func FuzzSettings(f *testing.F) {
	for _, seed := range []string{theirs, "{}", `{"hooks": null}`, `{"\u0068ooks": {/* a */}}`, `{"hooks": {"Stop": []}, "hooks": {}}`, "// Mine.\r\n{\"a\": [1,], /* b */}"} {
		f.Add(seed)
	}
	file, c := filepath.Join(f.TempDir(), "settings.json"), Command{Program: "/opt/bin/tollhouse"}
	f.Fuzz(func(t *testing.T, before string) {
		read := func() (hooks, others string) {
			data, _ := os.ReadFile(file)
			var all map[string]json.RawMessage
			if err := json.Unmarshal(pretty.Spec(data), &all); err != nil {
				t.Fatalf("%q became %q: %v", before, data, err)
			}
			hooks = string(all["hooks"])
			delete(all, "hooks")
			data, _ = json.Marshal(all)
			return hooks, string(data)
		}
		if err := os.WriteFile(file, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := claudeCode.Attach(file, c); err != nil {
			return
		}
		hooks, others := read()
		var events map[string]any
		_ = json.Unmarshal([]byte(hooks), &events)
		if calls, _ := json.Marshal(events["PreToolUse"]); !strings.Contains(string(calls), c.Program) {
			t.Fatalf("%q has the hooks %s", before, hooks)
		}
		if _, err := claudeCode.Detach(file, c); err != nil {
			t.Fatal(err)
		}
		if _, after := read(); after != others {
			t.Fatalf("%s became %s", others, after)
		}
	})
}
