package ledger_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// Each page of a long task must be given the same account as when all of it is read.
func TestALongTasksAccountIsThatOfItsVisits(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l, random, open := s.open(t), rand.New(rand.NewPCG(3, 4)), []string{""}
		for i := range 1400 {
			switch key := open[random.IntN(len(open))]; random.IntN(4) {
			case 0:
				l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: name("p", random.IntN(5)), Key: name("k", i), Parent: key, At: at(i), Async: true})
				open = append(open, name("k", i))
			case 1:
				l.RecordExit(ctx, ledger.Exit{ThreadID: "t", Key: key, Status: []string{"", ledger.Failed, ledger.Waiting}[i%3], At: at(i), Async: true})
			case 2:
				l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Key: key, NanoUSD: new(int64(i%50 - 1)), ID: name("c", i/8), Provisional: true, At: at(i), Async: true})
			default:
				l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "again", Key: key, At: at(i), Async: true})
			}
		}
		compare := func(timed bool) {
			whole := journey(t, l, "t")
			want, err := l.Account(ctx, whole)
			ok(t, err)
			for skip := 0; skip < len(whole.Visits); skip += 100 {
				j, err := l.Journey(ctx, "t", ledger.Page{Skip: int64(skip), Limit: 100})
				ok(t, err)
				got, err := l.Account(ctx, j)
				ok(t, err)
				for i := range got.Phases {
					if !timed { // Open visits work on.
						got.Phases[i].Worked = want.Phases[i].Worked
					}
				}
				equal(t, got, ledger.Account{Visits: want.Visits[skip:][:len(j.Visits)], Phases: want.Phases})
				before, err := l.VisitsBefore(ctx, j.Task, j.Visits[0].ID)
				ok(t, err)
				equal(t, before, int64(skip))
			}
		}
		compare(false)
		l.CloseTask(ctx, ledger.End{ThreadID: "t", At: at(2000)})
		compare(true)
		const kept = `SELECT COALESCE(SUM(v0), 0) FROM tollhouse_rollups WHERE kind = 'phases of t'`
		equal(t, s.number(t, kept), journey(t, l, "t").Task.Visits)
		s.exec(t, `DELETE FROM tollhouse_rollups WHERE kind = 'phases of t' AND name = 'p1'`) // as if an older release had begun it
		compare(true)
		_, err := l.Prune(ctx, ledger.PruneQuery{Before: time.Now()})
		ok(t, err)
		equal(t, s.number(t, `SELECT COUNT(*) FROM tollhouse_rollups WHERE kind = 'phases of t'`), 0)
	})
}
