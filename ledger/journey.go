package ledger

import (
	"context"
	"errors"
	"math"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

// ErrNoTask is returned for a task of which nothing was recorded.
var ErrNoTask = errors.New("no such task")

// maxAttached bounds the decisions, the charges and the gaps on a page of a journey.
const maxAttached = 10000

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
	Limit int   // visits; zero means 500, and the most is 10,000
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
	// Truncated says that the page has over 10,000 decisions or charges and
	// lists only so many. Costs and totals still count them all.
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

func (j *Journey) cut(p Page) {
	if limit := pageSize(p.Limit, 500, 10000); len(j.Visits) > limit {
		j.Visits, j.Next = j.Visits[:limit], j.Visits[limit-1].ID
	}
}

func (j *Journey) read(tx *ledgerdb.Tx, p Page) {
	thread := j.Task.ThreadID
	j.Visits = ledgerdb.All(tx, scanVisit, `SELECT `+visitColumns+` FROM task_transitions
		WHERE thread_id = ? AND transition_id > ? ORDER BY transition_id LIMIT ?`, thread, p.After, pageSize(p.Limit, 500, 10000)+1)
	j.cut(p)
	first, last := p.After+count(p.After > 0), int64(math.MaxInt64)
	if j.Next > 0 {
		last = j.Next
	}
	const within = ` WHERE thread_id = ? AND transition_id BETWEEN ? AND ? ORDER BY transition_id, `
	if j.Task.Decisions > 0 {
		j.Decisions = ledgerdb.All(tx, scanDecision, selectDecisions+within+`decision_id LIMIT ?`, thread, first, last, maxAttached+1)
	}
	if j.Task.Cost.Charges > 0 {
		j.Charges = ledgerdb.All(tx, scanCharge, selectCharges+tx.Charges()+within+`charge_id LIMIT ?`, thread, first, last, maxAttached+1)
		joinCosts(tx, j.Visits)
	}
	if j.Task.Dropped > 0 {
		j.Gaps = ledgerdb.All(tx, scanGap, `SELECT `+gapColumns+` FROM tollhouse_gaps WHERE thread_id = ? ORDER BY gap_id LIMIT ?`, thread, maxAttached)
	}
	j.Truncated = max(len(j.Decisions), len(j.Charges)) > maxAttached
	j.Decisions, j.Charges = j.Decisions[:min(len(j.Decisions), maxAttached)], j.Charges[:min(len(j.Charges), maxAttached)]
}

// readForeign reads a task that only another recorder has written.
func (j *Journey) readForeign(tx *ledgerdb.Tx, thread string, p Page) {
	t := task{Task: Task{ThreadID: thread}}
	for _, row := range transitions(tx, thread) {
		v := Visit{Transition: row, Attempts: 1}
		if t.adopt(&v); v.ID > p.After {
			j.Visits = append(j.Visits, v)
		}
	}
	j.Task = t.Task
	j.cut(p)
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
