package ledger

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// A DecisionQuery selects decisions. Zero fields select everything.
type DecisionQuery struct {
	ThreadID, Conversation, Agent, ToolCallID string
	Boundary, Class, Category, Verdict, Mode  string
	// Outcome is as [Decision.Result] gives it, or "stopped" for any of [Stops], or "passed" for none.
	Outcome      string
	NoBoundary   bool      // only decisions whose boundary has no name
	Since, Until time.Time // Until is exclusive
	Before       int64     // the Seq of the last decision of the previous page
	After        int64     // the Seq of the first decision of the next page
	Limit        int       // zero means 50; at most 1,000
}

func (q DecisionQuery) outcomes() []string {
	switch q.Outcome {
	case "stopped":
		return Stops
	case "passed":
		return []string{""}
	}
	return []string{cleanName(q.Outcome)}
}

func (q DecisionQuery) filter() (f filter) {
	for _, c := range [][2]string{{"conversation_id", cleanID(q.Conversation)},
		{"boundary", cleanName(q.Boundary)}, {"class", cleanName(q.Class)}, {"category", cleanName(q.Category)},
		{"verdict", cleanName(q.Verdict)}, {"mode", cleanName(q.Mode)}, {"agent", cleanName(q.Agent)}} {
		f.add(c[1] != "", c[0]+` = ?`, c[1])
	}
	thread := cleanID(q.ThreadID)
	f.add(thread != "" && q.Agent == "", `thread_id = ?`, thread)
	f.add(thread != "" && q.Agent != "", `thread_id IN (?, ?)`, thread, apartID(thread, cleanName(q.Agent)))
	f.add(q.Conversation != "", `conversation_id <> ''`) // as its index is defined
	f.add(q.Agent != "" && thread == "", `agent <> ''`)
	f.add(q.Outcome != "" && q.Outcome != "passed", `outcome <> ''`)
	var outcomes []any
	for _, o := range q.outcomes() {
		outcomes = append(outcomes, o)
	}
	f.add(q.Outcome != "", `outcome IN (?`+strings.Repeat(", ?", len(outcomes)-1)+`)`, outcomes...)
	f.add(q.NoBoundary, `boundary = ''`)
	id, _ := json.Marshal(cleanID(q.ToolCallID)) // A string always can be.
	f.add(q.ToolCallID != "", `replace(detail, ?, '') <> detail`, `"tool_call_id":`+string(id))
	f.add(!q.Since.IsZero(), `decided_at >= ?`, q.Since.UnixMicro())
	f.add(!q.Until.IsZero(), `decided_at < ?`, q.Until.UnixMicro())
	return f
}

// Decisions returns a page of decisions, newest first.
func (l *Ledger) Decisions(ctx context.Context, q DecisionQuery) (page []Decision, err error) {
	f, order := q.filter(), "DESC"
	f.add(q.Before > 0, `decision_id < ?`, q.Before)
	if f.add(q.After > 0, `decision_id > ?`, q.After); q.After > 0 {
		order = "ASC"
	}
	err = l.read(ctx, func(tx *ledgerdb.Tx) {
		page = ledgerdb.All(tx, scanDecision, selectDecisions+` WHERE 1 = 1`+f.sql+` ORDER BY decision_id `+order+` LIMIT ?`,
			append(f.args, pageSize(q.Limit, 50, 1000))...)
	})
	if q.After > 0 {
		slices.Reverse(page)
	}
	return page, err
}

// CountDecisions returns how many decisions a query selects on all its pages.
// Unless the query names a task, conversation or call, or a part of a day, it reads no decision.
func (l *Ledger) CountDecisions(ctx context.Context, q DecisionQuery) (n int64, err error) {
	wholeDays := q.Since.Unix()%86400 == 0 && q.Until.Unix()%86400 == 0
	if q.ThreadID+q.Conversation+q.ToolCallID != "" || !wholeDays {
		f := q.filter()
		err = l.read(ctx, func(tx *ledgerdb.Tx) {
			n = tx.Int(`SELECT COUNT(*) FROM tollhouse_decisions WHERE 1 = 1`+f.sql, f.args...)
		})
		return n, err
	}
	fits := func(wanted, value string) bool { return wanted == "" || cleanName(wanted) == value }
	tallies, err := l.Tallies(ctx, q.Since, q.Until)
	for _, t := range tallies {
		if fits(q.Agent, t.Agent) && fits(q.Boundary, t.Boundary) && fits(q.Class, t.Class) && fits(q.Category, t.Category) && fits(q.Verdict, t.Verdict) &&
			fits(q.Mode, t.Mode) && (!q.NoBoundary || t.Boundary == "") && (q.Outcome == "" || slices.Contains(q.outcomes(), t.Outcome)) {
			n += t.Count
		}
	}
	return n, err
}
