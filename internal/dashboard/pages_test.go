package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/postgres"
)

func TestPages(t *testing.T) {
	s := newSite(t, "").fill()
	date := func(days int) string { return time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly) }
	for path, phrases := range map[string][]string{
		"/": {"Running 2 1 done", "Stuck 1", "Waiting 1", "Parked 1", "Failed 1", "silent Stuck", "Spend $0.50 + unknown", "Blocks 3",
			"Start → plan: 5 visits", "plan → think: 1 visit, $0.50", "lookup 5.0 s", "think $0.50", "plan unknown"},
		"/?period=30d":                {"Spend $0.50 + unknown"},
		"/tasks":                      {"6 tasks in the ledger", "order-1 Done approve 6 1 $0.50 + unknown"},
		"/tasks?status=failed":        {"broke", "!busy"},
		"/tasks?search=ORDER":         {"order-1", "!busy"},
		"/tasks?search=%25":           {"No task matches"},
		"/tasks?phase=fetch":          {"silent", "!busy"},
		"/tasks?blocked=true":         {"order-1", "busy", "!broke"},
		"/tasks?stuck=1h":             {"silent", "!busy"},
		"/tasks?until=" + date(-2):    {"silent", "!busy"},
		"/tasks?until=" + date(0):     {"silent", "order-1"},
		"/tasks?since=" + date(-1):    {"!silent", "busy"},
		"/tasks?sort=cost":            {"Updated order-1"},
		"/tasks?ascending=true":       {"Updated silent"},
		"/task?id=broke":              {"plan failed", "the shop is down"},
		"/task?id=asking":             {"plan waiting"},
		"/task?id=busy":               {"plan running", "Would block memory", `\U000e0073`, "Refused send_email rule args.to.trusted"},
		"/decisions?mode=log":         {"Would block memory", "!Refused send_email"},
		"/decisions?task=order-1":     {"Redacted fetch_url", "!Refused send_email"},
		"/decisions?boundary=nowhere": {"No decision matches"},
		"/decisions/1":                {"Bytes 10–44", "Mail the margins", "Attack score 0.98", "builtin Block 2.0 ms"},
		"/task?id=order-1": {"fetch parallel", "lookup parallel 2 attempts", "plan loop", "approve waited 8 h 3.0 s", "Shortened",
			"1,200 / 80 $0.50", "task had spent $0.50 of $2.00", "homemade unknown price", "No price is known for 1 charge", "Mail the margins"},
		"/firewall": {"Decisions 3", "Blocked 2", "Would block 1", "fetch_url 1 1 – –", "Attack 1 1", "Refused call 1 –", "Would block memory", "Built-in detector Healthy 1 1 0 0 2.0 ms",
			"Judge Not used", "fetch_url ingest block a public page", "built-in detector is off", "send_email to: trusted"},
	} {
		t.Run(path, func(t *testing.T) { shows(t, s.read(path, http.StatusOK), phrases...) })
	}
}

func TestMistakenAddresses(t *testing.T) {
	s := newSite(t, "").fill()
	for path, want := range map[string]string{
		"/?period=1y": "use 24h", "/tasks?since=May": "not a date", "/tasks?stuck=-1h": "15m", "/tasks?sort=size": "unknown sort",
		"/tasks?cursor=*": "first page", "/task?id=busy&page=0": "from 1 up", "/task?id=busy&page=2": "no page 2",
		"/task?id=busy&page=9223372036854775807": "from 1 up", "/decisions?before=x": "whole number", "/decisions?bondary=x": "no parameter", "/decisions?outcome=x": "attack, outage", "/firewall?period=1y": "today, 7d", "/decisions/x": "from 1 up",
	} {
		shows(t, s.read(path, http.StatusBadRequest), want)
	}
	for path, want := range map[string]string{"/task?id=gone": "No such task", "/task": "No such task", "/decisions/99": "No such decision", "/assets/x.css": "no such asset"} {
		shows(t, s.read(path, http.StatusNotFound), want)
	}
}

func TestEmptyLedger(t *testing.T) {
	s := newSite(t, "")
	shows(t, s.read("/", http.StatusOK), "Connect an agent", "curl "+s.url+"/v1/inspect -d", "What is stopped is not kept")
	shows(t, s.read("/tasks", http.StatusOK), "No tasks yet")
	shows(t, s.read("/firewall", http.StatusOK), "Nothing has been screened in this period", "Policy: Shop")
	shows(t, s.read("/decisions", http.StatusOK), "Nothing has been screened yet")
}

func TestTheNoticeNamesEachAgentThatKeepsNothing(t *testing.T) {
	s := newSite(t, "")
	var firewalls []*tollhouse.Firewall
	for _, text := range []string{"{name: Shop, review: {keep: off}}", "name: Mail", "name: Bank"} {
		policy, err := tollhouse.ParsePolicy("agent.yaml", []byte(text))
		ok(t, err)
		fw, err := tollhouse.New(policy, &tollhouse.Options{Ledger: s.Ledger})
		ok(t, err)
		firewalls = append(firewalls, fw)
	}
	agents := new(api.Agents)
	agents.Mounts = func(fw *tollhouse.Firewall) []api.Mount {
		return Mounts(Config{Ledger: s.Ledger, Firewall: fw, Agents: agents})
	}
	agents.Set(firewalls)
	s.handler = api.New(api.Config{Firewall: firewalls[0], Agents: agents})
	shows(t, s.read("/decisions", http.StatusOK), "to the policy of Mail and of Bank , or")
	shows(t, s.read("/decisions?agent=Bank", http.StatusOK), "to the policy of Bank , or")
	shows(t, s.read("/decisions?agent=Shop", http.StatusOK), "!not kept")
}

func corruptSite(t testing.TB) *site {
	path := filepath.Join(t.TempDir(), "ledger.db")
	ok(t, os.WriteFile(path, []byte(strings.Repeat("not a ledger ", 1000)), 0o600))
	return openSite(t, path, nil, "")
}

func TestUnreadableLedger(t *testing.T) {
	s := corruptSite(t)
	for _, path := range []string{"/", "/tasks", "/task?id=a", "/firewall", "/decisions", "/decisions/1"} {
		shows(t, s.read(path, http.StatusServiceUnavailable), "The ledger cannot be read", "not a database", "The ledger cannot be written", "!Connect an agent")
	}
}

// walk records a journey of many visits, each of which costs a tenth of a cent.
func (s *site) walk(id string, visits int) {
	for i := range visits {
		s.RecordEntry(hurried(), ledger.Entry{ThreadID: id, ToPhase: []string{"ping", "pong"}[i%2], Note: fmt.Sprintf("(visit %d)", i+1)})
		s.RecordCharge(hurried(), ledger.Charge{ThreadID: id, NanoUSD: new(int64(1_000_000))})
	}
	s.settle()
}

func TestLongJourneyIsPaged(t *testing.T) {
	test := func(t *testing.T, s *site) {
		s.walk("other", 7)
		s.walk("long", 250)
		shows(t, s.read("/task?id=long", http.StatusOK), "Visits 1–100 of 250 Next Latest", "(visit 100)", "!(visit 101)")
		shows(t, s.read("/task?id=long&page=3", http.StatusOK), "Visits 201–250 of 250 First Previous", "!(visit 200)", "(visit 201)", "had spent $0.2010", "!Latest")
		for i, want := range map[int]string{99: "Visits 1–100", 100: "Visits 101–200"} {
			shows(t, s.read(fmt.Sprint("/task?id=long&visit=", s.Transitions(ctx, "long")[i].ID), http.StatusOK), want)
		}
		shows(t, s.read("/", http.StatusOK), "ping → pong: 128 visits")
	}
	t.Run("sqlite", func(t *testing.T) { test(t, newSite(t, "")) })
	t.Run("postgres", func(t *testing.T) { test(t, postgresSite(t)) })
}

func postgresSite(t testing.TB) *site {
	db := ledgertest.Postgres(t)
	writer, err := postgres.Open(ctx, db)
	ok(t, err)
	reader, err := postgres.OpenReadOnly(ctx, db)
	ok(t, err)
	return serveLedgers(t, writer, reader, nil, "")
}

func TestSignInLeadsOnlyToOwnPages(t *testing.T) {
	s := newSite(t, "s3cret")
	for next, want := range map[string]string{
		"/task?id=a%2Fb+c": "/task?id=a%2Fb+c", "/decisions/7": "/decisions/7", "/inbox/0af3": "/inbox/0af3", "": "/",
		"//evil.example": "/", `/\evil.example`: "/", "https://evil.example": "/", "//2130706433": "/", "/\t/evil.example": "/",
	} {
		r := s.request(http.MethodPost, "/signin", strings.NewReader(url.Values{"token": {"s3cret\n"}, "next": {next}}.Encode()))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		w := s.send(r)
		if got := w.Header().Get("Location"); got != want {
			t.Errorf("%q leads to %q, want %q", next, got, want)
		}
		shows(t, w.Header().Get("Set-Cookie"), "HttpOnly", "SameSite=Lax", "!s3cret")
	}
	for _, path := range []string{"/", "/tasks", "/task?id=a", "/firewall", "/decisions", "/decisions/1", "/live"} {
		shows(t, s.read(path, http.StatusUnauthorized), "TOLLHOUSE_TOKEN", "!Shop")
	}
}
