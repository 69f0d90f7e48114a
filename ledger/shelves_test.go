package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

// found returns the ids on all pages of a query, which must be as many as its count.
func found(t *testing.T, l *ledger.Ledger, q ledger.TaskQuery) (ids []string) {
	t.Helper()
	n, err := l.CountTasks(ctx, q, 1e6)
	ok(t, err)
	for q.Limit = 400; ; {
		page, next, err := l.Tasks(ctx, q)
		ok(t, err)
		for _, task := range page {
			ids = append(ids, task.ThreadID)
		}
		if q.Cursor = next; next == "" {
			equal(t, int64(len(ids)), n)
			return ids
		}
	}
}

func TestShelvedTasksAreFoundAsBefore(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l, random := s.open(t), rand.New(rand.NewPCG(1, 2))
		var ids []string
		for i := range 1600 {
			id, phase := fmt.Sprintf("%08x", random.Uint32()), "plan"
			if i == 40 {
				id, phase = "MÜNCHEN-Σ*[1]", "rare"
			}
			ids = append(ids, id)
			l.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: phase, Agent: name("a", min(i/2, 22)), At: at(i), Async: true})
			if i == 40 || i == 41 {
				l.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: name("last", i), At: at(i)})
				l.CloseTask(ctx, ledger.End{ThreadID: id, Status: name("Shipped", i), At: at(i)})
			}
		}
		flush(t, l)
		ok(t, ledger.Shelve(l, ctx))
		if n := s.number(t, `SELECT COUNT(*) FROM tollhouse_tasks WHERE shelf = 0`); n >= 512 {
			t.Fatalf("%d tasks are on no shelf", n)
		}
		check := func(q ledger.TaskQuery, want ...string) { t.Helper(); equal(t, found(t, l, q), want) }
		for _, q := range []ledger.TaskQuery{{Search: "münchen-ς*["}, {Search: "ü"}, {Visited: "rare"}, {Phase: "last40", Sort: "cost"}, {Status: "SHIPPED40"}} {
			check(q, ids[40])
		}
		check(ledger.TaskQuery{Phase: "rare"})
		check(ledger.TaskQuery{Agent: "a20"}, ids[41], ids[40])
		check(ledger.TaskQuery{Agent: "a20", Sort: "started"}, ids[41], ids[40])
		check(ledger.TaskQuery{Agent: "a21"}, ids[43], ids[42])
		check(ledger.TaskQuery{Search: "münchen", Status: "running"})
		for range 40 {
			from := random.IntN(6)
			part := ids[100+random.IntN(1500)][from : from+3+random.IntN(6-from)]
			want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.Contains(id, part) })
			check(ledger.TaskQuery{Search: strings.ToUpper(part), Ascending: true}, want...)
		}

		enter(l, ids[7], "rare") // It leaves its shelf, whose filter knows nothing of this.
		check(ledger.TaskQuery{Visited: "rare"}, ids[7], ids[40])
		check(ledger.TaskQuery{Phase: "rare", Status: "running"}, ids[7])

		ok(t, l.Close(ctx))
		s.exec(t, `DELETE FROM tollhouse_tasks WHERE shelf > 1`) // to keep the pruning short
		l = s.open(t)
		_, err := l.Prune(ctx, ledger.PruneQuery{Before: at(0)})
		ok(t, err)
		equal(t, s.number(t, `SELECT COUNT(DISTINCT shelf) FROM tollhouse_shelves`), 1)
		ok(t, l.Close(ctx))
		s.exec(t, `DROP TABLE tollhouse_shelves`)
		l = s.open(t)
		flush(t, l)
		ok(t, ledger.Shelve(l, ctx))
		check(ledger.TaskQuery{Search: "münchen"}, ids[40])
	})
}
