package api

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
)

func newFirewall(t testing.TB) *tollhouse.Firewall {
	t.Helper()
	fw, err := tollhouse.New(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return fw
}

// call serves one request in memory. Headers come as name, value, name, value.
func call(h http.Handler, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://127.0.0.1:8717"+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func answer[T any](t *testing.T, w *httptest.ResponseRecorder, status int) (v T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil || w.Code != status {
		t.Fatalf("got %d %.300s (%v), want %d and JSON", w.Code, w.Body, err, status)
	}
	return v
}

func wantError(t *testing.T, w *httptest.ResponseRecorder, status int, code, words string) {
	t.Helper()
	got := answer[struct {
		Error struct{ Code, Message string }
	}](t, w, status).Error
	if got.Code != code || !strings.Contains(got.Message, words) {
		t.Errorf("got %+v, want %s with %q", got, code, words)
	}
}

func route(pattern string, h http.HandlerFunc) Mount { return Mount{Pattern: pattern, Handler: h} }

func sayOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func TestUnknownRoutesAnswerInJSON(t *testing.T) {
	h := New(Config{Mounts: []Mount{route("GET /{$}", sayOK)}})
	wantError(t, call(h, "GET", "/v1/nope", ""), 404, "not_found", "/v1/nope")
	wantError(t, call(h, "POST", "/v1/chat/completions", "{}"), 404, "not_found", "base URL with /openai/v1")
	wantError(t, call(h, "POST", "/v1/messages", "{}"), 404, "not_found", "add /anthropic")
	w := call(h, "GET", "/v1/inspect", "")
	wantError(t, w, 405, "method_not_allowed", "use POST")
	if got := w.Header().Get("Allow"); got != "POST" {
		t.Errorf("Allow: %q", got)
	}
}

func TestTheRequestsFirewallWins(t *testing.T) {
	own := newFirewall(t)
	shared := New(Config{Firewall: newFirewall(t)})
	wrapped := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shared.ServeHTTP(w, r.WithContext(WithFirewall(r.Context(), own)))
	})
	decide(t, wrapped, `{"payload": "hello", "cls": "request", "conversation_id": "c"}`)
	answer[tollhouse.Session](t, call(wrapped, "GET", "/v1/conversations/c", ""), 200)
	wantError(t, call(shared, "GET", "/v1/conversations/c", ""), 404, "no_conversation", `"c"`)
	wantError(t, call(New(Config{}), "POST", "/v1/inspect", "{}"), 400, "no_firewall", "")
}
