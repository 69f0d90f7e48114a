package ledger

import (
	"cmp"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// This file holds the rules by which entries and exits change visits.

func (g *group) prepareEntry(t *task, e *Entry, at time.Time) (apply func()) {
	v := &Visit{Key: e.Key, Parent: e.Parent, Step: e.Step, Attempts: 1,
		Transition: Transition{ThreadID: t.ThreadID, ToPhase: e.ToPhase, EnteredAt: at, Status: e.Status, Note: e.Note}}
	t.adoptAgent(e.Agent)
	if tags := t.Tags.with(e.Tags); len(e.Tags) > 0 {
		if t.Tags, t.changed = tags, true; len(tags) > 2*maxTags {
			t.Tags = e.Tags
		}
	}
	if e.Key == "" {
		return func() { g.enterUnkeyed(t, v, e, at) }
	}
	known, origin := g.findVisit(t, e.Key), g.findOrigin(t, v)
	return func() {
		if known() != nil {
			g.reenter(t, known(), e, at)
			return
		}
		if g.supersede(t, v, at) {
			origin = g.findOrigin(t, v)
			g.tx.Sync()
		}
		v.FromPhase = origin()
		g.enter(t, v)
	}
}

func (g *group) enterUnkeyed(t *task, v *Visit, e *Entry, at time.Time) {
	if last := t.open.find(""); last != nil {
		if last.ToPhase == e.ToPhase {
			if last.waiting() {
				g.reenter(t, last, e, at)
			}
			return
		}
		if last.ID > t.breakVisit {
			v.FromPhase = last.ToPhase
		}
	}
	// Another recorder may have left several open.
	for last := t.open.find(""); last != nil; last = t.open.find("") {
		g.finish(t, last, "", "", at)
	}
	g.enter(t, v)
}

func (g *group) enter(t *task, v *Visit) {
	g.insert(&v.ID, "task_transitions", "transition_id", `thread_id, from_phase, to_phase, entered_at, status, note, visit_key, parent, step`,
		v.ThreadID, null(v.FromPhase), v.ToPhase, isoTime(v.EnteredAt), null(v.Status), null(v.Note), v.Key, v.Parent, v.Step)
	g.tallyVisit(v, 1)
	g.numbered = append(g.numbered, func() {
		t.touch(v.EnteredAt)
		t.entered(v)
		g.revise(t, v)
	})
}

func (t *task) entered(v *Visit) {
	t.Visits++
	t.lastVisit = v.ID
	t.resume(v.ToPhase, v.Status)
}

func (t *task) resume(phase, status string) {
	if t.State.ended() {
		t.Status = ""
	}
	t.State, t.Phase, t.Status, t.Note = StateRunning, phase, cmp.Or(status, t.Status), ""
}

func (g *group) reenter(t *task, v *Visit, e *Entry, at time.Time) {
	paused := v.waiting() || is(v.Status, Parked) || is(v.Status, Superseded)
	if !paused || !v.waiting() && is(v.Status, Parked) {
		v.Attempts++
	}
	if !v.ExitedAt.IsZero() && (paused || v.Failed()) {
		g.tallyVisit(v, -1)
		if paused {
			v.WaitingSince = v.ExitedAt
		}
		v.ExitedAt, v.Status = time.Time{}, ""
		g.tallyVisit(v, 1)
		t.breakVisit = min(t.breakVisit, v.ID-1)
	}
	t.touch(at)
	if v.ExitedAt.IsZero() {
		if v.waiting() {
			v.Status = ""
		}
		t.endWait(v, at)
		v.Status, v.Note = cmp.Or(e.Status, v.Status), cmp.Or(e.Note, v.Note)
		t.resume(v.ToPhase, e.Status)
	}
	g.update(t, v)
}

// supersede closes the waiting visits that next replaces, and those that wait
// inside them. It reports whether there were any.
func (g *group) supersede(t *task, next *Visit, at time.Time) bool {
	var gone []*Visit
	keys := map[string]bool{}
	for _, v := range t.open.waiting {
		sibling := v.Parent == next.Parent && (next.Step == 0 || v.Step != next.Step)
		if v.Key != "" && (sibling || keys[v.Parent]) {
			gone, keys[v.Key] = append(gone, v), true
		}
	}
	for _, v := range gone {
		g.finish(t, v, Superseded, "", at)
	}
	return len(gone) > 0
}

// findOrigin looks for the phase that a keyed visit follows: that of its latest
// finished sibling, or else its parent's. Those of one step follow the same.
func (g *group) findOrigin(t *task, v *Visit) func() string {
	parent := func() *Visit { return nil }
	if v.Parent != "" {
		parent = g.findVisit(t, v.Parent)
	}
	var sibling Visit
	if t.lastVisit > t.breakVisit {
		g.tx.QueryLater(func(r ledgerdb.Row) {
			sibling.ID, sibling.Step, sibling.FromPhase, sibling.ToPhase = r.Int(), int(r.Int()), r.Text(), r.Text()
		}, `SELECT transition_id, step, from_phase, to_phase FROM task_transitions WHERE thread_id = ? AND parent = ?
			AND exited_at IS NOT NULL ORDER BY thread_id DESC, parent DESC, transition_id DESC LIMIT 1`, t.ThreadID, v.Parent)
	}
	return func() string {
		after, phase := t.breakVisit, ""
		if p := parent(); p != nil {
			after, phase = max(after, p.ID), p.ToPhase
		}
		switch {
		case sibling.ID <= after:
			return phase
		case sibling.beside(v):
			return sibling.FromPhase
		}
		return sibling.ToPhase
	}
}

// beside reports whether two visits under one parent run side by side.
func (v *Visit) beside(other *Visit) bool { return v.Step != 0 && v.Step == other.Step }

func (g *group) exit(t *task, e *Exit, at time.Time) {
	v := t.open.find(e.Key)
	if v == nil {
		return
	}
	t.touch(at)
	if is(e.Status, Waiting) {
		if !v.waiting() {
			v.WaitingSince = at
		}
		v.Status, v.Note = e.Status, cmp.Or(e.Note, v.Note)
		g.update(t, v)
	} else {
		g.finish(t, v, e.Status, e.Note, at)
	}
	t.State = StateRunning
	if t.open.onlyWaits() {
		t.State = StateWaiting
	}
}

func (g *group) finish(t *task, v *Visit, status, note string, at time.Time) {
	at = later(at, v.EnteredAt)
	g.tallyVisit(v, -1)
	t.endWait(v, at)
	v.ExitedAt, v.Status, v.Note = at, cmp.Or(status, v.Status), cmp.Or(note, v.Note)
	g.tallyVisit(v, 1)
	g.update(t, v)
	finished := *v
	g.records = append(g.records, Record{Visit: &finished, Agent: t.Agent})
}

func (t *task) endWait(v *Visit, at time.Time) {
	if v.waiting() {
		wait := max(at.Sub(v.WaitingSince), 0)
		v.Waited, v.WaitingSince = v.Waited+wait, time.Time{}
		t.Waited += wait
	}
}

func (g *group) update(t *task, v *Visit) {
	g.tx.Exec(`UPDATE task_transitions SET exited_at = ?, status = ?, note = ?, attempts = ?, waited_us = ?, waiting_since = ?
		WHERE transition_id = ?`,
		isoTime(v.ExitedAt), null(v.Status), null(v.Note), v.Attempts, v.Waited.Microseconds(), isoTime(v.WaitingSince), v.ID)
	g.revise(t, v)
}

// tallyVisit adds a visit to the totals, or with a sign of -1 takes it out.
func (g *group) tallyVisit(v *Visit, sign int64) { g.tallyEdge(v, sign, v.values()) }

func (v *Visit) values() ledgerdb.Values {
	if v.ExitedAt.IsZero() {
		return ledgerdb.Values{1}
	}
	return ledgerdb.Values{1, 1, v.Worked(v.ExitedAt).Microseconds(), v.Waited.Microseconds()}
}

func (g *group) tallyEdge(v *Visit, sign int64, values ledgerdb.Values) {
	g.totals.Add(ledgerdb.Edges, sign, values, cleanName(v.FromPhase), cleanName(v.ToPhase))
	if t := g.tasks[v.ThreadID]; t != nil && t.stored.Visits >= longTask {
		g.totals.Add(phasesOf(t.ThreadID), sign, values, cleanName(v.ToPhase))
	}
}

// findVisit looks for the visit with a key, or with no key the newest open one.
// Like every find, it returns a function that has the answer after the next Sync.
func (g *group) findVisit(t *task, key string) func() *Visit {
	v := t.open.all.newest()
	if key != "" {
		if v = t.open.find(key); v == nil && t.Visits > 0 {
			return g.findVisitWhere(nil, `thread_id = ? AND visit_key = ? AND visit_key <> ''`, t.ThreadID, key)
		}
	}
	return func() *Visit { return v }
}

// findVisitAt is findVisit for what may be reported late, as is a verdict reached
// in the background. With no key, that belongs to the visit of its own time.
func (g *group) findVisitAt(t *task, key string, at time.Time) func() *Visit {
	v := t.open.all.newest()
	if key != "" || t.Visits == 0 || !at.Before(t.UpdatedAt) || v != nil && !v.EnteredAt.After(at) {
		return g.findVisit(t, key)
	}
	when := isoTime(at)
	return g.findVisitWhere(v, `thread_id = ? AND entered_at <= ? AND (exited_at IS NULL OR exited_at >= ?)
		ORDER BY transition_id DESC LIMIT 1`, t.ThreadID, when, when)
}

func (g *group) findVisitWhere(otherwise *Visit, where string, args ...any) func() *Visit {
	v := otherwise
	g.tx.QueryLater(func(r ledgerdb.Row) { v = new(scanVisit(r)) }, `SELECT `+visitColumns+` FROM task_transitions WHERE `+where, args...)
	return func() *Visit { return v }
}

func (v *Visit) waiting() bool { return !v.WaitingSince.IsZero() }

func is(status, word string) bool { return strings.EqualFold(status, word) }
