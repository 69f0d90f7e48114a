package ledger_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

func TestHeldTextIsSealedAndErased(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("TOLLHOUSE_REVIEW_KEY", "")
	onBoth(t, func(t *testing.T, s store) {
		in, replica := s.open(t).Inbox(), s.open(t)
		sealed, err := in.Seal("kept", []byte("the words"))
		ok(t, err)
		later, soon := time.Now().Add(time.Hour), time.Now().Add(time.Minute)
		for _, r := range []ledger.Review{{ID: "kept", EraseAt: later}, {ID: "kept", EraseAt: later}, {ID: "due", EraseAt: soon}} {
			r.State, r.At, r.Expires, r.Sealed = ledger.ReviewPending, time.Now(), r.EraseAt, sealed
			in.Hold(ctx, r)
		}
		in.Trace("c", sealed, soon)
		_, err = in.Count(ctx, ledger.ReviewQuery{})
		ok(t, err)
		db := s.sql(t)
		for _, statement := range []string{`UPDATE tollhouse_reviews SET erase_at = 1, expires_at = 1 WHERE id = 'due'`, `UPDATE tollhouse_traces SET erase_at = 1`} {
			_, err = db.ExecContext(ctx, statement)
			ok(t, err)
		}

		all, err := replica.Inbox().Reviews(ctx, ledger.ReviewQuery{})
		ok(t, err)
		if len(all) != 2 || all[0].State != ledger.ReviewExpired || all[0].Sealed != nil || all[1].Times != 2 {
			t.Fatalf("the reviews are %+v", all)
		}
		if plain, err := replica.Inbox().Unseal("kept", all[1].Sealed); err != nil || string(plain) != "the words" {
			t.Errorf("a replica reads %q, %v", plain, err)
		}
		if _, err := in.Unseal("another", sealed); err == nil {
			t.Error("the text opens as another review's")
		}

		s.open(t)
		var left int
		ok(t, db.QueryRowContext(ctx, `SELECT COUNT(sealed) + (SELECT COUNT(*) FROM tollhouse_traces) FROM tollhouse_reviews`).Scan(&left))
		if left != 1 {
			t.Errorf("after a start, the store has %d sealed values, want 1", left)
		}
	})
}

func TestTheKeyIsPrivateAndCanComeFromTheEnvironment(t *testing.T) {
	t.Setenv("TOLLHOUSE_REVIEW_KEY", "")
	s := newFile(t)
	first, other := s.open(t).Inbox(), newFile(t).open(t).Inbox()
	byFile, err := first.Seal("", []byte("x"))
	ok(t, err)
	if info, err := os.Stat(string(s) + ".key"); err != nil || os.PathSeparator == '/' && info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}
	if _, err := other.Unseal("", byFile); err == nil || !strings.Contains(err.Error(), "TOLLHOUSE_REVIEW_KEY") {
		t.Errorf("under another key: %v", err)
	}
	t.Setenv("TOLLHOUSE_REVIEW_KEY", "one secret for every replica\n")
	shared, err := first.Seal("", []byte("x"))
	ok(t, err)
	_, err = other.Unseal("", shared)
	ok(t, err)
	_, err = first.Unseal("", byFile)
	ok(t, err)
	t.Setenv("TOLLHOUSE_REVIEW_KEY", "short")
	if _, err := first.Seal("", nil); err == nil {
		t.Error("a short key was used")
	}
}

func TestAKeyFileAsAnEditorSavesIt(t *testing.T) {
	t.Setenv("TOLLHOUSE_REVIEW_KEY", "")
	with := func(key string) ledger.Inbox {
		s := newFile(t)
		ok(t, os.WriteFile(string(s)+".key", []byte(key), 0o600))
		return s.open(t).Inbox()
	}
	sealed, err := with("one secret for every replica").Seal("", []byte("x"))
	ok(t, err)
	_, err = with("\ufeffone secret for every replica \r\n").Unseal("", sealed)
	ok(t, err)
	if _, err := with(strings.Repeat("\n", 20)).Seal("", nil); err == nil {
		t.Error("an empty key was used")
	}
}

func TestDecisionsAreCountedByOutcome(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		today := time.Now().UTC().Truncate(24 * time.Hour)
		for _, d := range []ledger.Decision{
			{Verdict: "block", Boundary: "mail", At: today.Add(-time.Hour)},
			{Verdict: "review", Mode: "log", Outcome: "outage", ToolCallID: "100%", Steps: []ledger.Step{{Name: "judge", Outcome: "outage"}}},
			{Verdict: "block", Outcome: "held", Boundary: "refund", ToolCallID: "100"},
			{Verdict: "pass", Boundary: "mail"},
		} {
			d.ThreadID = "t"
			l.RecordDecision(ctx, d)
		}
		for q, want := range map[ledger.DecisionQuery]int{
			{}: 4, {Outcome: "stopped"}: 2, {Outcome: "attack"}: 1, {Outcome: "passed"}: 1, {Outcome: "held"}: 1, {NoBoundary: true}: 1,
			{Outcome: "stopped", Since: today}: 1, {Until: today}: 1, {ToolCallID: "100"}: 1, {ThreadID: "t", Boundary: "mail"}: 2,
		} {
			page, err := l.Decisions(ctx, q)
			ok(t, err)
			if n, err := l.CountDecisions(ctx, q); err != nil || int(n) != want || len(page) != want {
				t.Errorf("%+v: %d counted and %d listed, want %d (%v)", q, n, len(page), want, err)
			}
		}
		totals, err := l.Totals(ctx, today)
		ok(t, err)
		if judge := totals.Checks[0]; judge.LastOutage.IsZero() || judge.LastRun != judge.LastOutage || totals.Hours[0].Blocks != 1 {
			t.Errorf("the totals are %+v", totals)
		}
	})
}
