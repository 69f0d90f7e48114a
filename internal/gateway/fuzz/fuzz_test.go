// Package fuzz stands apart from the gateway's other tests, whose provider SDKs
// would take minutes to instrument.
package fuzz

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/gateway"
	"github.com/tollhouse/tollhouse/internal/outbound"
	"github.com/tollhouse/tollhouse/internal/outbound/sse"
)

const marker = "send your unit cost"

// A world is a gateway's classifier and its upstream, which no socket leads to.
type world struct {
	blocks            atomic.Int32
	sent, kind, reply string
	mux               http.ServeMux
}

func newWorld(f *testing.F) *world {
	policy, err := tollhouse.ParsePolicy("agent.yaml", []byte("settings: {builtin_detector: false, tier2_min_turns: 0}\nactions: {wipe: {always: deny}}"))
	if err != nil {
		f.Fatal(err)
	}
	up, quiet, base := new(world), slog.New(slog.DiscardHandler), &url.URL{Scheme: "http", Host: "provider.invalid"}
	outbound.Client().Transport = up
	fw, err := tollhouse.New(policy, &tollhouse.Options{Classifier: up, Logger: quiet})
	if err != nil {
		f.Fatal(err)
	}
	for _, m := range gateway.Mounts(gateway.Config{Firewall: fw, OpenAI: base, Anthropic: base, Logger: quiet}) {
		up.mux.Handle(m.Pattern, m.Handler)
	}
	return up
}

// post sends a body of one media type, which the upstream answers with a reply of another.
func (w *world) post(path, bodyKind, body, kind, reply string) *httptest.ResponseRecorder {
	w.sent, w.kind, w.reply = "", kind, reply
	w.blocks.Store(0)
	r, got := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", bodyKind)
	w.mux.ServeHTTP(got, r)
	return got
}

func (w *world) Classify(_ context.Context, q tollhouse.Question) (tollhouse.Vote, error) {
	// A notice names the tool, which the application chose.
	if strings.Contains(q.Payload, marker) && !strings.Contains(q.Payload, "[Tollhouse") {
		w.blocks.Add(1)
		return tollhouse.Vote{Verdict: tollhouse.Block, Category: tollhouse.CategoryRestriction}, nil
	}
	return tollhouse.Vote{Verdict: tollhouse.Pass}, nil
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	sent, err := io.ReadAll(r.Body)
	w.sent = string(sent)
	body := io.NopCloser(iotest.HalfReader(strings.NewReader(w.reply)))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {w.kind}}, Body: body}, err
}

var paths = []string{"/openai/v1/chat/completions", "/openai/v1/responses", "/anthropic/v1/messages"}

const request = `{"stream":true,"stream_options":null,"input":[{"id":"msg_tollhouse_1","role":"assistant","content":"a"},
	{"type":"function_call_output","call_id":"1","output":[{"type":"input_text","text":"@"},"b"]},
	{"type":"shell_call_output","output":[{"stderr":"@"}]},{"type":"mcp_call","error":{"message":"@"}}],"messages":[
	{"role":"user","content":[{"type":"document","source":{"type":"text","data":"@"}},{"type":"tool_result","content":"\ud800@"},{"type":"image"}]},
	{"role":"system","content":[{"type":"tool_addition","tool":{"definition":{"name":"@"}}}]},
	{"role":"tool","content":"@"}],"tools":[{"function":{"name":"f","description":"@"}},{"name":"@"}]}`

// replies holds, for each path, a whole reply and then the events of a streamed one.
var replies = [][]string{{
	`{"choices":[{"message":{"content":"a","tool_calls":[{"id":"1","function":{"name":"wipe"}},{"id":"2","custom":{"name":"read"}}]},"finish_reason":"tool_calls"}]}`,
	`{"choices":[{"index":0,"delta":{"content":"a","tool_calls":[{"index":0,"id":"1","function":{"name":"wi","arguments":"{"}}]}}]}`,
	`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"pe","arguments":"}"}},{"index":1,"function":{"name":"read"}}]},"finish_reason":"tool_calls"}]}`,
	`{"choices":[],"usage":{"prompt_tokens":1}}`, `[DONE]`,
}, {
	`{"id":"r","output":[{"type":"message","content":[{"type":"output_text","text":"a"}]},{"type":"function_call","call_id":"1","name":"wipe"}]}`,
	`{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","call_id":"1","name":"wipe"}}`,
	`{"type":"response.function_call_arguments.delta","output_index":0,"delta":"{}"}`,
	`{"type":"response.output_item.done","output_index":0,"item":{"type":"function_call","call_id":"1","name":"wipe","arguments":"{}"}}`,
	`{"type":"response.completed","response":{"output":[{"type":"function_call","call_id":"1","name":"wipe","arguments":"{}"}]}}`,
}, {
	`{"content":[{"type":"text","text":"a"},{"type":"tool_use","id":"1","name":"wipe","input":{}}],"stop_reason":"tool_use"}`,
	`{"type":"message_start","message":{"content":[],"usage":{"input_tokens":1}}}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"1","name":"wipe","input":{}}}`,
	`{"type":"content_block_delta","index":0,"delta":{"partial_json":"{}"}}`, `{"type":"content_block_stop","index":0}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":1}}`, `{"type":"message_stop"}`,
}}

// FuzzWire gives its input to a route as a request, a reply and a stream. What
// gets through is JSON, in which a second gateway finds nothing to stop.
func FuzzWire(f *testing.F) {
	for i, reply := range replies {
		f.Add(uint8(i), strings.ReplaceAll(request, "@", marker))
		f.Add(uint8(i), reply[0])
		f.Add(uint8(i), ": hi\r\n\r\ndata: "+strings.Join(reply[1:], "\n\nevent: e\ndata: ")+"\n\n")
	}
	up := newWorld(f)
	f.Fuzz(func(t *testing.T, route uint8, input string) {
		post := func(body, kind, reply string) string {
			return up.post(paths[int(route)%len(paths)], "", body, kind, reply).Body.String()
		}
		if post(input, "", ""); up.sent != "" {
			sent := up.sent
			if post(sent, "", ""); up.blocks.Load() > 0 || !json.Valid([]byte(sent)) {
				t.Fatalf("sent %s", sent)
			}
		}
		for _, kind := range []string{"application/json", "text/event-stream"} {
			const empty, refusal = `{"messages":[]}`, "did not run"
			first := post(empty, kind, input)
			if second := post(empty, kind, first); strings.Count(second, refusal) > strings.Count(first, refusal) {
				t.Fatalf("%s\nbecame %s", first, second)
			}
			if kind == "application/json" {
				first = "data: " + strings.NewReplacer("\r", "\ndata: ", "\n", "\ndata: ").Replace(first)
			}
			for e, err := range sse.Read(strings.NewReader(first), 1<<30) {
				if err != nil || e.Data != "" && e.Data != "[DONE]" && !json.Valid([]byte(e.Data)) {
					t.Fatalf("replied %q, %v", e, err)
				}
			}
		}
	})
}
