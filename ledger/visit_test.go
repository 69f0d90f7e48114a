package ledger_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// play records a script, one word a second: "+phase" or "+phase/key/parent/step"
// enters, "-key:status" exits and "=status" closes.
func play(l *ledger.Ledger, thread, script string) {
	for i, word := range strings.Fields(script) {
		switch rest := word[1:]; word[0] {
		case '+':
			f := strings.Split(rest+"///", "/")
			step := 0
			if f[3] != "" {
				step = int(f[3][0] - '0')
			}
			l.RecordEntry(ctx, ledger.Entry{ThreadID: thread, ToPhase: f[0], Key: f[1], Parent: f[2], Step: step, At: at(i)})
		case '-':
			key, status, _ := strings.Cut(rest, ":")
			l.RecordExit(ctx, ledger.Exit{ThreadID: thread, Key: key, Status: status, At: at(i)})
		case '=':
			l.CloseTask(ctx, ledger.End{ThreadID: thread, Status: rest, At: at(i)})
		}
	}
}

func TestJourneys(t *testing.T) {
	cases := []struct {
		name, script, route string
		state               ledger.State
		attempts, waited    int64 // of the first visit; seconds
	}{
		{"unkeyed", "+a +b +a", ">a a>b b>a*", "running", 1, 0},
		{"unkeyed replay", "+a +a +a", ">a*", "running", 1, 0},
		{"close", "+a +b =DONE", ">a a>b:DONE", "done", 1, 0},
		{"second close", "+a =parked =FAILED", ">a:parked", "parked", 1, 0},
		{"parked, then done", "+a =PARKED =DONE", ">a:PARKED", "done", 1, 0},
		{"entry after a close", "+a =DONE +a", ">a:DONE >a*", "running", 1, 0},
		{"unkeyed wait", "+a -:WAITING +a", ">a*", "running", 1, 1},
		{"self-loop", "+a/1 -1 +a/2 -2 +a/3", ">a a>a a>a*", "running", 1, 0},
		{"parallel", "+a/1 -1 +b/2 +c/3 -2", ">a a>b a>c*", "running", 1, 0},
		{"quick branch", "+a/1//1 -1 +b/2//2 -2 +c/3//2", ">a a>b a>c*", "running", 1, 0},
		{"close closes all", "+a/1 +b/2 +c =FAILED", ">a:FAILED >b:FAILED >c:FAILED", "failed", 1, 0},
		{"close after every exit", "+a/1 -1 =", ">a", "done", 1, 0},
		{"replay after the close", "+a/1 =DONE +a/1 -1 +a/1 =DONE", ">a:DONE", "done", 3, 0},
		{"retry", "+a/1 -1:FAILED +a/1 -1:failed +a/1 -1 +b/2", ">a a>b*", "running", 3, 0},
		{"retry of a failed task", "+a/1 =FAILED +a/1 -1 +b/2", ">a a>b*", "running", 2, 0},
		{"waiting", "+a/1 -1:WAITING", ">a:WAITING*", "waiting", 1, 0},
		{"resume", "+a/1 -1:WAITING -1:WAITING +a/1 -1 +b/2", ">a a>b*", "running", 1, 2},
		{"superseded", "+a/1 -1:WAITING +b/2", ">a:SUPERSEDED a>b*", "running", 1, 1},
		{"a branch waits", "+a/1//1 -1:WAITING +b/2//1 -2", ">a:WAITING* >b", "waiting", 1, 0},
		{"subgraph", "+a/1 +x/2/1 -2 +y/3/1 -3 -1 +b/4", ">a a>x x>y a>b*", "running", 1, 0},
		{"subgraph waits", "+a/1 +x/2/1 -2:WAITING", ">a* a>x:WAITING*", "waiting", 1, 0},
		{"subgraph superseded", "+a/1 +x/2/1 -2:WAITING -1:WAITING +b/3", ">a:SUPERSEDED a>x:SUPERSEDED a>b*", "running", 1, 1},
		{"second turn", "+a/1 -1 =DONE +a/2", ">a >a*", "running", 1, 0},
		{"unknown exit", "+a/1 -9", ">a*", "running", 1, 0},
	}
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				play(l, c.name, c.script)
				j := journey(t, l, c.name)
				equal(t, route(t, l, c.name), c.route)
				equal(t, j.Task.State, c.state)
				equal(t, j.Visits[0].Attempts, c.attempts)
				equal(t, j.Visits[0].Waited, time.Duration(c.waited)*time.Second)
			})
		}
	})
}

func TestTransitionColumns(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "a", Status: "ACTIVE", Note: "first", At: at(0)})
		l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "b", Status: "BUSY", Note: "kept", At: at(5)})
		l.CloseTask(ctx, ledger.End{ThreadID: "t", At: at(2)}) // The clock stepped back.
		flush(t, l)
		equal(t, l.Transitions(ctx, "t"), []ledger.Transition{
			{ID: 1, ThreadID: "t", ToPhase: "a", EnteredAt: at(0), ExitedAt: at(5), Status: "ACTIVE", Note: "first"},
			{ID: 2, ThreadID: "t", FromPhase: "a", ToPhase: "b", EnteredAt: at(5), ExitedAt: at(5), Status: "BUSY", Note: "kept"},
		})
	})
}

func TestEmptyCallsRecordNothing(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		enter(l, "", "a")
		enter(l, "t", "")
		play(l, "t", "-1 =DONE")
		tasks, _, err := l.Tasks(ctx, ledger.TaskQuery{})
		ok(t, err)
		equal(t, len(tasks), 0)
		_, err = l.Journey(ctx, "t", ledger.Page{})
		equal(t, errors.Is(err, ledger.ErrNoTask), true)
	})
}

func TestAwkwardText(t *testing.T) {
	huge := strings.Repeat("é", 1<<20)
	texts := []string{"a\x00b", "a\xffb", "a\xfeb", huge + "1", huge + "2", "'; DROP TABLE x; -- ? $1 %", "a\x1fb", "2026-03-01T09:00:00Z"}
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		together(len(texts), func(i int) {
			s := texts[i]
			l.RecordEntry(ctx, ledger.Entry{ThreadID: s, ToPhase: s, Status: s, Note: s, Key: s, Parent: s})
			l.RecordCharge(ctx, ledger.Charge{ThreadID: s, ID: s, Key: s, Model: s, Usage: []byte(s), NanoUSD: new(dollar)})
			l.RecordDecision(ctx, ledger.Decision{ThreadID: s, Boundary: s, Excerpt: s, Steps: []ledger.Step{{Name: s}}})
		})
		for _, s := range texts {
			j := journey(t, l, s)
			equal(t, []int64{j.Task.Visits, j.Task.Decisions, j.Visits[0].Cost.NanoUSD}, []int64{1, 1, dollar})
			equal(t, journey(t, l, j.Task.ThreadID).Task, j.Task) // A listed id finds its task.
		}
		equal(t, l.Stats().Dropped, 0)
	})
}

func TestLongJourneysArePaged(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		l.RecordDecision(ctx, ledger.Decision{ThreadID: "t"})
		for i := range 25 {
			enter(l, "t", name("p", i))
			l.RecordDecision(ctx, ledger.Decision{ThreadID: "t"})
		}
		flush(t, l)
		var got [][2]int
		for page := (ledger.Page{Limit: 10}); ; {
			j, err := l.Journey(ctx, "t", page)
			ok(t, err)
			got = append(got, [2]int{len(j.Visits), len(j.Decisions)})
			if page.After = j.Next; j.Next == 0 {
				break
			}
		}
		equal(t, got, [][2]int{{10, 11}, {10, 10}, {5, 5}})
	})
}

func TestInstrument(t *testing.T) {
	type state = ledger.Position
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		node := func(phase string, body func(context.Context, state) (state, error)) func(context.Context, state) (state, error) {
			return ledger.Instrument(l, phase, func(s state) state { return s }, body)
		}
		inner := node("inner", func(ctx context.Context, s state) (state, error) {
			thread, key := ledger.VisitFrom(ctx)
			l.RecordCharge(ctx, ledger.Charge{ThreadID: thread, Key: key, NanoUSD: new(dollar)})
			return s, nil
		})
		outcomes := []error{errors.New("down"), ledger.ErrWaiting, nil}
		for _, want := range outcomes {
			_, err := node("flaky", func(_ context.Context, s state) (state, error) { return s, want })(ctx, state{ThreadID: "t", Key: "1"})
			equal(t, errors.Is(err, want), true)
		}
		_, err := node("outer", inner)(ctx, state{ThreadID: "t"})
		ok(t, err)
		func() {
			defer func() { equal(t, recover(), any("boom")) }()
			_, _ = node("bad", func(context.Context, state) (state, error) { panic("boom") })(ctx, state{ThreadID: "t"})
		}()
		_, err = node("last", func(context.Context, state) (state, error) { return state{Status: "Done"}, nil })(ctx, state{ThreadID: "t"})
		ok(t, err)

		equal(t, route(t, l, "t"), ">flaky flaky>outer outer>inner outer>bad:FAILED bad>last:Done")
		j := journey(t, l, "t")
		equal(t, []int64{j.Visits[0].Attempts, j.Visits[2].Cost.NanoUSD}, []int64{2, dollar})
		equal(t, j.Task.State, ledger.StateDone)
	})
}

func TestObserver(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		var seen []ledger.Record
		l.Observe(func(ledger.Record) { panic("a broken observer") })
		l.Observe(func(r ledger.Record) { seen = append(seen, r) })
		enter(l, "t", "a")
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: "once"})
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: "once"})
		l.RecordDecision(ctx, ledger.Decision{ThreadID: "t", Verdict: "pass"})
		l.CloseTask(ctx, ledger.End{ThreadID: "t"})
		j := journey(t, l, "t")
		j.Visits[0].Cost = ledger.Cost{}
		equal(t, seen, []ledger.Record{{Charge: &j.Charges[0]}, {Decision: &j.Decisions[0]}, {Visit: &j.Visits[0]}})
	})
}

func TestLateDecisionBelongsToTheVisitOfItsTime(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		play(l, "t", "+a +b +c =DONE")
		l.RecordDecision(ctx, ledger.Decision{ThreadID: "t", Verdict: "block", At: at(1).Add(time.Millisecond)})
		flush(t, l)
		found, err := l.Decisions(ctx, ledger.DecisionQuery{ThreadID: "t"})
		ok(t, err)
		equal(t, found[0].VisitID, journey(t, l, "t").Visits[1].ID)
		equal(t, found[0].At.Equal(at(1).Add(time.Millisecond)), true)
	})
}
