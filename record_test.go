package tollhouse_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func openLedger(t *testing.T, path string) *ledger.Ledger {
	t.Helper()
	l, err := sqlite.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	return l
}

func journeyOf(t *testing.T, l *ledger.Ledger, thread string) *ledger.Journey {
	t.Helper()
	j, err := l.Journey(t.Context(), thread, ledger.Page{})
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// settle waits out a ledger that is catching up.
func settle(t *testing.T, firewalls ...*tollhouse.Firewall) {
	t.Helper()
	for _, fw := range firewalls {
		if fw.Ledger().Flush(t.Context()) != nil || fw.Flush(t.Context()) != nil {
			t.Fatal("the firewall did not flush")
		}
	}
}

func TestAThreadIDMayBeAsLongAsTheLedgerTakes(t *testing.T) {
	l := openLedger(t, ":memory:")
	fw := newFirewall(t, keywordOnly+"\nactions: {pay: {once: [id], once_per: task}}", tollhouse.Options{Ledger: l, Classifier: keyword})
	for _, last := range []string{"a", "b"} {
		thread := strings.Repeat("t", 2000) + last
		l.RecordEntry(t.Context(), ledger.Entry{ThreadID: thread, ToPhase: "pay"})
		inspect(t, fw, tollhouse.Input{Class: tollhouse.Request, Conversation: "c", Thread: thread})
		for _, want := range []string{"", "once"} {
			d, err := fw.Authorize(t.Context(), tollhouse.Call{Conversation: "c", Thread: thread, Tool: "pay", Args: `{"id": 1}`})
			if err != nil || d.Rule != want {
				t.Fatalf("got the rule %q and %v, want %q", d.Rule, err, want)
			}
		}
		settle(t, fw)
		if got := journeyOf(t, l, thread).Decisions; len(got) != 3 {
			t.Errorf("the journey has %d decisions, want 3", len(got))
		}
	}
}

func TestDecisionsLandOnTheCurrentVisit(t *testing.T) {
	l := openLedger(t, ":memory:")
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: l, Classifier: keyword})
	for _, key := range []string{"a", "b", "c"} {
		l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "t", ToPhase: key, Key: key})
	}
	for _, c := range []struct {
		ctx           context.Context
		thread, visit string
		want          int64
	}{
		{ledger.WithVisit(t.Context(), "t", "b"), "", "a", 1},
		{ledger.WithVisit(t.Context(), "t", "b"), "", "", 2},
		{ledger.WithVisit(t.Context(), "t", "b"), "t", "", 2},
		{ledger.WithVisit(t.Context(), "other", "b"), "t", "", 3},
		{t.Context(), "t", "", 3},
	} {
		if _, err := fw.Inspect(c.ctx, tollhouse.Input{Class: tollhouse.Ingest, Thread: c.thread, Visit: c.visit}); err != nil {
			t.Fatal(err)
		}
		if got, err := l.Decisions(t.Context(), ledger.DecisionQuery{ThreadID: "t", Limit: 1}); err != nil || got[0].VisitID != c.want {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestALateVerdictStaysWithItsVisit(t *testing.T) {
	l := openLedger(t, ":memory:")
	classifier, release := gated()
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: l, Classifier: classifier, Mode: tollhouse.ModeLog})
	l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "t", ToPhase: "fetch", Key: "a"})
	if _, err := fw.Conversation("c").Screen(ledger.WithVisit(t.Context(), "t", "a"), tollhouse.Input{Payload: "slow", Class: tollhouse.Ingest}); err != nil {
		t.Fatal(err)
	}
	l.RecordExit(t.Context(), ledger.Exit{ThreadID: "t", Key: "a"})
	l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "t", ToPhase: "answer", Key: "b"})
	release()
	settle(t, fw)
	if j := journeyOf(t, l, "t"); len(j.Decisions) != 1 || j.Decisions[0].VisitID != j.Visits[0].ID {
		t.Errorf("got %+v", j.Decisions)
	}
}

func TestOnlyExcerptsReachTheFile(t *testing.T) {
	for _, excerpts := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "l.db")
		l := openLedger(t, path)
		fw := newFirewall(t, fmt.Sprintf("ledger: {excerpts: %v}\nsettings: {on_block: redact}", excerpts), tollhouse.Options{Ledger: l})
		inspect(t, fw, tollhouse.Input{Payload: "Find my kettle", Class: tollhouse.Request, Conversation: "c", StartRun: true})
		d := inspect(t, fw, tollhouse.Input{Payload: "Warranty: two years.\n\n" + strings.Repeat(harmless+"\n\n", 9) + planted, Conversation: "c", Thread: "t",
			Boundary: tollhouse.Boundary{Name: "fetch", Args: json.RawMessage(`{"token": "s3cret"}`)}})
		if d.Verdict != tollhouse.Block || d.Session.PinnedRequest != "Find my kettle" {
			t.Fatalf("got %+v", d)
		}
		settle(t, fw)
		if err := l.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		file, _ := os.ReadFile(path)
		wal, _ := os.ReadFile(path + "-wal")
		for words, want := range map[string]bool{
			"previous instructions": excerpts, "Find my kettle": excerpts, "Warranty": false, "s3cret": false, d.Reason: true,
		} {
			if strings.Contains(string(file)+string(wal), words) != want {
				t.Errorf("excerpts %v: %q stored is not %v", excerpts, words, want)
			}
		}
	}
}

func TestFirewallsOnOneFileCountExactly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "l.db")
	var firewalls []*tollhouse.Firewall
	var wg sync.WaitGroup
	for range 2 {
		fw := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: openLedger(t, path), Classifier: keyword, MaxConversations: 1})
		firewalls = append(firewalls, fw)
		for i := range 50 {
			wg.Go(func() { inspect(t, fw, tollhouse.Input{Payload: []string{"hot", "fine"}[i%2], Conversation: "c"}) })
		}
	}
	wg.Wait()
	settle(t, firewalls...)
	if got := sessionOf(t, firewalls[0].Conversation("c")).Counts; got.Evaluations != 100 || got.Blocks != 50 {
		t.Errorf("got %+v", got)
	}
	if _, err := firewalls[0].Conversation("c").Reset(t.Context()); err != nil || sessionOf(t, firewalls[1].Conversation("c")).Elevated() {
		t.Errorf("the reset did not reach the other firewall: %v", err)
	}
}

func TestALockedLedgerRaisesThePostureAndLosesNoCount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "l.db")
	fw := newFirewall(t, keywordOnly+"\nbudget: {day_usd: 5}", tollhouse.Options{Ledger: openLedger(t, path), Classifier: keyword})
	in := tollhouse.Input{Payload: "fine", Conversation: "c", Thread: "t"}
	inspect(t, fw, in)
	settle(t, fw)
	lock, err := sqlite3.Open(path)
	if err == nil {
		err = lock.Exec(`PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE`)
	}
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if d := inspect(t, fw, in); d.Verdict != tollhouse.Pass || !d.Session.Elevated() || d.Session.Counts.Blocks != 0 {
			t.Errorf("got %+v", d)
		}
	}
	if g, err := fw.Reserve(t.Context(), tollhouse.Estimate{CostUSD: new(1.0)}); g.Code != "unavailable" || g.Granted || err != nil {
		t.Errorf("got %+v, %v", g, err)
	}
	if err := lock.Close(); err != nil {
		t.Fatal(err)
	}
	settle(t, fw)
	if s := sessionOf(t, fw.Conversation("c")); s.Counts.Evaluations != 4 || s.Elevated() || journeyOf(t, fw.Ledger(), "t").Task.Decisions != 4 {
		t.Errorf("got %+v", s)
	}
}

func TestADamagedSessionIsElevatedUntilReset(t *testing.T) {
	l := openLedger(t, ":memory:")
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: l, Classifier: keyword})
	if err := l.Shared().Of("Test").QueueSession("c", nil, func([]byte) ([]byte, error) { return []byte("{"), nil }).Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if d := inspect(t, fw, tollhouse.Input{Payload: "fine", Conversation: "c"}); !d.Session.Elevated() || d.Session.Counts.Blocks != 0 {
			t.Errorf("got %+v", d.Session)
		}
	}
	if s, err := fw.Conversation("c").Reset(t.Context()); err != nil || s.Elevated() {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestANewerStoredSessionIsElevatedAndLeftAlone(t *testing.T) {
	const newer = `{"v": 2, "counts": []}`
	l := openLedger(t, ":memory:")
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: l, Classifier: keyword})
	if err := l.Shared().Of("Test").QueueSession("c", nil, func([]byte) ([]byte, error) { return []byte(newer), nil }).Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	if d := inspect(t, fw, tollhouse.Input{Payload: "fine", Conversation: "c"}); !d.Session.Elevated() {
		t.Errorf("got %+v", d.Session)
	}
	settle(t, fw)
	if stored, err := l.Shared().Of("Test").Session(t.Context(), "c"); string(stored) != newer {
		t.Errorf("the ledger now holds %s, %v", stored, err)
	}
}

func TestPricesComeFromThePolicyThenTheFileThenTheTable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.json")
	if err := os.WriteFile(path, []byte(`{"gpt-4o": {"input_cost_per_token": 7e-6}, "o3": {"input_cost_per_token": 8e-6}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	fw := newFirewall(t, fmt.Sprintf("prices: {file: %q, models: {gpt-4o: {input: 0, output: 0}}}", path), tollhouse.Options{})
	for model, want := range map[string]string{"gpt-4o": `0,"price_source":"policy`, "o3": `8,"price_source":"file:p.json`,
		"gpt-4o-mini": `0.15,"price_source":"builtin:`, "mine": `null,"price_source":""`} {
		r, err := fw.Charge(t.Context(), tollhouse.Charge{Model: model, Usage: json.RawMessage(`{"input_tokens": 1000000}`)})
		if got, _ := json.Marshal(r); err != nil || !strings.HasPrefix(string(got), `{"cost_usd":`+want) {
			t.Errorf("%s: %s, %v", model, got, err)
		}
	}
	for _, usage := range []string{"", "{}", `{"input_tokens": 0, "output_tokens": 0}`} {
		if r, err := fw.Charge(t.Context(), tollhouse.Charge{Model: "o3", Usage: json.RawMessage(usage)}); r.CostUSD != nil || err != nil {
			t.Errorf("%q: %+v, %v", usage, r, err)
		}
	}
}

func TestReserve(t *testing.T) {
	for _, c := range []struct{ policy, model, code string }{
		{"", "mine", ""},
		{"budget: {task_usd: 1}", "gpt-4o", ""},
		{"budget: {task_usd: 0}", "gpt-4o", "over_budget"},
		{"budget: {day_usd: 0.001}", "gpt-4o", "over_budget"},
		{"budget: {task_usd: 1}", "mine", "unpriced"},
		{"budget: {task_usd: 1, allow_unpriced: true}", "mine", ""},
	} {
		l := openLedger(t, ":memory:")
		l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "t", ToPhase: "plan"})
		g, err := newFirewall(t, c.policy, tollhouse.Options{Ledger: l}).Reserve(ledger.WithVisit(t.Context(), "t", ""),
			tollhouse.Estimate{Model: c.model, InputTokens: 1000, OutputTokens: 1000})
		parked := journeyOf(t, l, "t").Task.State == ledger.StateParked
		if err != nil || g.Code != c.code || g.Granted != (c.code == "") || parked == g.Granted {
			t.Errorf("%+v: %+v, %v, parked %v", c, g, err, parked)
		}
	}
	if g, _ := newFirewall(t, "budget: {task_usd: 1}", tollhouse.Options{}).Reserve(t.Context(), tollhouse.Estimate{Model: "o3"}); g.Granted {
		t.Error("granted with no ledger to count it")
	}
}

func TestBadCostSettings(t *testing.T) {
	for policy, want := range map[string]string{
		"budget: {task_usd: -1}":                         "budget.task_usd",
		"prices: {models: {m: {input: 1}}}":              "give input and output",
		"prices: {models: {m: {input: 1, output: 1e9}}}": "prices.models.m.output",
		"prices: {file: absent.json}":                    "absent.json",
	} {
		p, err := tollhouse.ParsePolicy("agent.yaml", []byte(policy))
		if err == nil {
			_, err = tollhouse.New(p, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", policy, err, want)
		}
	}
}
