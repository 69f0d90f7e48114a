//go:build unix

package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// as sends a request with headers given as names and values, and returns its status and body. The status is 0 if there is no answer.
// A method may come before the path.
func (r *replica) as(path, body string, headers ...string) (int, string) {
	method, rest, named := strings.Cut(path, " ")
	if !named {
		method, rest = map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], path
	}
	req, _ := http.NewRequest(method, r.URL+rest, strings.NewReader(body))
	req.Close = true
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(answer)
}

// until asks again and again for a page, until it has some text.
func (r *replica) until(t *testing.T, text, path string, headers ...string) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if _, got := r.as(path, "", headers...); strings.Contains(got, text) {
			return
		} else if time.Since(start) > time.Minute {
			t.Fatalf("%s lacks %q: %.2000s", path, text, got)
		}
	}
}

func savePolicy(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

const sharedRules = "\nsettings: {builtin_detector: false}\nactions: {send: {after_ingest: deny}, pay: {once: [id]}}\n"

func TestSeveralAgentsOnOneServer(t *testing.T) {
	dir := t.TempDir()
	db := filepath.Join(dir, "ledger.db")
	savePolicy(t, filepath.Join(dir, "a.yaml"), "name: shop\nversion: '3'"+sharedRules)
	savePolicy(t, filepath.Join(dir, "b.yml"), "name: Büro mail"+sharedRules)
	r := startReplica(t, "--db", db, "--policy", dir)
	defer r.stop(t)
	shop, mail := []string{"Tollhouse-Agent", "shop"}, []string{"Tollhouse-Agent", "B%C3%BCro%20mail"}
	const send, pay = `{"tool": "send", "conversation_id": "c"}`, `{"tool": "pay", "args": {"id": 7}, "conversation_id": "c"}`
	const opening = `{"payload": "Hello", "cls": "request", "conversation_id": "c"}`
	for i, c := range []struct {
		headers           []string
		path, body, field string
		want              string
	}{
		{nil, "/v1/inspect", opening, "error.code", "400 no_agent"},
		{[]string{"Tollhouse-Agent", "other"}, "/v1/tasks/t/charges", `{"cost_usd": 1}`, "error.code", "404 no_agent"},
		{shop, "/v1/inspect", opening, "verdict", "200 pass"},
		{mail, "/v1/conversations/c", "", "counts", "404 "},
		{mail, "/v1/inspect", `{"payload": "A page", "cls": "ingest", "conversation_id": "c", "thread_id": "m"}`, "verdict", "200 pass"},
		{shop, "/v1/authorize", send, "action", "200 pass"},
		{mail, "/v1/authorize", send, "action", "200 deny"},
		{shop, "/v1/authorize", pay, "action", "200 pass"},
		{mail, "/v1/authorize", pay, "action", "200 deny"},
		{shop, "/v1/tasks/t/charges", `{"cost_usd": 1}`, "committed", "200 "},
		{nil, "/v1/costs?by=agent", "", "costs.0.key", "200 shop"},
		{nil, "/v1/tasks/m", "", "decisions.0.agent", "200 Büro mail"},
		{nil, "/v1/decisions?agent=shop", "", "decisions.0.policy_version", "200 3+"},
	} {
		status, answer := r.as(c.path, c.body, c.headers...)
		if got := fmt.Sprint(status, " ", gjson.Get(answer, c.field)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%d, %s: got %q, want %q, in %s", i, c.path, got, c.want, answer)
		}
	}
}

func TestPoliciesThatCannotBeToldApartAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	savePolicy(t, "a.yaml", "name: shop")
	for text, want := range map[string]string{"name: shop": "both have the name", "version: '1'": "b.yaml has no name"} {
		savePolicy(t, "b.yaml", text)
		var stderr bytes.Buffer
		if run(t.Context(), strings.Fields("serve --listen 127.0.0.1:0 --policy a.yaml --policy b.yaml"), nil, io.Discard, &stderr) != exitError || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: %s", text, &stderr)
		}
	}
}

func TestReloadDropsNothing(t *testing.T) {
	dir := t.TempDir()
	policy, prices := filepath.Join(dir, "agent.yaml"), filepath.Join(dir, "prices.json")
	price := func(usd int) {
		savePolicy(t, prices, fmt.Sprintf(`{"m": {"input_cost_per_token": 0.00%d, "output_cost_per_token": 0, "litellm_provider": "openai", "mode": "chat"}}`, usd))
	}
	version := func(v string) {
		savePolicy(t, policy, "name: shop\nprices: {file: prices.json}\nversion: "+v+sharedRules)
	}
	price(1)
	version("one")
	r := startReplica(t, "--db", filepath.Join(dir, "ledger.db"), "--policy", policy)
	defer r.stop(t)
	r.send(t, "/v1/inspect", `{"payload": "Find my kettle", "cls": "request", "conversation_id": "c", "start_run": true}`)
	var over atomic.Bool
	var traffic sync.WaitGroup
	sent := 1
	traffic.Go(func() {
		for ; !over.Load(); sent++ {
			r.send(t, "/v1/inspect", `{"payload": "A page", "cls": "ingest", "conversation_id": "c"}`)
		}
	})
	version("two")
	r.until(t, `"two"`, "/v1/policy")
	savePolicy(t, policy, "version: bad\nactions: {send: {misspelt: 1}}")
	r.until(t, "misspelt", "/v1/policy")
	r.until(t, `"two"`, "/v1/policy")
	const notice = "A policy was not reloaded"
	if page := r.send(t, "/tasks", ""); !strings.Contains(page, notice) || !strings.Contains(page, "misspelt") {
		t.Errorf("the dashboard does not say why: %s", page)
	}
	version("three")
	r.until(t, `"warnings":[]`, "/v1/policy")
	r.until(t, `"three"`, "/v1/policy")
	if strings.Contains(r.send(t, "/tasks", ""), notice) {
		t.Error("the notice outlasts the fault")
	}
	over.Store(true)
	traffic.Wait()
	for _, title := range []string{"Tasks", "Costs", "Firewall", "Decisions"} {
		if page := r.send(t, "/"+strings.ToLower(title), ""); !strings.Contains(page, "<title>"+title) {
			t.Errorf("%s is now another page: %.300s", title, page)
		}
	}

	price(2)
	if err := r.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	const charge = `{"model": "m", "usage": {"prompt_tokens": 1000, "completion_tokens": 0}}`
	for start := time.Now(); gjson.Get(r.send(t, "/v1/tasks/t/charges", charge), "cost_usd").Int() != 2; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the new price is not in force")
		}
	}
	got := gjson.Get(r.send(t, "/v1/conversations/c", ""), "[pinned_request,counts.evaluations]").Raw
	if want := fmt.Sprintf(`["Find my kettle",%d]`, sent); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
