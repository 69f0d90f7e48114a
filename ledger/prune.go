package ledger

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// pruneBatch is about how many rows one transaction removes, so that recording goes on meanwhile.
const pruneBatch = 1000

// A PruneQuery says what to remove.
type PruneQuery struct {
	Before time.Time
	// Open also removes tasks that still have an open visit.
	Open bool
	// Claims also removes what once rules remember, so that those calls can be made again.
	Claims bool
}

// Pruned counts what was removed.
type Pruned struct {
	Tasks         int64 `json:"tasks"`
	Visits        int64 `json:"visits"`
	Charges       int64 `json:"charges"`
	Decisions     int64 `json:"decisions"`
	Conversations int64 `json:"conversations"`
}

func (p *Pruned) add(q Pruned) {
	*p = Pruned{p.Tasks + q.Tasks, p.Visits + q.Visits, p.Charges + q.Charges, p.Decisions + q.Decisions, p.Conversations + q.Conversations}
}

// Prune removes, each one whole, the tasks and conversations that were last
// used before q.Before, and older rows that belong to no task. A conversation
// stays as long as any task in which it had a decision. Money that was spent
// still counts against the caps of its day and month. On an error it returns
// what was removed until then.
func (l *Ledger) Prune(ctx context.Context, q PruneQuery) (Pruned, error) {
	p := pruner{Ledger: l, before: q.Before.UnixMicro(), open: q.Open, claims: q.Claims}
	if l.db.Writers == 0 {
		return p.total, errReadOnly
	}
	err := l.catchUp(ctx)
	for _, step := range []func(context.Context) error{p.tasks, p.shelves, p.strays, p.reviews, p.conversations, p.marks, p.sums} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot prune the ledger: %w", err)
	}
	return p.total, err
}

type pruner struct {
	*Ledger
	before       int64
	open, claims bool
	total        Pruned
}

// remove runs one batch, and counts it if it commits.
func (p *pruner) remove(ctx context.Context, locks []string, fn func(*group, *Pruned)) error {
	var n Pruned
	err := p.db.Do(ctx, ledgerdb.Plan{Mode: ledgerdb.Write, Locks: locks}, func(tx *ledgerdb.Tx) error {
		g := newGroup(tx)
		g.noteHighestIDs()
		fn(g, &n)
		g.save()
		return nil
	})
	if err == nil {
		p.total.add(n)
	}
	return err
}

// A candidate is something old, and the number of rows that it holds.
type candidate struct {
	name          string
	rows, updated int64
}

// each pages through what find selects, so that nothing kept is read twice. It
// locks a batch and calls fn, which must check again that its row is old.
func (p *pruner) each(ctx context.Context, lock string, find func(after candidate) (string, []any), fn func(*group, *Pruned, string)) error {
	for after := (candidate{updated: math.MinInt64}); ; {
		var names, locks []string
		var rows int64
		query, args := find(after)
		err := p.read(ctx, func(tx *ledgerdb.Tx) {
			tx.Query(func(r ledgerdb.Row) {
				if rows < pruneBatch {
					after = candidate{r.Text(), r.Int(), r.Int()}
					names, locks, rows = append(names, after.name), append(locks, lock+after.name, lock+withoutAgent(after.name), lock+commonID(after.name)), rows+after.rows
				}
			}, query+` LIMIT 200`, args...)
		})
		if err != nil || len(names) == 0 {
			return err
		}
		err = p.remove(ctx, locks, func(g *group, n *Pruned) {
			for _, name := range names {
				fn(g, n, name)
			}
		})
		if err != nil {
			return err
		}
	}
}

func (p *pruner) tasks(ctx context.Context) error {
	for _, state := range states {
		err := p.each(ctx, taskLock, func(after candidate) (string, []any) {
			return `SELECT thread_id, visits + charges + decisions, updated_at FROM tollhouse_tasks
				WHERE state = ? AND (updated_at, thread_id) > (?, ?) AND updated_at < ? ORDER BY updated_at, thread_id`,
				[]any{string(state), after.updated, after.name, p.before}
		}, p.task)
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pruner) task(g *group, n *Pruned, thread string) {
	tx, t := g.tx, g.task(thread)
	if t.State == "" || t.UpdatedAt.UnixMicro() >= p.before || len(t.open.all) > 0 && !p.open {
		return
	}
	t.stored.Visits = 0 // Its own sums are deleted, not counted down.
	tx.Exec(`DELETE FROM tollhouse_rollups WHERE kind = ?`, phasesOf(thread))
	visits := map[int64]*Visit{}
	tx.Query(func(r ledgerdb.Row) {
		v := scanVisit(r)
		visits[v.ID] = &v
		g.tallyVisit(&v, -1)
	}, `SELECT `+visitColumns+` FROM task_transitions WHERE thread_id = ?`, thread)
	tx.Query(func(r ledgerdb.Row) {
		c := scanCharge(r)
		g.tallyCharge(visits[c.VisitID], &c, -1, 0)
	}, selectCharges+tx.Charges()+` WHERE thread_id = ?`, thread)
	tx.Query(func(r ledgerdb.Row) { g.tallyDecision(new(scanDecision(r)), -1) }, selectDecisions+` WHERE thread_id = ?`, thread)
	g.totals.Add(ledgerdb.States, -1, ledgerdb.Values{1}, string(t.State))
	for _, table := range []string{"task_transitions", tx.Charges(), "tollhouse_decisions", "tollhouse_gaps", "tollhouse_tasks"} {
		tx.Exec(`DELETE FROM `+table+` WHERE thread_id = ?`, thread)
	}
	tx.Exec(`DELETE FROM tollhouse_costs WHERE dimension = ? AND day = ? AND name = ?`, byTask, allTime, thread)
	n.add(Pruned{Tasks: 1, Visits: int64(len(visits)), Charges: t.Cost.Charges, Decisions: t.Decisions})
}

// strays removes the rows that belong to no task.
func (p *pruner) strays(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		err = p.remove(ctx, []string{taskLock}, func(g *group, n *Pruned) {
			tx := g.tx
			for _, c := range ledgerdb.All(tx, scanCharge, selectCharges+tx.Charges()+` WHERE thread_id = '' AND charged_at < ? LIMIT ?`, p.before, pruneBatch) {
				g.tallyCharge(nil, &c, -1, 0)
				tx.Exec(`DELETE FROM `+tx.Charges()+` WHERE charge_id = ?`, c.Seq)
				n.Charges++
			}
			for _, d := range ledgerdb.All(tx, scanDecision, selectDecisions+` WHERE thread_id = '' AND decided_at < ? LIMIT ?`, p.before, pruneBatch) {
				g.tallyDecision(&d, -1)
				tx.Exec(`DELETE FROM tollhouse_decisions WHERE decision_id = ?`, d.Seq)
				n.Decisions++
			}
			tx.Exec(`DELETE FROM tollhouse_gaps WHERE thread_id = '' AND last_at < ?`, p.before)
			// A live writer may yet need its row to learn whether a commit landed.
			tx.Exec(`DELETE FROM tollhouse_writers WHERE updated_at < ?`, min(p.before, time.Now().AddDate(0, 0, -7).UnixMicro()))
			more = n.Charges+n.Decisions > 0
		})
	}
	return err
}

// reviews goes before marks, or an approval could outlive the note that it was spent.
func (p *pruner) reviews(ctx context.Context) error {
	return p.remove(ctx, []string{taskLock}, func(g *group, _ *Pruned) {
		g.tx.Exec(`DELETE FROM tollhouse_reviews WHERE held_at < ? AND state <> ?`, p.before, ReviewFalseAlarm)
		g.tx.Exec(`UPDATE tollhouse_reviews SET sealed = NULL WHERE sealed IS NOT NULL AND held_at < ?`, p.before)
		g.tx.Exec(`DELETE FROM tollhouse_traces WHERE read_at < ?`, p.before)
	})
}

func (p *pruner) conversations(ctx context.Context) error {
	return p.each(ctx, conversationLock, func(after candidate) (string, []any) {
		return `SELECT conversation_id, 1, updated_at FROM tollhouse_conversations
			WHERE conversation_id > ? AND updated_at < ? ORDER BY conversation_id`, []any{after.name, p.before}
	}, func(g *group, n *Pruned, id string) {
		if !live(g.tx, id, fromMicros(p.before)) {
			n.Conversations += g.tx.Int(`DELETE FROM tollhouse_conversations WHERE conversation_id = ? AND updated_at < ? RETURNING 1`, id, p.before)
		}
	})
}

// doneScope begins the scopes that hold claims. It is followed by "task ", "conversation " or "ledger ", and which.
const doneScope = "done in "

// keeps reports whether an old scope is part of a task or a conversation that stays.
func (p *pruner) keeps(tx *ledgerdb.Tx, scope string) bool {
	if thread, ok := strings.CutPrefix(scope, doneScope+"task "); ok {
		return tx.Int(`SELECT 1 FROM tollhouse_tasks WHERE thread_id = ?`, thread) == 1
	}
	for _, prefix := range append([]string{doneScope + "conversation ", "hooked in "}, conversationScopes...) {
		if conversation, ok := strings.CutPrefix(scope, prefix); ok {
			return live(tx, conversation, fromMicros(p.before))
		}
	}
	return false
}

func (p *pruner) marks(ctx context.Context) error {
	return p.each(ctx, marksLock, func(after candidate) (string, []any) {
		var f filter
		f.add(true, `scope > ? AND updated_at < ?`, after.name, p.before)
		f.add(!p.claims, `substr(scope, 1, ?) <> ?`, len(doneScope), doneScope)
		return `SELECT scope, marks, updated_at FROM tollhouse_scopes WHERE 1 = 1` + f.sql + ` ORDER BY scope`, f.args
	}, func(g *group, _ *Pruned, scope string) {
		if !p.keeps(g.tx, scope) && g.tx.Int(`DELETE FROM tollhouse_scopes WHERE scope = ? AND updated_at < ? RETURNING 1`, scope, p.before) == 1 {
			g.tx.Exec(`DELETE FROM tollhouse_marks WHERE scope = ?`, scope)
		}
	})
}

// sums removes the sums of costs that have no charge left, once no cap can need them.
func (p *pruner) sums(ctx context.Context) error {
	return p.remove(ctx, nil, func(g *group, _ *Pruned) {
		g.tx.Exec(`DELETE FROM tollhouse_costs WHERE charges = 0 AND day < ?`, dayOf(time.Now())-31)
	})
}
