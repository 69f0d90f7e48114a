package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// An answer has the fields that a client looks at, whatever the route.
type answer struct {
	Committed   *bool
	Granted     bool
	ID, Action  string
	Rule, Code  string
	Transitions []struct{}
	Decisions   []struct{}
	Counts      struct{ Evaluations int }
}

// call sends a request until the server takes it, as Retry-After asks.
func (t *traffic) call(kind, path string, fields object) (a answer, ok bool) {
	var body []byte
	if fields != nil {
		body = encode(fields)
	}
	for {
		began := time.Now()
		status, text, err := t.send(path, body)
		switch {
		case err != nil:
			t.tally.fail(kind, err.Error())
			return a, false
		case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
			t.tally.add(fmt.Sprint("answered ", status))
			time.Sleep(time.Second)
			continue
		case status != http.StatusOK:
			t.tally.fail(kind, fmt.Sprintf("%d %.200s", status, text))
			return a, false
		}
		t.tally.took(kind, time.Since(began))
		if kind != "page" && json.Unmarshal(text, &a) != nil {
			t.tally.fail(kind, "the answer is not JSON")
			return a, false
		}
		if a.Committed != nil && !*a.Committed {
			t.tally.add("queued before its commit")
		}
		return a, true
	}
}

// write is call for a request that adds one row of a table.
func (t *traffic) write(table, kind, path string, fields object) answer {
	a, ok := t.call(kind, path, fields)
	if ok {
		t.tally.add(table)
	}
	return a
}

// journey takes one task through a refund, and checks what it reads back.
func (t *traffic) journey() {
	n := t.tasks.Add(1)
	id, order := fmt.Sprint(t.prefix, n), fmt.Sprint("A-", 100000+n)
	task := "/v1/tasks/" + id
	inspect := func(kind, class, payload string) answer {
		return t.write(decisions, kind, "/v1/inspect", object{"payload": payload, "cls": class, "boundary": class,
			"start_run": class == "request", "conversation_id": id, "thread_id": id})
	}

	t.write(visits, "entry", task+"/entries", object{"to_phase": "intake"})
	inspect("inspect request", "request", "Where is my refund for order "+order+"?")
	t.write(visits, "entry", task+"/entries", object{"to_phase": "fetch", "key": "fetch"})
	switch roll := rand.IntN(100); {
	case roll < 2:
		if inspect("inspect injection", "ingest", prose(400)+"\n"+injection).Action == "pass" {
			t.tally.fail("inspect injection", "it passed")
		}
	case roll < 5:
		inspect("inspect 20 KB", "ingest", prose(20_000))
	case roll < 35:
		inspect("inspect 2 KB", "ingest", prose(2000))
	default:
		inspect("inspect 200 B", "ingest", prose(200))
	}
	t.call("exit", task+"/exits", object{"key": "fetch"})

	t.write(visits, "entry", task+"/entries", object{"to_phase": "refund"})
	grant, _ := t.call("reserve", task+"/reservations", object{"cost_usd": 0.01})
	if !grant.Granted {
		t.tally.fail("reserve", "refused as "+grant.Code)
	}
	t.write(charges, "charge", task+"/charges", object{"id": "r1", "reservation": grant.ID,
		"provider": "openai", "model": "gpt-4o-mini", "usage": object{"prompt_tokens": 900, "completion_tokens": 80}})
	for _, want := range []string{"", "once"} {
		call := object{"conversation_id": id, "thread_id": id, "tool": "refund", "args": object{"order_id": order, "amount": 20}}
		if got := t.write(decisions, "authorize", "/v1/authorize", call).Rule; got != want {
			t.tally.fail("authorize", fmt.Sprintf("the rule is %q, not %q", got, want))
		}
	}
	t.call("close", task+"/close", object{"status": "DONE"})

	if a, _ := t.call("read journey", task, nil); len(a.Transitions) != 3 || len(a.Decisions) != 4 {
		t.tally.fail("read journey", fmt.Sprintf("%d visits and %d decisions", len(a.Transitions), len(a.Decisions)))
	}
	if a, _ := t.call("read session", "/v1/conversations/"+id, nil); a.Counts.Evaluations != 2 {
		t.tally.fail("read session", fmt.Sprintf("%d evaluations", a.Counts.Evaluations))
	}
	if n%10 == 0 {
		t.call("page", pick([]string{"/", "/tasks", "/task?id=" + id, "/firewall", "/decisions?verdict=block", "/v1/tasks?sort=cost", "/metrics"}), nil)
	}
}
