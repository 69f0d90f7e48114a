package ledger

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// The sums by phase of a task with this many visits are kept as it is written.
const longTask = 256

// An Account places a page of a journey in the whole of it.
type Account struct {
	Visits []VisitAccount // one for each of the page's
	Phases []Phase        // of the whole task, in the order of its first visits
}

// A VisitAccount places one visit in its task's spending.
type VisitAccount struct {
	// Within is the cost of the visit and of all that ran inside it.
	Within Cost
	// Spent is what the task had spent when the visit ended, or has if it is open.
	Spent Cost
}

// Account sums up the task of which j is a page.
func (l *Ledger) Account(ctx context.Context, j *Journey) (a Account, err error) {
	a.Visits = make([]VisitAccount, len(j.Visits))
	err = l.readAny(ctx, func(tx *ledgerdb.Tx, ready bool) error {
		visits := slices.Clone(j.Visits)
		if int64(len(visits)) == j.Task.Visits {
			a.Phases = sumPhases(visits)
		} else {
			a.Phases = readPhases(tx, ready, j.Task.ThreadID)
		}
		if ready && j.Task.Cost.Charges > 0 {
			a.readSpent(tx, j)
			visits = append(visits, laterDescendants(tx, j)...)
		}
		byKey := map[string]int{}
		for i, v := range visits {
			byKey[v.Key] = i
		}
		for i := len(visits) - 1; i >= 0; i-- {
			if parent, ok := byKey[visits[i].Parent]; ok && visits[i].Parent != "" && parent < i {
				visits[parent].Cost = visits[parent].Cost.plus(visits[i].Cost, 1)
			}
		}
		for i := range a.Visits {
			a.Visits[i].Within = visits[i].Cost
		}
		return nil
	})
	return a, err
}

// readSpent sums the charges between the ends of a page's visits, from an index alone.
func (a *Account) readSpent(tx *ledgerdb.Tx, j *Journey) {
	spent := map[int64]Cost{}
	for _, v := range j.Visits {
		if !v.ExitedAt.IsZero() {
			spent[v.ExitedAt.UnixMicro()] = Cost{}
		}
	}
	after, sum := int64(math.MinInt64), Cost{}
	for _, end := range slices.Sorted(maps.Keys(spent)) {
		tx.QueryLater(func(r ledgerdb.Row) { sum = sum.plus(Cost{r.Int(), r.Int(), r.Int()}, 1); spent[end] = sum },
			`SELECT CAST(SUM(nano_usd) AS BIGINT), COUNT(*), COUNT(*) - COUNT(nano_usd) FROM `+tx.Charges()+`
			WHERE thread_id = ? AND charged_at > ? AND charged_at <= ?`, j.Task.ThreadID, after, end)
		after = end
	}
	tx.Sync()
	for i, v := range j.Visits {
		if a.Visits[i].Spent = j.Task.Cost; !v.ExitedAt.IsZero() {
			a.Visits[i].Spent = spent[v.ExitedAt.UnixMicro()]
		}
	}
}

// laterDescendants returns the visits of later pages that ran inside those of j, oldest first.
func laterDescendants(tx *ledgerdb.Tx, j *Journey) (found []Visit) {
	if j.Next == 0 {
		return nil
	}
	thread, seen := j.Task.ThreadID, map[string]bool{"": true}
	open := map[string][]Visit{}
	for _, v := range ledgerdb.All(tx, scanVisit, selectOpen, thread) {
		if v.ID > j.Next {
			open[v.Parent] = append(open[v.Parent], v)
		}
	}
	for parents := j.Visits; len(parents) > 0; {
		var keys []string
		known := len(found)
		for _, v := range parents {
			if !seen[v.Key] {
				seen[v.Key], keys, found = true, append(keys, v.Key), append(found, open[v.Key]...)
			}
		}
		tx.QueryEach(func(r ledgerdb.Row) {
			found = append(found, Visit{Transition: Transition{ID: r.Int(), ThreadID: thread}, Key: r.Text(), Parent: r.Text()})
		}, `SELECT transition_id, visit_key, parent FROM task_transitions
			WHERE exited_at IS NOT NULL AND thread_id = ? AND transition_id > ? AND parent = ?`, keys, thread, j.Next)
		tx.Sync()
		parents = found[known:]
	}
	slices.SortFunc(found, func(a, b Visit) int { return cmp.Compare(a.ID, b.ID) })
	joinCosts(tx, found)
	return found
}

// phasesOf is the kind of a long task's running totals. Each has a phase's name and an edge's values.
func phasesOf(thread string) string { return "phases of " + thread }

// beginSums starts the totals of a task that has just become long.
func (g *group) beginSums(t *task) {
	visits := ledgerdb.All(g.tx, scanVisit, `SELECT `+visitColumns+` FROM task_transitions
		WHERE thread_id = ? AND transition_id <= ? ORDER BY transition_id`, t.ThreadID, t.lastVisit)
	joinCosts(g.tx, visits)
	for _, v := range visits {
		values := v.values()
		values[4], values[5] = v.Cost.NanoUSD, v.Cost.Unpriced
		g.totals.Add(phasesOf(t.ThreadID), 1, values, cleanName(v.ToPhase))
	}
}

func readPhases(tx *ledgerdb.Tx, ready bool, thread string) []Phase {
	theirs := findTheirBudget(tx, ready)
	var visits []Visit
	if !ready {
		for _, row := range transitions(tx, thread) {
			visits = append(visits, Visit{Transition: row})
		}
	} else if phases := keptPhases(tx, thread); phases != nil && !theirs.charged(thread)[thread] {
		return phases
	} else {
		visits = ledgerdb.All(tx, func(r ledgerdb.Row) Visit { v := scanVisit(r); v.Note = ""; return v },
			`SELECT `+visitColumns+` FROM task_transitions WHERE thread_id = ? ORDER BY transition_id`, thread)
		joinCosts(tx, visits)
	}
	theirs.markVisits(thread, visits)
	return sumPhases(visits)
}

// keptPhases returns nil unless the totals have all of a task's visits, which those of an older release lack.
// Phases that the task first entered after it became long come last, by name.
func keptPhases(tx *ledgerdb.Tx, thread string) (phases []Phase) {
	missing, places := tx.Int(`SELECT visits FROM tollhouse_tasks WHERE thread_id = ?`, thread), map[string]int{}
	tx.Totals(phasesOf(thread), "", func(name []string, v ledgerdb.Values) {
		p := Phase{Name: name[0]}
		p.add(v)
		missing, places[p.Name], phases = missing-p.Visits, len(phases), append(phases, p)
	})
	if missing != 0 || len(phases) == 0 {
		return nil
	}
	for _, v := range ledgerdb.All(tx, scanVisit, selectOpen, thread) {
		if i, ok := places[v.ToPhase]; ok {
			phases[i].add(ledgerdb.Values{2: v.Worked(time.Now()).Microseconds(), 3: v.Waited.Microseconds()})
		}
	}
	first := ledgerdb.All(tx, ledgerdb.Row.Text, `SELECT to_phase FROM task_transitions WHERE thread_id = ? ORDER BY transition_id LIMIT ?`, thread, longTask)
	for name := range places {
		places[name] = longTask
	}
	for i, name := range slices.Backward(first) {
		places[name] = i
	}
	slices.SortStableFunc(phases, func(a, b Phase) int { return cmp.Compare(places[a.Name], places[b.Name]) })
	return phases
}

func sumPhases(visits []Visit) (phases []Phase) {
	places, now := map[string]int{}, time.Now()
	for _, v := range visits {
		if _, known := places[v.ToPhase]; !known {
			places[v.ToPhase], phases = len(phases), append(phases, Phase{Name: v.ToPhase})
		}
		phases[places[v.ToPhase]].add(ledgerdb.Values{1, count(!v.ExitedAt.IsZero()),
			v.Worked(now).Microseconds(), v.Waited.Microseconds(), v.Cost.NanoUSD, v.Cost.Unpriced})
	}
	return phases
}
