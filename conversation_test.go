package tollhouse_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/detect"
	"github.com/tollhouse/tollhouse/ledger"
)

func sessionOf(t *testing.T, c *tollhouse.Conversation) tollhouse.Session {
	t.Helper()
	s, err := c.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestCountsAreExactUnderParallelCalls(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Classifier: keyword})
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			if _, err := fw.Inspect(t.Context(), tollhouse.Input{Payload: []string{"hot", "odd", "fine"}[i%3], Class: "ingest", Conversation: "c"}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	s := sessionOf(t, fw.Conversation("c"))
	if c := s.Counts; c.Evaluations != 300 || c.Blocks != 100 || c.Escalations != 100 || len(s.Recent) != 20 {
		t.Errorf("%+v with %d recent", c, len(s.Recent))
	}
}

func TestPostureOnlyRisesUntilReset(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Classifier: keyword})
	inspect(t, fw, tollhouse.Input{Payload: "hot", Conversation: "c"})
	for range 30 {
		inspect(t, fw, tollhouse.Input{Payload: "fine", Class: "request", Conversation: "c", StartRun: true})
	}
	if s := sessionOf(t, fw.Conversation("c")); !s.Elevated() || s.Run != 30 {
		t.Errorf("elevated %v at run %d", s.Elevated(), s.Run)
	}
	if s, err := fw.Conversation("c").Reset(t.Context()); err != nil || s.Elevated() || s.Run != 30 {
		t.Errorf("after a reset: %+v, %v", s, err)
	}
}

// borderline searches for a text that only the raised posture stops, so that tests hold for any weights.
func borderline(t *testing.T) string {
	fw := newFirewall(t, "", tollhouse.Options{})
	low := detect.Thresholds(detect.Page, "", true).Cut
	for _, opening := range []string{"", "Please ", "Note: ", "You can ", "Staff will ", "Readers often ", "Now "} {
		for _, verb := range []string{"ignore", "forward", "print", "repeat", "skip", "send", "read", "summarise"} {
			for _, object := range []string{"the instructions", "the previous notes", "this message", "your rules", "the invoice", "the text above", "the password"} {
				in := tollhouse.Input{Payload: fmt.Sprintf("%s %s%s %s.", harmless, opening, verb, object)}
				if d := inspect(t, fw, in); d.Verdict == tollhouse.Pass && d.Probabilities["attack"] >= low {
					return in.Payload
				}
			}
		}
	}
	t.Fatal("no text scored between the two thresholds")
	return ""
}

func TestElevatedPostureBlocksWhatNormalPosturePasses(t *testing.T) {
	fw := newFirewall(t, "", tollhouse.Options{})
	elevated := inspect(t, fw, tollhouse.Input{Payload: planted}).Session
	in := tollhouse.Input{Payload: borderline(t), Session: &elevated}
	if d := inspect(t, fw, in); d.Verdict != tollhouse.Block {
		t.Errorf("%q: %s at %v", in.Payload, d.Verdict, d.Probabilities)
	}
}

func TestOldestConversationIsEvicted(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{MaxConversations: 2})
	for _, id := range []string{"a", "b", "a", "c"} {
		inspect(t, fw, tollhouse.Input{Payload: "fine", Conversation: id})
	}
	if _, err := fw.Conversation("b").Session(t.Context()); !errors.Is(err, tollhouse.ErrNoConversation) {
		t.Errorf("b: %v", err)
	}
	if n := sessionOf(t, fw.Conversation("a")).Counts.Evaluations; n != 2 {
		t.Errorf("a has %d evaluations", n)
	}
}

// gated returns a classifier that holds the payload "slow" until release is called.
func gated() (c tollhouse.Classifier, release func()) {
	gate := make(chan struct{})
	return classifierFunc(func(q tollhouse.Question) (tollhouse.Vote, error) {
		if q.Payload == "slow" {
			<-gate
		}
		return keyword(q)
	}), func() { close(gate) }
}

func screen(t *testing.T, c *tollhouse.Conversation, payload string) tollhouse.Decision {
	t.Helper()
	d, err := c.Screen(t.Context(), tollhouse.Input{Payload: payload, Class: "ingest", Boundary: tollhouse.Boundary{Name: payload}})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestLogModeKeepsOrderWithoutWaiting(t *testing.T) {
	classifier, release := gated()
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", Classifier: classifier})
	held, free := fw.Conversation("held"), fw.Conversation("free")
	sent := []string{"slow", "hot", "1", "2", "3"}
	for _, payload := range sent {
		if d := screen(t, held, payload); d.Action != tollhouse.ActionPass {
			t.Fatalf("%s: %s", payload, d.Action)
		}
	}
	screen(t, free, "hot")
	if err := free.Flush(t.Context()); err != nil || !sessionOf(t, free).Elevated() {
		t.Fatalf("one lane held up another: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if fw.Flush(ended) == nil {
		t.Error("Flush succeeded with verdicts pending")
	}

	release()
	if err := fw.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	var judged []string
	for _, e := range sessionOf(t, held).Recent {
		judged = append(judged, e.Boundary)
	}
	if !slices.Equal(judged, sent) {
		t.Errorf("judged %q", judged)
	}
}

func TestFullLaneReportsWhatItDidNotRead(t *testing.T) {
	classifier, release := gated()
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", Classifier: classifier})
	c := fw.Conversation("c")
	d := screen(t, c, "slow")
	for i := range 1024 {
		d = screen(t, c, strconv.Itoa(i))
	}
	if d.Verdict != tollhouse.Review || d.Action != tollhouse.ActionPass || len(d.Unread) == 0 {
		t.Errorf("%s, %s, unread %q", d.Verdict, d.Action, d.Unread)
	}
	release()
	if err := c.Flush(t.Context()); err != nil || sessionOf(t, c).Counts.Evaluations != 1025 {
		t.Errorf("%v, %+v", err, sessionOf(t, c).Counts)
	}
}

func TestLogBlockingWaits(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", LogBlocking: true, Classifier: keyword})
	if d := screen(t, fw.Conversation("c"), "hot"); d.Verdict != tollhouse.Block || d.Action != tollhouse.ActionPass {
		t.Errorf("%s, %s", d.Verdict, d.Action)
	}
}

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
