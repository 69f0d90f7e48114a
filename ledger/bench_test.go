package ledger_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
	"github.com/tollhouse/tollhouse/ledger"
)

var phases = []string{"intake", "plan", "fetch", "draft", "check", "fetch", "draft", "check", "approve", "send"}

// enterPerCall is the baseline: a connection for each call, in WAL mode with
// SQLite's defaults, which finds the open row, closes it and adds the next.
func enterPerCall(path, thread, phase string) error {
	db, err := sqlite3.Open(path)
	if err != nil {
		return err
	}
	defer db.Close()
	now := sqlite3.Quote(time.Now().UTC().Format(time.RFC3339Nano))
	if err := errors.Join(db.BusyTimeout(5*time.Second), db.Exec(`PRAGMA journal_mode = WAL`)); err != nil {
		return err
	}
	open, _, err := db.Prepare(`SELECT transition_id, to_phase FROM task_transitions WHERE thread_id = ` + sqlite3.Quote(thread) +
		` AND exited_at IS NULL ORDER BY transition_id DESC LIMIT 1`)
	if err != nil {
		return err
	}
	var update, from string
	if open.Step() {
		update, from = fmt.Sprintf(`UPDATE task_transitions SET exited_at = %s WHERE transition_id = %d;`, now, open.ColumnInt64(0)), open.ColumnText(1)
	}
	if err := open.Close(); err != nil {
		return err
	}
	return db.Exec(update + fmt.Sprintf(`INSERT INTO task_transitions (thread_id, from_phase, to_phase, entered_at) VALUES (%s, %s, %s, %s)`,
		sqlite3.Quote(thread), sqlite3.Quote(from), sqlite3.Quote(phase), now))
}

// BenchmarkRecord walks tasks through ten phases. Only committed entries count.
func BenchmarkRecord(b *testing.B) {
	for _, writers := range []int{1, 64} {
		run := func(b *testing.B, record func(thread, phase string) bool) {
			var issued, committed atomic.Int64
			b.ResetTimer()
			together(writers, func(w int) {
				for i := 0; issued.Add(1) <= int64(b.N); i++ {
					if record(fmt.Sprint("task-", w, "-", i/len(phases)), phases[i%len(phases)]) {
						committed.Add(1)
					}
				}
			})
			b.StopTimer()
			b.ReportMetric(float64(committed.Load())/b.Elapsed().Seconds(), "entries/s")
		}
		through := func(b *testing.B, l *ledger.Ledger) {
			run(b, func(thread, phase string) bool {
				return l.RecordEntry(ctx, ledger.Entry{ThreadID: thread, ToPhase: phase})
			})
		}
		b.Run(fmt.Sprintf("writers=%d/per-call", writers), func(b *testing.B) {
			s := newFile(b)
			s.exec(b, `PRAGMA journal_mode = WAL;`+plainSchema)
			run(b, func(thread, phase string) bool { return enterPerCall(string(s), thread, phase) == nil })
		})
		b.Run(fmt.Sprintf("writers=%d/sqlite", writers), func(b *testing.B) { through(b, newFile(b).open(b)) })
		b.Run(fmt.Sprintf("writers=%d/postgres", writers), func(b *testing.B) { through(b, store(ledgertest.Postgres(b)).open(b)) })
	}
}

// BenchmarkRead reads ledgers of two sizes. Filling the larger takes minutes. To keep
// them between runs, set TOLLHOUSE_BENCH_DIR to a folder or TOLLHOUSE_BENCH_URL to a PostgreSQL database.
func BenchmarkRead(b *testing.B) {
	dir := cmp.Or(os.Getenv("TOLLHOUSE_BENCH_DIR"), b.TempDir())
	for _, visits := range ledgertest.Sizes(b) {
		b.Run(name("visits=", visits), func(b *testing.B) {
			s, tasks := store(ledgertest.Kept(b, dir, name("visits_", visits))), visits/len(phases)
			seed(b, s, tasks)
			l := s.readOnly(b)
			measure := func(what string, read func(i int) error) {
				b.Run(what, func(b *testing.B) {
					for i := 0; b.Loop(); i++ {
						ok(b, read(i))
					}
				})
			}
			measure("journey", func(i int) error {
				_, err := l.Journey(ctx, seededID(i*7919%tasks), ledger.Page{})
				return err
			})
			for what, q := range map[string]ledger.TaskQuery{"tasks": {}, "tasks-by-cost": {Sort: "cost"}, "tasks-blocked": {Blocked: true}} {
				measure(what, func(int) error { _, _, err := l.Tasks(ctx, q); return err })
			}
			measure("overview", func(int) error { _, err := l.Totals(ctx, time.Time{}); return err })
		})
	}
}

func seededID(i int) string { return fmt.Sprintf("task-%.16x", sha256.Sum256([]byte(name("", i)))) }

// seed records tasks of ten visits, ten charges and a decision, for 20 agents and 10,000 customers,
// unless they are there already. One in a hundred fails, and one early task alone is escalated.
func seed(b *testing.B, s store, tasks int) {
	l := s.open(b)
	if len(l.Transitions(ctx, seededID(tasks-1))) == 0 {
		noWait, cancel := context.WithCancel(ctx)
		cancel()
		for i := range tasks {
			thread, agent, verdict, route, status := seededID(i), name("agent-", i%20), "pass", phases, ledger.Done
			if i%100 == 3 {
				route, status = append(phases[:9:9], "retry"), ledger.Failed
			} else if i == 100 {
				route = append([]string{"escalate"}, phases[1:]...)
			} else if i%10 == 0 {
				verdict = "block"
			}
			for _, phase := range route {
				l.RecordEntry(noWait, ledger.Entry{ThreadID: thread, ToPhase: phase, Agent: agent})
			}
			for n := range 10 { // so that the smaller ledger has all the values too
				l.RecordCharge(noWait, ledger.Charge{ThreadID: thread, NanoUSD: new(int64(i % 977)), Tags: ledger.Tags{"customer": name("c", (10*i+n)%10_000)}})
			}
			l.RecordDecision(noWait, ledger.Decision{ThreadID: thread, Agent: agent, Boundary: "fetch", Verdict: verdict})
			l.CloseTask(noWait, ledger.End{ThreadID: thread, Status: status})
			if i%200 == 199 {
				flush(b, l)
			}
		}
		flush(b, l)
		ok(b, ledger.Shelve(l, ctx))
		if s.remote() {
			s.exec(b, `VACUUM ANALYZE`) // as the server does by itself within minutes
		}
	}
	ok(b, l.Close(ctx))
	equal(b, s.number(b, `SELECT COUNT(*) FROM task_transitions`), int64(tasks*len(phases)))
}
