package ledger

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// ErrNoTask is returned for a task of which nothing was recorded.
var ErrNoTask = errors.New("no such task")

// Bounds on each list of a journey's page: its rows, and the bytes of free text in them.
const (
	maxListed     = 10000
	maxListedText = 8 << 20
)

// Transitions returns all of a task's visits, oldest first. A store that is
// fresh or unreadable gives none; [Ledger.Check] tells which.
func (l *Ledger) Transitions(ctx context.Context, threadID string) []Transition {
	var rows []Transition
	if l == nil {
		return nil
	}
	err := l.readAny(ctx, func(tx *ledgerdb.Tx, _ bool) error {
		rows = transitions(tx, cleanID(threadID))
		return nil
	})
	if err != nil {
		return nil
	}
	return rows
}

func transitions(tx *ledgerdb.Tx, thread string) []Transition {
	return ledgerdb.All(tx, scanTransition, `SELECT `+transitionColumns+` FROM task_transitions WHERE thread_id = ? ORDER BY transition_id`, thread)
}

// A Page selects a part of a journey.
type Page struct {
	After int64 // the Next of the previous page
	Skip  int64 // visits to leave out after that
	Limit int   // visits; zero means 500, and the most is 10,000 or 8 MiB of notes
}

// A Journey is a task's totals and a page of its visits, oldest first, with
// what happened in them. What belongs to no visit is on the first page.
type Journey struct {
	Task      Task       `json:"task"`
	Visits    []Visit    `json:"visits"`
	Decisions []Decision `json:"decisions"` // by visit, then oldest first
	Charges   []Charge   `json:"charges"`   // likewise
	Gaps      []Gap      `json:"gaps"`
	// Next is the After of the next page, or 0 on the last.
	Next int64 `json:"next"`
	// Truncated says that the page lists only the first 10,000, or 8 MiB, of its
	// decisions or charges. Costs and totals still count them all.
	Truncated bool `json:"truncated"`
}

// Journey returns a page of one task's journey, or [ErrNoTask].
func (l *Ledger) Journey(ctx context.Context, threadID string, p Page) (*Journey, error) {
	thread := cleanID(threadID)
	j := &Journey{}
	err := l.readAny(ctx, func(tx *ledgerdb.Tx, ready bool) error {
		if thread == "" {
			return nil
		}
		if ready {
			tx.Query(func(r ledgerdb.Row) { j.Task = scanTask(r) }, `SELECT `+taskColumns+` FROM tollhouse_tasks WHERE thread_id = ?`, thread)
		}
		if j.Task.State != "" {
			j.read(tx, p)
		} else if tx.Has("task_transitions") {
			j.readForeign(tx, thread, p)
		}
		if j.Task.State != "" {
			j.Task.Cost.Unpriced += count(findTheirBudget(tx, ready).markVisits(thread, j.Visits))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if j.Task.State == "" {
		return nil, ErrNoTask
	}
	return j, nil
}

// Ending returns the id of the visit in which a task failed or was parked, or 0.
func (l *Ledger) Ending(ctx context.Context, t Task) (visit int64, err error) {
	if t.State != StateFailed && t.State != StateParked {
		return 0, nil
	}
	return l.readNumber(ctx, `SELECT transition_id FROM task_transitions WHERE thread_id = ? AND to_phase = ?
		ORDER BY thread_id DESC, transition_id DESC LIMIT 1`, t.ThreadID, t.Phase)
}

// VisitsBefore counts a task's visits that came before one of them. It returns 0 for a visit that is not the task's.
func (l *Ledger) VisitsBefore(ctx context.Context, t Task, visit int64) (int64, error) {
	return l.readNumber(ctx, `SELECT COUNT(*) FROM task_transitions WHERE thread_id = ?
		AND transition_id < (SELECT transition_id FROM task_transitions WHERE transition_id = ? AND thread_id = ?)`, t.ThreadID, visit, t.ThreadID)
}

func (l *Ledger) readNumber(ctx context.Context, sql string, args ...any) (n int64, err error) {
	err = l.readAny(ctx, func(tx *ledgerdb.Tx, _ bool) error { n = tx.Int(sql, args...); return nil })
	return n, err
}

// A list takes rows until it has its limit of them or of text.
type list[T any] struct {
	limit, text int
	rows        []T
	full        bool // a row was left out
}

func (l *list[T]) add(row T, text int) {
	if l.text += text; len(l.rows) == l.limit || l.text > maxListedText {
		l.full = true
	} else {
		l.rows = append(l.rows, row)
	}
}

func visitList(p Page) *list[Visit] { return &list[Visit]{limit: pageSize(p.Limit, 500, maxListed)} }

func (j *Journey) setVisits(visits *list[Visit]) {
	if j.Visits = visits.rows; visits.full {
		j.Next = j.Visits[len(j.Visits)-1].ID
	}
}

func (j *Journey) read(tx *ledgerdb.Tx, p Page) {
	thread, visits := j.Task.ThreadID, visitList(p)
	if p.Skip > 0 {
		p.After = cmp.Or(tx.Int(`SELECT transition_id FROM task_transitions WHERE thread_id = ? AND transition_id > ?
			ORDER BY transition_id LIMIT 1 OFFSET ?`, thread, p.After, p.Skip-1), math.MaxInt64-1)
	}
	tx.Query(func(r ledgerdb.Row) { v := scanVisit(r); visits.add(v, min(len(v.Note), maxNote)) }, `SELECT `+visitColumns+` FROM task_transitions
		WHERE thread_id = ? AND transition_id > ? ORDER BY transition_id LIMIT ?`, thread, p.After, visits.limit+1)
	j.setVisits(visits)
	first, last := p.After+count(p.After > 0), cmp.Or(j.Next, math.MaxInt64)
	const within = ` WHERE thread_id = ? AND transition_id BETWEEN ? AND ? ORDER BY transition_id, `
	decisions, charges := list[Decision]{limit: maxListed}, list[Charge]{limit: maxListed}
	if j.Task.Decisions > 0 {
		tx.Query(func(r ledgerdb.Row) { d := scanDecision(r); decisions.add(d, len(d.Excerpt)+16*len(d.Spans)) },
			selectDecisions+within+`decision_id LIMIT ?`, thread, first, last, maxListed+1)
	}
	if j.Task.Cost.Charges > 0 {
		tx.Query(func(r ledgerdb.Row) { c := scanCharge(r); charges.add(c, len(c.Usage)) },
			selectCharges+tx.Charges()+within+`charge_id LIMIT ?`, thread, first, last, maxListed+1)
		joinCosts(tx, j.Visits)
	}
	if j.Task.Dropped > 0 {
		j.Gaps = ledgerdb.All(tx, scanGap, `SELECT gap_id, `+gapColumns+` FROM tollhouse_gaps WHERE thread_id = ? ORDER BY gap_id LIMIT ?`, thread, maxListed)
	}
	j.Decisions, j.Charges, j.Truncated = decisions.rows, charges.rows, decisions.full || charges.full
}

// joinCosts fills in the cost and tokens of one task's visits, which are in order.
func joinCosts(tx *ledgerdb.Tx, visits []Visit) {
	if len(visits) == 0 {
		return
	}
	byID := make(map[int64]*Visit, len(visits))
	for i := range visits {
		byID[visits[i].ID] = &visits[i]
	}
	tx.Query(func(r ledgerdb.Row) {
		if v := byID[r.Int()]; v != nil {
			v.Cost, v.Tokens = Cost{r.Int(), r.Int(), r.Int()}, scanTokens(r)
		}
	}, `SELECT transition_id, CAST(SUM(nano_usd) AS BIGINT), COUNT(*), COUNT(*) - COUNT(nano_usd),
		CAST(SUM(input_tokens) AS BIGINT), CAST(SUM(cache_read_tokens) AS BIGINT), CAST(SUM(cache_write_tokens) AS BIGINT),
		CAST(SUM(cache_write_1h_tokens) AS BIGINT), CAST(SUM(output_tokens) AS BIGINT), CAST(SUM(reasoning_tokens) AS BIGINT)
		FROM `+tx.Charges()+` WHERE thread_id = ? AND transition_id BETWEEN ? AND ? GROUP BY transition_id`,
		visits[0].ThreadID, visits[0].ID, visits[len(visits)-1].ID)
}
