package ledger

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// ErrBadQuery is wrapped by the error for an unknown sort or a damaged cursor.
var ErrBadQuery = errors.New("bad query")

// A State is where a task stands, whatever words its pipeline uses.
type State string

// The states.
const (
	StateRunning State = "running"
	StateWaiting State = "waiting" // on a person
	StateDone    State = "done"
	StateParked  State = "parked"
	StateFailed  State = "failed"
)

var states = []State{StateRunning, StateWaiting, StateDone, StateParked, StateFailed}

func (s State) ended() bool { return s == StateDone || s == StateParked || s == StateFailed }

// A Task sums up one journey.
type Task struct {
	ThreadID  string        `json:"thread_id"`
	State     State         `json:"state"`
	Status    string        `json:"status"` // the last given at an entry or a close; may be empty
	Phase     string        `json:"phase"`  // the last entered, or the one that it ended in
	StartedAt time.Time     `json:"started_at"`
	UpdatedAt time.Time     `json:"updated_at"`
	Visits    int64         `json:"visits"`
	Waited    time.Duration `json:"waited_ns"` // summed over its visits
	Dropped   int64         `json:"dropped"`   // events lost in gaps
	Decisions int64         `json:"decisions"`
	Blocks    int64         `json:"blocks"`
	Cost      Cost          `json:"cost"`
	Tokens    Tokens        `json:"tokens"`
	Agent     string        `json:"agent,omitempty"`
	Tags      Tags          `json:"tags,omitempty"`
	Note      string        `json:"note,omitempty"` // why it ended
}

const taskColumns = `thread_id, state, status, phase, started_at, updated_at, visits, waited_us, dropped,
	decisions, blocks, nano_usd, charges, unpriced, ` + tokenColumns + `, agent, tags, note`

func scanTask(r ledgerdb.Row) Task {
	return Task{r.Text(), State(r.Text()), r.Text(), r.Text(), fromMicros(r.Int()), fromMicros(r.Int()),
		r.Int(), micros(r.Int()), r.Int(), r.Int(), r.Int(), Cost{r.Int(), r.Int(), r.Int()}, scanTokens(r),
		r.Text(), decodeTags(r.Text()), r.Text()}
}

// A TaskQuery selects tasks. Zero fields select everything.
type TaskQuery struct {
	Search       string // a part of the thread id, in any letter case
	Status       string // a State or a status of the pipeline's own, in any letter case
	Phase        string
	Agent        string
	Visited      string        // a phase that the task has entered at any time
	Blocked      bool          // only tasks with a block
	Stuck        time.Duration // only running tasks that have been silent this long
	Since, Until time.Time     // bounds on UpdatedAt; Until is exclusive
	Sort         string        // "updated" (the default), "started" or "cost"
	Ascending    bool
	Cursor       string // what the previous page returned as next
	Limit        int    // zero means 50; at most 1,000

	concerns *string // an agent: only its tasks, and those that name none
}

// StuckTasks returns the first 1,000 running tasks that went silent since a time, and are an agent's or name none.
func (in Inbox) StuckTasks(ctx context.Context, agent string, silent time.Duration, since time.Time) ([]Task, error) {
	tasks, _, err := in.l.Tasks(ctx, TaskQuery{Stuck: silent, Since: since, Ascending: true, Limit: 1000, concerns: &agent})
	return tasks, err
}

// Tasks returns a page of tasks, and the cursor of the next page if there is one.
func (l *Ledger) Tasks(ctx context.Context, q TaskQuery) (page []Task, next string, err error) {
	column, ok := map[string]string{"": "updated_at", "updated": "updated_at", "started": "started_at", "cost": "nano_usd"}[q.Sort]
	if !ok {
		return nil, "", fmt.Errorf("%w: unknown sort %.40q: use updated, started or cost", ErrBadQuery, q.Sort)
	}
	direction, beyond := " DESC", "<"
	if q.Ascending {
		direction, beyond = "", ">"
	}
	f, wanted := q.filter(l.db.Contains)
	if q.Cursor != "" {
		text, bad := base64.RawURLEncoding.DecodeString(q.Cursor)
		number, thread, _ := strings.Cut(string(text), " ")
		n, err := strconv.ParseInt(number, 10, 64)
		if bad != nil || err != nil {
			return nil, "", fmt.Errorf("%w: the cursor is not one that a page gave: start from the first page", ErrBadQuery)
		}
		f.add(true, `(`+column+`, thread_id) `+beyond+` (?, ?)`, n, cleanID(thread))
	}
	// Each index begins with the state, so one serves filtered and unfiltered
	// pages alike. Ids are picked first, which an index can do without the rows.
	limit := pageSize(q.Limit, 50, 1000)
	order := func(key string) string {
		return ` ORDER BY ` + key + direction + `, thread_id` + direction + ` LIMIT ` + strconv.Itoa(limit+1)
	}
	err = l.read(ctx, func(tx *ledgerdb.Tx) {
		var parts []string
		var args []any
		shelves := catalogue{}
		for _, state := range wanted {
			within, shelved := q.within(tx, shelves, state, f)
			key := column
			if shelved { // The sum keeps the planner from walking a whole index for its order.
				key += ` + 0`
			}
			parts, args = append(parts, `SELECT * FROM (SELECT thread_id, `+column+within.sql+order(key)+`) AS t`), append(args, within.args...)
		}
		page = ledgerdb.All(tx, scanTask, `SELECT `+taskColumns+` FROM tollhouse_tasks WHERE thread_id IN
			(SELECT thread_id FROM (`+strings.Join(parts, ` UNION ALL `)+order(column)+`) AS picked)`+order(column), args...)
		findTheirBudget(tx, true).markTasks(page)
	})
	if len(page) > limit {
		page = page[:limit]
		next = q.CursorAt(page[limit-1])
	}
	return page, next, err
}

// CursorAt returns the cursor of the tasks that come after t. With Ascending flipped, it gives those before.
func (q TaskQuery) CursorAt(t Task) string {
	key := t.UpdatedAt.UnixMicro()
	switch q.Sort {
	case "started":
		key = t.StartedAt.UnixMicro()
	case "cost":
		key = t.Cost.NanoUSD
	}
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", key, t.ThreadID))
}

// CountTasks counts the tasks that q selects on all its pages, up to most.
func (l *Ledger) CountTasks(ctx context.Context, q TaskQuery, most int) (n int64, err error) {
	f, wanted := q.filter(l.db.Contains)
	err = l.read(ctx, func(tx *ledgerdb.Tx) {
		shelves := catalogue{}
		for _, state := range wanted {
			within, shelved := q.within(tx, shelves, state, f)
			within.add(q.Agent != "" && !shelved, `agent <> ''`) // A count needs no order, so an index of running tasks serves.
			n += tx.Int(`SELECT COUNT(*) FROM (SELECT 1`+within.sql+` LIMIT ?) AS t`, append(within.args, int64(most)-n)...)
		}
	})
	return n, err
}

// within returns the FROM and WHERE of the tasks in one state that pass f, and whether it names their shelves.
func (q TaskQuery) within(tx *ledgerdb.Tx, c catalogue, state State, f filter) (_ filter, shelved bool) {
	f = filter{` FROM tollhouse_tasks WHERE state = '` + string(state) + `'` + f.sql, slices.Clone(f.args)}
	f.add(q.Agent != "" && state != StateRunning, `agent <> '' AND state <> 'running'`) // as its index is defined
	shelves := c.narrow(tx, q.terms(state))
	if shelves != nil {
		f.add(true, `shelf IN (`+placeholders(len(shelves))+`)`, shelves...)
	}
	return f, shelves != nil
}

// fold returns the same for texts that differ only in letter case.
func fold(s string) []rune {
	runes := []rune(s)
	for i, r := range runes {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			runes[i] = min(runes[i], other)
		}
	}
	return runes
}

// ownStatus returns the status that q asks for, unless that is a State.
func (q TaskQuery) ownStatus() string {
	if slices.Contains(states, State(strings.ToLower(q.Status))) {
		return ""
	}
	return cleanName(q.Status)
}

// letterCases returns each character of s in all its cases.
func letterCases(s string) (cases []string) {
	for _, r := range s {
		all := []rune{r}
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			all = append(all, other)
		}
		cases = append(cases, string(all))
	}
	return cases
}

func (q TaskQuery) filter(contains func([]string) (string, string)) (f filter, wanted []State) {
	if wanted = states; q.Status != "" && q.ownStatus() == "" {
		wanted = []State{State(strings.ToLower(q.Status))}
	}
	f.add(q.ownStatus() != "", `lower(status) = lower(?)`, q.ownStatus())
	operator, pattern := contains(letterCases(cleanText(q.Search, maxID)))
	f.add(q.Search != "", `thread_id `+operator+` ?`, pattern)
	// For EXISTS, PostgreSQL would read every visit in search of a rare phase.
	f.add(q.Visited != "", `(SELECT 1 FROM task_transitions v WHERE v.thread_id = tollhouse_tasks.thread_id AND v.to_phase = ? LIMIT 1) IS NOT NULL`, cleanName(q.Visited))
	f.add(q.Phase != "", `phase = ?`, cleanName(q.Phase))
	f.add(q.Agent != "", `agent = ?`, cleanName(q.Agent))
	if q.concerns != nil {
		f.add(true, `agent IN ('', ?)`, cleanName(*q.concerns))
	}
	f.add(q.Blocked, `blocks > 0`)
	f.add(q.Stuck > 0, `state = 'running' AND updated_at < ?`, time.Now().Add(-q.Stuck).UnixMicro())
	if q.Stuck > 0 && len(wanted) > 1 {
		wanted = []State{StateRunning}
	}
	f.add(!q.Since.IsZero(), `updated_at >= ?`, q.Since.UnixMicro())
	f.add(!q.Until.IsZero(), `updated_at < ?`, q.Until.UnixMicro())
	return f, wanted
}

// filter builds the tail of a WHERE clause.
type filter struct {
	sql  string
	args []any
}

func (f *filter) add(when bool, condition string, args ...any) {
	if when {
		f.sql += ` AND ` + condition
		f.args = append(f.args, args...)
	}
}

func pageSize(asked, usual, most int) int {
	if asked <= 0 {
		return usual
	}
	return min(asked, most)
}
