package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tollhouse/tollhouse"
)

// wantAnAnswer allows a 200, or a 4xx that explains itself.
func wantAnAnswer(t *testing.T, w *httptest.ResponseRecorder) {
	t.Helper()
	var got struct {
		Error struct{ Code, Message string }
	}
	err := json.Unmarshal(w.Body.Bytes(), &got)
	if err != nil || w.Code != http.StatusOK && (w.Code/100 != 4 || got.Error.Code == "" || got.Error.Message == "") {
		t.Fatalf("got %d %.300s (%v)", w.Code, w.Body, err)
	}
}

func FuzzRequest(f *testing.F) {
	policy, err := tollhouse.ParsePolicy("policy", []byte("settings: {builtin_detector: false}\nactions: {refund: {once: [id]}}"))
	if err != nil {
		f.Fatal(err)
	}
	h := recordingServer(f, policy)
	seeds := [][2]string{
		{"/v1/inspect", `{"payload": "\ud800", "cls": "ingest", "session": "{\"v\": 1}", "boundary": {"args": [1]}, "timeout": 1e300}`},
		{"/v1/authorize", `{"conversation_id": "c", "tool": "refund", "args": "{\"id\": 1}"}`},
		{"/v1/tasks/t/entries", "\xef\xbb\xbf" + `{"to_phase": "a", "key": "k", "step": -1, "at": "0000-01-01T00:00:00+23:00"}`},
		{"/v1/tasks/t/exits", `{"key": "k", "status": "waiting", "at": "noon"}`},
		{"/v1/tasks/t/close", "\xff\xfe{\x00}\x00"},
		{"/v1/tasks/t/charges", `{"id": "r", "model": "gpt-4o", "usage": {"prompt_tokens": 1e18}, "provisional": true}`},
		{"/v1/tasks/t/reservations", `{"cost_usd": 1e308}`},
	}
	for route, seed := range seeds {
		f.Add(uint8(route), seed[1])
	}
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		wantAnAnswer(t, call(h, "POST", seeds[int(route)%len(seeds)][0], body))
		wantAnAnswer(t, call(h, "GET", "/v1/tasks/t?limit=2", "")) // Nothing taken may make a task unreadable.
	})
}

func FuzzTurn(f *testing.F) {
	policy, err := tollhouse.ParsePolicy("policy", []byte("settings: {builtin_detector: false}\nleaks: {links: all}\nreview: {keep: 1d}\nactions: {refund: {always: ask}}"))
	if err != nil {
		f.Fatal(err)
	}
	h := recordingServer(f, policy)
	call(h, "POST", "/v1/inspect", `{"payload": "https://a.example/b", "cls": "ingest", "conversation_id": "c"}`)
	seeds := [][2]string{
		{"screen", `"pieces": [{"role": "user", "text": "a"}, {"role": "call", "id": "1", "tool": "t", "args": "{}"}, {"role": "tool", "id": "1", "files": [{"data": "YQ=="}]}], "unsettled": 1, "window": {"messages": 2, "bytes": 3}`},
		{"screen", `"pieces": [{"role": "user", "text": "a"}, {"role": "user", "text": "b"}], "unsettled": 9, "window": {"messages": -1, "bytes": -1}`},
		{"call", `"tool": "refund", "id": "1", "args": {"a": [1]}, "approval": "x"`},
		{"result", `"piece": {"text": "a\u200bb", "id": "1", "tool": "t"}`},
		{"reply", `"pieces": [{"role": "assistant", "text": "![a](https://b.example/c)"}, {"role": "call", "id": "2", "tool": "t"}]`},
		{"stream", `"text": "a](b)", "last": true, "state": {"secrets": {"before": "a", "held": "sk-", "read": 1}, "links": {"held": "![", "fence": "", "indent": -1, "json": {"b": true, "s": true}}}`},
		{"vouch", `"pieces": [{"role": "system", "text": "a"}]`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed[1])
	}
	f.Fuzz(func(t *testing.T, route uint8, fields string) {
		wantAnAnswer(t, call(h, "POST", "/v1/turns/"+seeds[int(route)%len(seeds)][0], `{"conversation_id": "c", `+fields+`}`))
	})
}

func FuzzQuery(f *testing.F) {
	h := recordingServer(f, nil)
	call(h, "POST", "/v1/tasks/t/entries", `{"to_phase": "plan"}`)
	f.Add("search=%25%00&status=%ff&phase=a&sort=cost&cursor=MCB0&limit=1&ascending=true&blocked=0")
	f.Add("outcome=stopped&boundary=(none)&until=9999-12-31&cursor=1&after=1")
	f.Add("by=tag:%00&since=2030-01-01")
	f.Add("stuck=2562047h&since=0000-01-01T00:00:00Z&until=9999-12-31T23:59:59Z&after=9223372036854775807")
	f.Fuzz(func(t *testing.T, query string) {
		for _, path := range []string{"/v1/tasks", "/v1/tasks/t", "/v1/decisions", "/v1/costs"} {
			r, w := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
			r.URL.RawQuery = query
			h.ServeHTTP(w, r)
			wantAnAnswer(t, w)
		}
	})
}
