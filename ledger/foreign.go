package ledger

import (
	"slices"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// This file reads what another recorder wrote in task_transitions.

// adopt builds the summaries and totals of its transitions, and leaves its rows as they are.
func adopt(tx *ledgerdb.Tx) {
	for after := int64(-1 << 63); ; {
		visits := ledgerdb.All(tx, scanVisit,
			`SELECT `+visitColumns+` FROM task_transitions WHERE transition_id > ? ORDER BY transition_id LIMIT 4096`, after)
		if len(visits) == 0 {
			return
		}
		g := newGroup(tx)
		for _, v := range visits {
			g.task(cleanID(v.ThreadID)).adopt(&v)
			g.tallyVisit(&v, 1)
			after = v.ID
		}
		g.save()
	}
}

func (t *task) adopt(v *Visit) {
	t.touch(v.EnteredAt)
	t.touch(v.ExitedAt)
	t.entered(v)
	if !v.ExitedAt.IsZero() {
		t.State = endState(v.Status)
	}
}

// readForeign reads a task that only it has written.
func (j *Journey) readForeign(tx *ledgerdb.Tx, thread string, p Page) {
	t, visits := task{Task: Task{ThreadID: thread}}, visitList(p)
	for _, row := range transitions(tx, thread) {
		v := Visit{Transition: row, Attempts: 1}
		if t.adopt(&v); v.ID > p.After {
			if p.Skip--; p.Skip < 0 {
				visits.add(v, 0)
			}
		}
	}
	j.Task = t.Task
	j.setVisits(visits)
}

// theirBudget is that recorder's own budget_ledger. Its shape and units are its
// own, so the cost of a task that it has charged is unknown, which is not zero.
type theirBudget struct {
	tx      *ledgerdb.Tx
	columns []string // none if there is no such table
	// ours says that task_transitions has our columns, and may have our rows.
	ours bool
}

func findTheirBudget(tx *ledgerdb.Tx, ready bool) theirBudget {
	if ready && tx.Charges() == "budget_ledger" {
		return theirBudget{}
	}
	return theirBudget{tx, tx.Columns("budget_ledger"), ready}
}

// charged returns those of the tasks that it recorded and has charges for.
func (b theirBudget) charged(threads ...string) map[string]bool {
	if len(b.columns) == 0 || len(threads) == 0 {
		return nil
	}
	var f filter
	for _, thread := range threads {
		f.args = append(f.args, thread)
	}
	among := ` IN (` + placeholders(len(threads)) + `)`
	f.add(b.ours, `visit_key IS NULL`)
	if slices.Contains(b.columns, "thread_id") {
		f.add(true, `thread_id IN (SELECT CAST(thread_id AS TEXT) FROM budget_ledger WHERE CAST(thread_id AS TEXT)`+among+`)`, f.args...)
	} else {
		f.add(true, `EXISTS (SELECT 1 FROM budget_ledger)`)
	}
	charged := map[string]bool{}
	b.tx.Query(func(r ledgerdb.Row) { charged[r.Text()] = true }, `SELECT DISTINCT thread_id FROM task_transitions WHERE thread_id`+among+f.sql, f.args...)
	return charged
}

func (b theirBudget) markTasks(tasks []Task) {
	threads := make([]string, len(tasks))
	for i, t := range tasks {
		threads[i] = t.ThreadID
	}
	charged := b.charged(threads...)
	for i, thread := range threads {
		tasks[i].Cost.Unpriced += count(charged[thread])
	}
}

// markVisits takes the visits of one task, and reports whether it was charged.
func (b theirBudget) markVisits(thread string, visits []Visit) bool {
	charged := b.charged(thread)[thread]
	for i, v := range visits {
		visits[i].Cost.Unpriced += count(charged && v.Key == "" && v.Cost.Charges == 0)
	}
	return charged
}

// markPhases goes by the oldest visit, since that recorder came first.
func (b theirBudget) markPhases(phases []Phase) {
	if len(b.columns) == 0 || b.tx.Int(`SELECT 1 FROM budget_ledger LIMIT 1`) == 0 ||
		b.tx.Int(`SELECT CASE WHEN visit_key IS NULL THEN 1 END FROM task_transitions ORDER BY transition_id LIMIT 1`) == 0 {
		return
	}
	for i := range phases {
		phases[i].Unpriced++
	}
}
