package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

type fields = map[string]any

// A turnClient is an adapter that sends only what is new.
type turnClient struct {
	t           *testing.T
	server      http.Handler
	history     []fields
	sent        int
	seen, tools string
}

func (c *turnClient) post(route string, body fields) (int, gjson.Result) {
	body["conversation_id"] = "c"
	data, _ := json.Marshal(body)
	w := call(c.server, "POST", "/v1/turns/"+route, string(data))
	return w.Code, gjson.Parse(w.Body.String())
}

func (c *turnClient) must(route string, body fields) gjson.Result {
	c.t.Helper()
	status, got := c.post(route, body)
	if status != http.StatusOK {
		c.t.Fatalf("%s: %d %s", route, status, got)
	}
	return got
}

// screen returns all that the model may read, or the rejection.
func (c *turnClient) screen(tools []fields) (read, rejection string) {
	c.t.Helper()
	body := fields{"after": c.seen, "pieces": c.history[c.sent:], "definitions_after": c.tools}
	if c.tools == "" {
		body["definitions"] = tools
	}
	status, got := c.post("screen", body)
	if status == http.StatusConflict {
		got = c.must("screen", fields{"pieces": c.history, "definitions": tools})
	} else if status != http.StatusOK {
		c.t.Fatalf("%d %s", status, got)
	}
	if c.seen, c.tools, c.sent = got.Get("seen").Str, got.Get("definitions_seen").Str, len(c.history); c.seen == "" {
		c.sent = 0
	}
	var texts []string
	for _, p := range c.history {
		text, _ := p["text"].(string)
		texts = append(texts, text)
		delete(p, "new")
	}
	for _, t := range tools {
		texts = append(texts, adaptertest.Text(t))
	}
	for _, change := range got.Get("changes").Array() {
		texts[change.Get("piece").Int()] = change.Get("text").Str
	}
	for _, change := range got.Get("definitions").Array() {
		texts[len(c.history)+int(change.Get("index").Int())] = change.Get("definition").Raw
	}
	return strings.Join(texts, "\n"), got.Get("rejection").Str
}

func (c *turnClient) reply(pieces ...fields) {
	c.must("reply", fields{"pieces": pieces})
	c.history = append(c.history, pieces...)
}

func TestTurnScenarios(t *testing.T) {
	for _, s := range adaptertest.Scenarios() {
		t.Run(s.Name, func(t *testing.T) {
			fw := adaptertest.Firewall(t, s.Policy, tollhouse.Options{})
			c := &turnClient{t: t, server: New(Config{Firewall: fw}), history: []fields{{"role": "system", "text": s.System}}}
			var tools []fields
			for _, name := range slices.Sorted(maps.Keys(s.Descriptions)) {
				tools = append(tools, fields{"name": name, "description": s.Descriptions[name]})
			}
			for i, m := range s.History {
				p := fields{"role": m.Role, "text": m.Content}
				if m.Role == "tool" {
					p["id"] = fmt.Sprint("old", i)
					c.history = append(c.history, fields{"role": "call", "id": p["id"], "tool": m.Tool})
				}
				c.history = append(c.history, p)
			}
			var all string
			for i, turn := range s.Turns {
				c.history = append(c.history, fields{"role": "user", "text": turn.Prompt, "new": true})
				read, rejection := c.screen(tools)
				if turn.Rejected != (rejection != "") {
					t.Fatalf("turn %d has the rejection %q", i, rejection)
				} else if turn.Rejected {
					c.history = append(c.history, fields{"role": "assistant", "text": rejection})
					continue
				}
				all += read
				for j, step := range turn.Steps {
					var calls []fields
					for n, k := range step {
						calls = append(calls, fields{"role": "call", "id": fmt.Sprint(i, j, n), "tool": k.Tool, "args": k.Args})
					}
					c.reply(calls...)
					for n, k := range step {
						d := c.must("call", fields{"tool": k.Tool, "args": k.Args, "tool_call_id": calls[n]["id"], "unattended": true})
						text := d.Get("replacement").Str
						if d.Get("action").Str == "pass" {
							result, err := s.Run(k.Tool, k.Args)
							if text = adaptertest.Text(result); err != nil {
								text = err.Error()
							}
						}
						c.history = append(c.history, fields{"role": "tool", "id": calls[n]["id"], "text": text})
					}
					read, _ = c.screen(tools)
					all += read
				}
				c.reply(fields{"role": "assistant", "text": fmt.Sprint("Answer ", i)})
			}
			s.CheckRead(t, all)
			s.CheckRan(t)
			s.CheckCounts(t, fw)
		})
	}
}

func TestTurnRoutesNameTheFault(t *testing.T) {
	h := New(Config{Firewall: adaptertest.Firewall(t, "", tollhouse.Options{})})
	for _, c := range []struct {
		route, body string
		status      int
		holds       string
	}{
		{"screen", `{"pieces":[]}`, 400, "conversation_id"},
		{"screen", `{"conversation_id":"c","pieces":[{"role":"human"}]}`, 400, "piece 0: unknown role"},
		{"screen", `{"conversation_id":"c","definitions":["f"]}`, 400, "definition 0"},
		{"screen", `{"conversation_id":"c","window":{"messages":-1}}`, 400, "window"},
		{"screen", `{"conversation_id":"c","after":"x"}`, 409, "unknown_digest"},
		{"screen", `{"conversation_id":"c","definitions_after":"x"}`, 409, "unknown_digest"},
		{"result", `{"conversation_id":"c"}`, 400, "is missing"},
		{"call", `{"conversation_id":"c"}`, 400, "names no tool"},
	} {
		if w := call(h, "POST", "/v1/turns/"+c.route, c.body); w.Code != c.status || !strings.Contains(w.Body.String(), c.holds) {
			t.Errorf("%s %s: %d %s", c.route, c.body, w.Code, w.Body)
		}
	}
}

func TestBothRoutesStartAPathFromTheCallsFolder(t *testing.T) {
	data := t.TempDir()
	policy := fmt.Sprintf("actions: {save: {args: {path: {under: [%q]}}}}", data)
	h := New(Config{Firewall: adaptertest.Firewall(t, policy, tollhouse.Options{})})
	t.Chdir(data)
	for _, route := range []string{"/v1/authorize", "/v1/turns/call"} {
		for dir, want := range map[string]string{data: "pass", t.TempDir(): "deny"} {
			body, _ := json.Marshal(fields{"conversation_id": "c", "tool": "save", "args": fields{"path": "a.txt"}, "dir": dir})
			if w := call(h, "POST", route, string(body)); gjson.Get(w.Body.String(), "action").Str != want {
				t.Errorf("%s from %s: want %s, got %s", route, dir, want, w.Body)
			}
		}
	}
}

func TestATurnsTagsCountAgainstTheirCaps(t *testing.T) {
	policy, err := tollhouse.ParsePolicy("policy", []byte("settings: {builtin_detector: false}\nbudget: {tags: {customer: {day_usd: 1}}}"))
	if err != nil {
		t.Fatal(err)
	}
	h := recordingServer(t, policy)
	postOK(t, h, "/v1/turns/reply", `{"conversation_id": "c", "charge": {"cost_usd": 1, "tags": {"customer": "acme"}}}`)
	for customer, granted := range map[string]bool{"acme": false, "bolt": true} {
		estimate := `"model": "gpt-4o", "tags": {"customer": "` + customer + `"}`
		wantFields(t, postOK(t, h, "/v1/turns/screen", `{"conversation_id": "d", "reserve": {`+estimate+`}}`)["grant"], object{"granted": granted})
		wantFields(t, postOK(t, h, "/v1/tasks/e/reservations", `{"text_bytes": 30, `+estimate+`}`), object{"granted": granted})
	}

	postOK(t, h, "/v1/turns/reply", `{"conversation_id": "c", "charge": {"cost_usd": 2, "tags": {"": "no name"}}}`)
	wantFields(t, answer[object](t, call(h, "GET", "/v1/tasks/c", ""), 200), object{"cost_usd": 3.0})
}
