package ledger

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

const (
	// A task with more open visits is wide: they are not read again, only those that changed.
	wideTask   = 32
	maxRevised = 64

	maxRemembered     = 4096 // tasks
	maxRememberedSize = 64 << 20
)

// A task is a summary that is being changed.
type task struct {
	Task
	lastVisit  int64
	breakVisit int64 // no edge starts from this visit or an earlier one: a close or a gap followed
	held       int64 // estimates that stand in for unpriced charges against the cap
	revision   int64 // counts changes to its visits
	// revised has the ids of the visits that a wide task's latest revisions changed.
	revised []string
	shelf   int64

	stored  Task // its State is empty if there is no row yet
	open    openVisits
	changed bool
	epoch   int64 // of the memory, when it was saved
}

func (t *task) wide() bool { return len(t.open.all) > wideTask }

// touch notes activity, and begins the task if it is new.
func (t *task) touch(at time.Time) {
	if t.State == "" {
		t.State, t.StartedAt = StateRunning, at
	}
	t.UpdatedAt, t.changed = later(at, t.UpdatedAt), true
}

// adoptAgent gives the task to the first agent that is named in it.
func (t *task) adoptAgent(agent string) {
	if t.Agent == "" && agent != "" && t.ThreadID != "" {
		t.Agent, t.changed = agent, true
	}
}

// revise notes that a visit was added or changed.
func (g *group) revise(t *task, v *Visit) {
	t.open.note(v)
	g.size += 256 + len(v.Note)
	if t.revision++; t.wide() {
		t.revised = append(t.revised[max(len(t.revised)+1-maxRevised, 0):], strconv.FormatInt(v.ID, 10))
	} else {
		t.revised = nil
	}
}

// A memory spares the writer from reading what its earlier commits left.
type memory struct {
	remembered map[string]*task
	// epoch moves on whenever somebody else may have written.
	epoch   int64
	size    int // at least the bytes of the visits that are remembered
	highest map[string]int64
}

// load reads the summaries and open visits of tasks, as a rule in one round trip.
func (g *group) load(threads ...string) {
	var unknown, narrow []string
	for _, thread := range threads {
		old := g.remembered[thread]
		switch {
		case g.tasks[thread] != nil:
		case old != nil && old.epoch == g.epoch:
			g.tasks[thread] = old
		default:
			if g.tasks[thread] = (&task{Task: Task{ThreadID: thread}}); thread == "" {
				break
			}
			if unknown = append(unknown, thread); old == nil || !old.wide() {
				narrow = append(narrow, thread)
			}
		}
	}
	g.tx.QueryEach(func(r ledgerdb.Row) {
		stored := scanTask(r)
		t := g.tasks[stored.ThreadID]
		t.Task, t.stored = stored, stored
		t.lastVisit, t.breakVisit, t.held, t.revision, t.revised = r.Int(), r.Int(), r.Int(), r.Int(), strings.Fields(r.Text())
		t.shelf = r.Int()
	}, `SELECT `+taskColumns+`, last_visit, break_visit, held_nano_usd, revision, revised, shelf FROM tollhouse_tasks WHERE thread_id = ?`, unknown)
	g.tx.QueryEach(g.scanOpen, selectOpen, narrow)
	g.tx.Sync()
	for _, thread := range unknown {
		if old := g.remembered[thread]; old != nil && old.wide() {
			g.refresh(g.tasks[thread], old)
		}
	}
	g.tx.Sync()
}

// It has no ORDER BY, which tempts the planner to walk the whole journey.
const selectOpen = `SELECT ` + visitColumns + ` FROM task_transitions WHERE exited_at IS NULL AND thread_id = ?`

func (g *group) scanOpen(r ledgerdb.Row) {
	v := scanVisit(r)
	if t := g.tasks[v.ThreadID]; t != nil {
		t.open.note(&v)
		g.size += 256 + len(v.Note)
	}
}

// refresh gives t the open visits of old, with what other writers have changed since.
func (g *group) refresh(t, old *task) {
	behind := t.revision - old.revision
	if behind < 0 || behind > int64(len(t.revised)) || t.Visits-old.Visits > behind || !t.StartedAt.Equal(old.StartedAt) {
		g.tx.QueryLater(g.scanOpen, selectOpen, t.ThreadID)
		return
	}
	t.open, old.open = old.open, openVisits{}
	for _, text := range t.revised[len(t.revised)-int(behind):] {
		id, _ := strconv.ParseInt(text, 10, 64)
		g.tx.QueryLater(g.scanOpen, `SELECT `+visitColumns+` FROM task_transitions WHERE transition_id = ?`, id)
	}
}

func (g *group) task(thread string) *task {
	g.load(thread)
	return g.tasks[thread]
}

// remember keeps a task for the next commit, if that is likely to pay.
func (g *group) remember(t *task) {
	if t.epoch = g.epoch; t.wide() || !g.tx.Remote() && t.State != "" && !t.State.ended() {
		g.remembered[t.ThreadID] = t
	} else {
		delete(g.remembered, t.ThreadID)
	}
}

// saveTask names only the columns that changed: SQLite rewrites the index
// entries of every column named.
func (g *group) saveTask(t *task) {
	fresh := t.stored.State == ""
	columns := `status, phase, updated_at, visits, last_visit, break_visit, waited_us, dropped, decisions, blocks, revision, revised`
	args := []any{t.Status, t.Phase, t.UpdatedAt.UnixMicro(), t.Visits, t.lastVisit, t.breakVisit,
		t.Waited.Microseconds(), t.Dropped, t.Decisions, t.Blocks, t.revision, strings.Join(t.revised, " ")}
	if t.State != t.stored.State {
		columns, args = columns+`, state`, append(args, string(t.State))
		g.totals.Add(ledgerdb.States, 1, ledgerdb.Values{1}, string(t.State))
		if !fresh {
			g.totals.Add(ledgerdb.States, -1, ledgerdb.Values{1}, string(t.stored.State))
		}
	}
	if t.Agent != t.stored.Agent || t.Note != t.stored.Note || !maps.Equal(t.Tags, t.stored.Tags) {
		columns, args = columns+`, agent, tags, note`, append(args, t.Agent, t.Tags.encode(), t.Note)
	}
	if t.Cost != t.stored.Cost || t.Tokens != t.stored.Tokens || t.held != 0 {
		columns += `, nano_usd, charges, unpriced, held_nano_usd, ` + tokenColumns
		args = append(append(args, t.Cost.NanoUSD, t.Cost.Charges, t.Cost.Unpriced, t.held), t.Tokens.args()...)
	}
	if t.shelf != 0 { // Its shelf's filter knows only what it was.
		columns, args, t.shelf = columns+`, shelf`, append(args, 0), 0
	}
	if t.stored.Visits < longTask && t.Visits >= longTask {
		g.beginSums(t)
	}
	if fresh {
		g.tx.Exec(`INSERT INTO tollhouse_tasks (`+columns+`, started_at, thread_id) VALUES (`+placeholders(len(args)+2)+`)`,
			append(args, t.StartedAt.UnixMicro(), t.ThreadID)...)
	} else {
		g.tx.Exec(`UPDATE tollhouse_tasks SET (`+columns+`) = (`+placeholders(len(args))+`) WHERE thread_id = ?`, append(args, t.ThreadID)...)
	}
	t.stored, t.changed = t.Task, false
}
