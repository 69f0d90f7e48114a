package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func recordingServer(t testing.TB, policy *tollhouse.Policy) http.Handler {
	t.Helper()
	l, err := sqlite.Open(t.Context(), ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	fw, err := tollhouse.New(policy, &tollhouse.Options{Ledger: l})
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{Firewall: fw})
}

type object = map[string]any

func postOK(t *testing.T, h http.Handler, path, body string) object {
	t.Helper()
	return answer[object](t, call(h, "POST", path, body), 200)
}

func wantFields(t *testing.T, got any, want object) {
	t.Helper()
	for key, value := range want {
		if have, ok := got.(object)[key]; !ok || have != value {
			t.Errorf("%s is %v, want %v, in %v", key, have, value, got)
		}
	}
}

func TestAJourneyReadsBackAsItWasSent(t *testing.T) {
	h := recordingServer(t, nil)
	const thread = "team/7 é?"
	task := "/v1/tasks/" + url.PathEscape(thread)
	postOK(t, h, task+"/entries", `{"to_phase": "plan", "status": "ACTIVE"}`)
	for range 2 {
		wantFields(t, postOK(t, h, task+"/charges", `{"id": "r1", "provider": "openai", "model": "gpt-4o-mini",
			"usage": {"prompt_tokens": 1000000, "completion_tokens": 1000000}}`), object{"cost_usd": 0.75})
	}
	postOK(t, h, task+"/entries", `{"to_phase": "fetch", "key": "a"}`)
	postOK(t, h, task+"/entries", `{"to_phase": "fetch", "key": "b"}`)
	postOK(t, h, "/v1/inspect", `{"payload": "Blue kettle", "cls": "ingest", "thread_id": "`+thread+`", "key": "a"}`)
	wantFields(t, postOK(t, h, task+"/charges", `{"key": "a", "model": "my-own", "usage": {"input_tokens": 5}}`), object{"cost_usd": nil})
	postOK(t, h, task+"/exits", `{"key": "a", "status": "ok"}`)
	postOK(t, h, task+"/close", `{"status": "DONE"}`)

	for _, path := range []string{task, "/api/task/" + url.PathEscape(thread)} {
		j := answer[object](t, call(h, "GET", path, ""), 200)
		wantFields(t, j, object{"thread_id": thread, "status": "DONE", "cost_usd": nil, "known_cost_usd": 0.75, "next": nil})
		visits := j["transitions"].([]any)
		wantFields(t, visits[0], object{"from_phase": nil, "to_phase": "plan", "note": nil, "cost_usd": 0.75})
		wantFields(t, visits[1], object{"key": "a", "status": "ok", "cost_usd": nil})
		wantFields(t, visits[2], object{"key": "b", "status": "DONE", "cost_usd": 0.0})
		wantFields(t, j["decisions"].([]any)[0], object{"verdict": "pass", "transition_id": visits[1].(object)["transition_id"]})
	}
	wantFields(t, answer[object](t, call(h, "GET", task+"?after=1&limit=1", ""), 200), object{"next": 2.0})
}

func TestTasksArePagedAndFiltered(t *testing.T) {
	h := recordingServer(t, nil)
	for i := range 3 {
		postOK(t, h, fmt.Sprint("/v1/tasks/t", i, "/entries"), `{"to_phase": "plan"}`)
	}
	postOK(t, h, "/v1/tasks/t1/close", "")
	type page struct {
		Tasks []object
		Next  string
	}
	first := answer[page](t, call(h, "GET", "/v1/tasks?status=running&limit=1", ""), 200)
	second := answer[page](t, call(h, "GET", "/v1/tasks?status=running&limit=1&cursor="+first.Next, ""), 200)
	if first.Tasks[0]["thread_id"] != "t2" || second.Tasks[0]["thread_id"] != "t0" || second.Next != "" {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestTaskRoutesNameWhatIsWrong(t *testing.T) {
	h := recordingServer(t, nil)
	for _, c := range [][4]string{
		{"POST", "/t/entries", `{}`, "to_phase"},
		{"POST", "/t/charges", `{}`, "cost_usd"},
		{"POST", "/t/charges", `{"cost_usd": -1}`, "out of range"},
		{"POST", "/t/charges", `{"model": "gpt-4o", "usage": {"prompt_tokens": -5}}`, "prompt_tokens"},
		{"POST", "/t/reservations", `{"model": "gpt-4o"}`, "input_tokens"},
		{"POST", "/t/reservations", `{"cost_usd": -1}`, "out of range"},
		{"GET", "?limit=-1", "", "limit"},
		{"GET", "?since=yesterday", "", "since"},
		{"GET", "?sort=size", "", "unknown sort"},
	} {
		wantError(t, call(h, c[0], "/v1/tasks"+c[1], c[2]), 400, "invalid_request", c[3])
	}
	wantError(t, call(h, "GET", "/v1/tasks/t", ""), 404, "no_task", `"t"`)
	wantError(t, call(New(Config{Firewall: newFirewall(t)}), "GET", "/v1/tasks", ""), 400, "no_ledger", "")
}

func TestWorkersCannotPassTheBudget(t *testing.T) {
	h := recordingServer(t, &tollhouse.Policy{Budget: tollhouse.Budget{TaskUSD: new(1.0)}})
	unused := postOK(t, h, "/v1/tasks/t/reservations", `{"cost_usd": 1}`)
	answer[object](t, call(h, "DELETE", fmt.Sprint("/v1/tasks/t/reservations/", unused["id"]), ""), 200)

	var granted atomic.Int64
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			if g := postOK(t, h, "/v1/tasks/t/reservations", `{"model": "gpt-4o", "output_tokens": 15000}`); g["granted"] == true {
				granted.Add(1)
				postOK(t, h, "/v1/tasks/t/charges", fmt.Sprintf(`{"cost_usd": 0.15, "reservation": %q}`, g["id"]))
			}
		})
	}
	wg.Wait()
	wantFields(t, answer[object](t, call(h, "GET", "/v1/tasks/t", ""), 200), object{"cost_usd": 0.9, "status": "PARKED"})
	if granted.Load() != 6 {
		t.Errorf("%d were granted, want 6", granted.Load())
	}
}

func TestTagsGapsAndWhyATaskFailed(t *testing.T) {
	h := recordingServer(t, &tollhouse.Policy{Name: "shop"})
	postOK(t, h, "/v1/tasks/t/entries", `{"to_phase": "plan", "key": "1", "tags": {"customer": "acme"}}`)
	postOK(t, h, "/v1/tasks/t/entries", `{"to_phase": "write", "key": "2"}`)
	postOK(t, h, "/v1/tasks/t/charges", `{"cost_usd": 2}`)
	postOK(t, h, "/v1/tasks/t/gaps", `{"dropped": 3}`)
	postOK(t, h, "/v1/tasks/t/close", `{"status": "FAILED", "note": "no stock", "key": "1"}`)
	task := answer[object](t, call(h, "GET", "/v1/tasks/t", ""), 200)
	wantFields(t, task, object{"agent": "shop", "note": "no stock", "phase": "plan", "dropped": 3.0})
	wantFields(t, task["tags"], object{"customer": "acme"})
	costs := answer[map[string][]object](t, call(h, "GET", "/v1/costs?by=tag:customer&since=2020-01-01", ""), 200)["costs"]
	postOK(t, h, "/v1/tasks/old/charges", `{"cost_usd": 5, "at": "2026-01-31T23:00:00Z"}`)
	for until, days := range map[string]int{"2026-01-30": 0, "2026-01-31": 1} {
		if got := answer[map[string][]object](t, call(h, "GET", "/v1/costs?by=day&until="+until, ""), 200)["costs"]; len(got) != days {
			t.Errorf("until %s: %v", until, got)
		}
		if got, _ := answer[object](t, call(h, "GET", "/v1/tasks?since=2026-01-30&until="+until, ""), 200)["tasks"].([]any); len(got) != days {
			t.Errorf("the tasks until %s: %v", until, got)
		}
	}
	wantFields(t, costs[0], object{"key": "acme", "cost_usd": 2.0, "charges": 1.0})

	for path, body := range map[string]string{"entries": `{"to_phase": "a", "tags": {"": "x"}}`, "gaps": `{}`} {
		answer[object](t, call(h, "POST", "/v1/tasks/t/"+path, body), 400)
	}
	for _, query := range []string{"by=customer", "customer=acme", "since=yesterday", "until=2026-01-31T09:00:00Z"} {
		answer[object](t, call(h, "GET", "/v1/costs?"+query, ""), 400)
	}
}

func TestABudgetForEachCustomer(t *testing.T) {
	policy, err := tollhouse.ParsePolicy("agent.yaml", []byte(`{name: shop, budget: {tags: {customer: {month_usd: 3}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	h := recordingServer(t, policy)
	postOK(t, h, "/v1/tasks/a/charges", `{"cost_usd": 9, "tags": {"customer": "acme"}, "at": "2020-05-06T23:00:00-02:00"}`)
	for i, customer := range []string{"acme", "zeta", "acme"} {
		task := fmt.Sprint("/v1/tasks/", i)
		grant := postOK(t, h, task+"/reservations", `{"cost_usd": 2, "tags": {"customer": "`+customer+`"}}`)
		if wantFields(t, grant, object{"granted": i < 2}); i < 2 {
			postOK(t, h, task+"/charges", fmt.Sprintf(`{"cost_usd": 2, "reservation": %q}`, grant["id"]))
		}
	}
	for by, want := range map[string]object{
		"day": {"key": "2020-05-07", "cost_usd": 9.0}, "tag:customer": {"key": "acme", "cost_usd": 11.0}, "agent": {"key": "shop", "cost_usd": 13.0},
	} {
		wantFields(t, answer[map[string][]object](t, call(h, "GET", "/v1/costs?by="+by, ""), 200)["costs"][0], want)
	}
}
