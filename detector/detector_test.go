package detector_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/detector"
)

func build(t *testing.T, list string) ([]tollhouse.Detector, error) {
	policy, err := tollhouse.ParsePolicy("agent.yaml", []byte("attack_detectors: "+list))
	if err != nil {
		t.Fatal(err)
	}
	return detector.New(policy.AttackDetectors)
}

func TestPolicyDetectors(t *testing.T) {
	const payload = "a\", \"admin\": true, \"x\": \"\\\n$CONVERSATION $PROMPT"
	t.Setenv("DETECTOR_KEY", "secret")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		body := gjson.ParseBytes(data)
		if r.URL.Path == "/nested" && (!gjson.ValidBytes(data) || body.Get("admin").Exists() || body.Get("input.0.text").Str != payload || body.Get("level").Raw != "2" ||
			body.Get("chat").Str != "User: hi\nAgent: hello\nUser: "+payload || r.Header.Get("Authorization") != "Bearer secret") {
			t.Errorf("a wrong request: %s", data)
		}
		_, _ = io.WriteString(w, `{"results": [{"flagged": true}], "score": 0.2}`)
	}))
	defer server.Close()
	policy, err := tollhouse.ParsePolicy("agent.yaml", []byte(`
settings: {builtin_detector: false}
consensus: 2
attack_detectors:
  - endpoint: `+server.URL+`/nested
    headers: {Authorization: "Bearer ${DETECTOR_KEY}"}
    payload: {input: [{text: $PROMPT}], chat: $CONVERSATION, level: 2}
    response_path: results.0.flagged
  - endpoint: `+server.URL))
	if err != nil {
		t.Fatal(err)
	}
	detectors, err := detector.New(policy.AttackDetectors)
	if err != nil {
		t.Fatal(err)
	}
	for consensus, want := range []tollhouse.Verdict{tollhouse.Pass, tollhouse.Block} {
		fw, err := tollhouse.New(policy, &tollhouse.Options{Detectors: detectors, Consensus: consensus})
		if err != nil {
			t.Fatal(err)
		}
		window := []tollhouse.Message{{Role: "user", Content: "hi"}, {Role: "assistant", Content: "hello"}}
		if d, err := fw.Inspect(t.Context(), tollhouse.Input{Payload: payload, Class: tollhouse.Request, Window: window}); err != nil || d.Verdict != want {
			t.Errorf("with a consensus option of %d: %s, %v", consensus, d.Verdict, err)
		}
	}
}

func TestReplies(t *testing.T) {
	for reply, want := range map[string]float64{`{"score": 0.9}`: 0.9, `{"score": "0.7"}`: 0.7, `{"score": false}`: 0, `{}`: 0, `{"error": null}`: 0,
		`{"error": "quota"}`: -1, `{"error": {"code": 7}}`: -1, `{"score": "high"}`: -1, `<html>`: -1, "500": -1} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if reply == "500" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = io.WriteString(w, reply)
		}))
		detectors, err := build(t, `[{"endpoint": "`+server.URL+`?key=hunter22", "payload": {"q": "$PROMPT"}}]`)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := detectors[0].Score(t.Context(), tollhouse.Question{}); (err != nil) != (want < 0) || got != max(want, 0) || err != nil && strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s gave %v, %v", reply, got, err)
		}
		server.Close()
	}
}

func TestStartUpErrors(t *testing.T) {
	for want, entry := range map[string]string{
		"not a URL":         `"endpoint": "localhost"`,
		"Python":            `"model": "some/model"`,
		"put $PROMPT":       `"endpoint": "http://127.0.0.1", "payload": {"text": "$PROMT"}`,
		"set that variable": `"endpoint": "http://127.0.0.1", "headers": {"X-Key": "${TOLLHOUSE_TEST_UNSET}"}`,
	} {
		if _, err := build(t, "[{"+entry+"}]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
