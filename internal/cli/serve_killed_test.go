//go:build unix

package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
)

// roundRobin is a proxy that keeps sending to a dead replica, and answers 502 for it.
// It kills the first as that answers a payment, so that the payment is made and its answer lost.
func roundRobin(t *testing.T, replicas []*replica, killAfter int64) *replica {
	var turn atomic.Int64
	var killed atomic.Bool
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			to, _ := url.Parse(replicas[turn.Add(1)%int64(len(replicas))].URL)
			r.SetURL(to)
		},
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.String() == replicas[0].URL+"/v1/authorize" && turn.Load() > killAfter && !killed.Swap(true) {
				return fmt.Errorf("killed: %w", replicas[0].cmd.Process.Kill())
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(func() {
		if proxy.Close(); !killed.Load() {
			t.Error("no replica was killed")
		}
	})
	return &replica{URL: proxy.URL}
}

func TestThreeReplicasOutliveOne(t *testing.T) {
	const clients, rounds, budget = 6, 10, 40
	t.Setenv("TOLLHOUSE_SPOOL", t.TempDir())
	policy, address := filepath.Join(t.TempDir(), "agent.yaml"), ledgertest.StartCluster(t).URL(t)
	savePolicy(t, policy, fmt.Sprintf("budget: {day_usd: %d}", budget)+sharedRules)
	var replicas []*replica
	for range 3 {
		replicas = append(replicas, startReplica(t, "--db", address, "--policy", policy))
	}
	defer func() { _ = replicas[0].cmd.Process.Kill(); _ = replicas[0].cmd.Wait() }()
	defer replicas[1].stop(t)
	defer replicas[2].stop(t)
	proxy, began := roundRobin(t, replicas, 100), time.Now()
	// A client sends again only what got no answer. A row that was queued counts as taken.
	post := func(path, body string) gjson.Result {
		for time.Since(began) < 3*time.Minute {
			status, answer := proxy.as(path, body)
			if status == http.StatusOK && !strings.Contains(answer, `"unavailable"`) {
				return gjson.Parse(answer)
			} else if status != http.StatusOK && status < http.StatusTooManyRequests {
				break
			}
		}
		t.Errorf("%s was not answered", path)
		return gjson.Result{}
	}
	var charged atomic.Int64
	spend := func(task string) bool {
		grant := post(task+"/reservations", `{"cost_usd": 1}`)
		if grant.Get("granted").Bool() {
			post(task+"/charges", fmt.Sprintf(`{"cost_usd": 1, "id": %s, "reservation": %[1]s}`, grant.Get("id").Raw))
			charged.Add(1)
		}
		return grant.Get("granted").Bool()
	}
	var paid [rounds]atomic.Int64
	var running sync.WaitGroup
	for c := range clients {
		running.Go(func() {
			for i := range rounds {
				id := fmt.Sprint(c, "-", i)
				post("/v1/tasks/"+id+"/entries", `{"to_phase": "work", "key": "1"}`)
				post("/v1/inspect", fmt.Sprintf(`{"payload": "A page", "cls": "ingest", "thread_id": %q}`, id))
				spend("/v1/tasks/" + id)
				// Each client tries to pay each order.
				call := fmt.Sprintf(`{"tool": "pay", "args": {"id": %d}, "conversation_id": %q, "thread_id": %[2]q, "request_id": "r"}`, i, id)
				if post("/v1/authorize", call).Get("action").Str == "pass" {
					paid[i].Add(1)
				}
			}
		})
	}
	running.Wait()
	for i := range paid {
		if paid[i].Load() != 1 {
			t.Errorf("order %d was paid %d times", i, paid[i].Load())
		}
	}

	db, err := pgx.Connect(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close(t.Context())
	// The others send what the dead one had queued on disk.
	await := func(query, want string) {
		t.Helper()
		for got, start := "", time.Now(); got != want; time.Sleep(20 * time.Millisecond) {
			if err := db.QueryRow(t.Context(), query).Scan(&got); err != nil || time.Since(start) > time.Minute {
				t.Fatalf("got %q, want %q, of %s: %v", got, want, query, err)
			}
		}
	}
	await(`SELECT concat_ws(' ', (SELECT count(*) FROM task_transitions), (SELECT count(*) FROM budget_ledger), (SELECT count(*) FROM tollhouse_gaps),
		(SELECT count(DISTINCT (thread_id, boundary)) FROM tollhouse_decisions))`, fmt.Sprint(clients*rounds, charged.Load(), 0, 2*clients*rounds))
	if began.UTC().Day() != time.Now().UTC().Day() {
		return // and the budget began again
	}
	// What is not spent is held for a client that never heard of it. Once that has expired, the rest can be spent.
	await(`SELECT count(*)::text FROM tollhouse_reserved`, fmt.Sprint(budget-charged.Load()))
	if _, err := db.Exec(t.Context(), `UPDATE tollhouse_holds SET expires_at = expires_at - 3600e6`); err != nil {
		t.Fatal(err)
	}
	for charged.Load() <= budget && spend("/v1/tasks/rest") {
	}
	await(`SELECT (sum(nano_usd) / 1e9)::float::text FROM budget_ledger`, fmt.Sprint(budget))
}
