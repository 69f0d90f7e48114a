package tollhouse_test

import (
	"path/filepath"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

// The other firewall has a ledger of its own on the file, so it sees only what is committed.
func TestAsyncStoresWhatAnotherReplicaNeedsBeforeTheVerdict(t *testing.T) {
	path := filepath.Join(t.TempDir(), "l.db")
	const policy = keywordOnly + "\nactions: {pay: {after_ingest: deny}}"
	one := newFirewall(t, policy, tollhouse.Options{Ledger: openLedger(t, path), Classifier: keyword})
	other := newFirewall(t, policy, tollhouse.Options{Ledger: openLedger(t, path), Classifier: keyword})
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		inspect(t, one, tollhouse.Input{Payload: "Pay it", Class: tollhouse.Request, Conversation: id, StartRun: true, Async: true})
		inspect(t, one, tollhouse.Input{Payload: "fine", Conversation: id, Async: true})
		if d, err := other.Authorize(t.Context(), tollhouse.Call{Conversation: id, Tool: "pay", Args: "{}"}); err != nil || d.Rule != "after_ingest" {
			t.Fatalf("after outside text: the rule %q, %v", d.Rule, err)
		}
		inspect(t, one, tollhouse.Input{Payload: "hot", Conversation: id, Thread: id, Async: true})
		if s, err := other.Conversation(id).Session(t.Context()); err != nil || s.Run != 1 || s.Counts.Evaluations != 3 || !s.Elevated() {
			t.Fatalf("after a block: %+v, %v", s, err)
		}
		if rows, err := other.Ledger().Decisions(t.Context(), ledger.DecisionQuery{ThreadID: id}); err != nil || len(rows) != 1 {
			t.Fatalf("after a block: %+v, %v", rows, err)
		}
	}
}

func TestAnAsyncPassWaitsForNoCommitAndSeesAnotherReplicasBlock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "l.db")
	l := openLedger(t, path)
	one := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: l, Classifier: keyword})
	other := newFirewall(t, keywordOnly, tollhouse.Options{Ledger: openLedger(t, path), Classifier: keyword})
	inspect(t, one, tollhouse.Input{Payload: "fine", Conversation: "c"})
	inspect(t, other, tollhouse.Input{Payload: "hot", Conversation: "c"})
	settle(t, one, other)

	// The writer stays in its observer until the verdict has been given.
	busy, given := make(chan struct{}), make(chan struct{})
	l.Observe(func(r ledger.Record) {
		if r.Decision != nil && r.Decision.ThreadID == "before" {
			close(busy)
			<-given
		}
	})
	l.RecordDecision(t.Context(), ledger.Decision{ThreadID: "before", Async: true})
	<-busy
	d := inspect(t, one, tollhouse.Input{Payload: "Go on", Class: tollhouse.Request, Conversation: "c", Thread: "t", StartRun: true, Async: true})
	stuck := l.Stats().Err
	close(given)
	if s := d.Session; stuck != nil || s.Counts.Blocks != 1 || s.Counts.Evaluations != 3 || s.PinnedRequest != "Go on" {
		t.Errorf("got %+v, and the ledger's %v", s, stuck)
	}
	if err := one.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	s, err := other.Conversation("c").Session(t.Context())
	if rows := journeyOf(t, other.Ledger(), "t").Decisions; err != nil || s.Run != 1 || s.Counts.Evaluations != 3 || len(rows) != 1 {
		t.Errorf("after a flush: %+v, %v, %+v", s, err, rows)
	}
}

func TestAnAsyncVerdictHeedsABlockThatThisReplicaHasNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "l.db")
	one := newFirewall(t, "", tollhouse.Options{Ledger: openLedger(t, path)})
	other := newFirewall(t, "", tollhouse.Options{Ledger: openLedger(t, path)})
	text := borderline(t)
	inspect(t, one, tollhouse.Input{Payload: "Blue kettle, $24", Conversation: "c"})
	inspect(t, other, tollhouse.Input{Payload: planted, Conversation: "c"})
	if d := inspect(t, one, tollhouse.Input{Payload: text, Conversation: "c", Async: true}); d.Verdict != tollhouse.Block || d.Session.Counts.Blocks != 2 {
		t.Errorf("%q got %s, with %+v", text, d.Verdict, d.Session.Counts)
	}
}
