package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

const (
	maxListed = 25 // of a visit's dearest charges, of its passes, and of its other decisions
	maxDepth  = 4
)

// A timeline is one page of a journey.
type timeline struct {
	Clock    string // the layout of times
	Rows     []*row
	Outside  events       // what belongs to no visit
	LastGaps []ledger.Gap // after the last row
	Ticks    []tick
	Breaks   []stretch
}

// A row is one visit.
type row struct {
	ledger.Visit
	events
	Gaps   []ledger.Gap // before it
	Depth  int
	Badges []badge
	Tone   string
	Open   bool
	Work   time.Duration
	Bar    stretch
	Waits  []stretch
	Within ledger.Cost // with the visits inside it
	Spent  ledger.Cost // by the task, when this visit ended
	Over   bool
	Used   float64

	end time.Time
	// round is the first of the siblings in a row that have its step, since a step's number may come again.
	round *row
}

type events struct {
	Events   []event
	Unlisted int64
	Clock    string // the layout of its times
}

// An event is a decision or a charge.
type event struct {
	At       time.Time
	X        float64
	Decision *ledger.Decision
	Charge   *ledger.Charge
	Cost     ledger.Cost
}

func (e event) Notable() bool { return e.Decision != nil && e.Decision.Verdict != "pass" }

func drawTimeline(j *ledger.Journey, firstPage bool, now time.Time) (t timeline) {
	byVisit := gather(j)
	if t.Clock = "15:04:05.000"; j.Task.StartedAt.Unix()/86400 != j.Task.UpdatedAt.Unix()/86400 {
		t.Clock = "2 Jan 15:04:05"
	}
	t.Outside = byVisit[0]
	t.Outside.Clock = t.Clock
	var rows []*row
	var instants []time.Time
	latest := map[string]*row{} // by parent
	for _, v := range j.Visits {
		r := &row{Visit: v, events: byVisit[v.ID], Work: v.Worked(now), end: cmp.Or(v.ExitedAt, now)}
		r.Clock, r.round = t.Clock, r
		if before := latest[v.Parent]; before != nil && v.Step != 0 && v.Step == before.Step {
			r.round = before.round
		}
		latest[v.Parent] = r
		rows, instants = append(rows, r), append(instants, v.EnteredAt, r.end)
		for _, wait := range r.waits() {
			instants = append(instants, wait[:]...)
		}
	}
	if len(rows) == 0 {
		t.LastGaps = j.Gaps
		return t
	}
	s := newScale(instants)
	t.Ticks, t.Breaks = s.ticks(j.Task.StartedAt), s.breaks
	for _, r := range rows {
		r.Bar = s.stretch(r.EnteredAt, r.end)
		for _, wait := range r.waits() {
			r.Waits = append(r.Waits, s.stretch(wait[0], wait[1]))
		}
		for i := range r.Events {
			r.Events[i].X = s.x(r.Events[i].At)
		}
		r.describe(rows)
	}
	for _, g := range j.Gaps {
		switch i := slices.IndexFunc(rows, func(r *row) bool { return r.EnteredAt.After(g.First) }); {
		case i > 0 || i == 0 && firstPage:
			rows[i].Gaps = append(rows[i].Gaps, g)
		case i < 0 && (j.Next == 0 || !g.First.After(rows[len(rows)-1].end)):
			t.LastGaps = append(t.LastGaps, g)
		}
	}
	t.Rows = nest(rows)
	return t
}

// gather sorts decisions and charges by visit, and then by time.
func gather(j *ledger.Journey) map[int64]events {
	all := map[int64][]event{}
	for _, d := range j.Decisions {
		all[d.VisitID] = append(all[d.VisitID], event{At: d.At, Decision: &d})
	}
	for _, c := range j.Charges {
		e := event{At: c.At, Charge: &c, Cost: ledger.Cost{Charges: 1, Unpriced: 1}}
		if c.NanoUSD != nil {
			e.Cost = ledger.Cost{Charges: 1, NanoUSD: *c.NanoUSD}
		}
		all[c.VisitID] = append(all[c.VisitID], e)
	}
	byVisit := map[int64]events{}
	for visit, list := range all {
		slices.SortStableFunc(list, func(a, b event) int { return cmp.Compare(b.Cost.NanoUSD, a.Cost.NanoUSD) })
		var kept events
		listed := map[[3]bool]int{}
		for _, e := range list {
			kind := [3]bool{e.Notable(), e.Charge != nil, e.Cost.Unpriced > 0}
			if listed[kind]++; listed[kind] <= maxListed {
				kept.Events = append(kept.Events, e)
			} else {
				kept.Unlisted++
			}
		}
		slices.SortStableFunc(kept.Events, func(a, b event) int { return a.At.Compare(b.At) })
		byVisit[visit] = kept
	}
	return byVisit
}

// waits returns when a visit waited. The ledger keeps only the length of the
// waits that are over, so they go in the visit's longest silence.
func (r *row) waits() (waits [][2]time.Time) {
	end := cmp.Or(r.WaitingSince, r.end)
	if r.Waited > 0 {
		var from time.Time
		var silence time.Duration
		last := r.EnteredAt
		for _, e := range append(slices.Clone(r.Events), event{At: end}) {
			if d := e.At.Sub(last); d > silence && !e.At.After(end) {
				from, silence = last, d
			}
			last = e.At
		}
		if silence < r.Waited {
			from, silence = r.EnteredAt, end.Sub(r.EnteredAt)
		}
		from = from.Add((silence - r.Waited) / 2)
		waits = append(waits, [2]time.Time{from, from.Add(r.Waited)})
	}
	if !r.WaitingSince.IsZero() {
		waits = append(waits, [2]time.Time{r.WaitingSince, r.end})
	}
	return waits
}

// describe labels a visit by its own fate, and by how it lies to its siblings.
func (r *row) describe(rows []*row) {
	add := func(when bool, label, tone string) {
		if when {
			r.Badges = append(r.Badges, badge{label, tone})
		}
	}
	switch r.Tone = "accent"; {
	case !r.WaitingSince.IsZero():
		add(true, "waiting "+duration(r.end.Sub(r.WaitingSince)), "wait")
	case r.ExitedAt.IsZero():
		r.Tone = "busy"
		add(true, "running", r.Tone)
	case r.Failed():
		r.Tone, r.Open = "bad", r.Note != ""
		add(true, "failed", r.Tone)
	case strings.EqualFold(r.Status, ledger.Parked):
		r.Tone, r.Open = "warn", r.Note != ""
		add(true, "parked", r.Tone)
	case strings.EqualFold(r.Status, ledger.Superseded):
		r.Tone = "plain"
		add(true, "superseded", r.Tone)
	}
	var parallel, loop bool
	for _, other := range rows {
		if other != r && other.Parent == r.Parent {
			beside := other.round == r.round || other.EnteredAt.Before(r.end) && r.EnteredAt.Before(other.end)
			parallel = parallel || beside
			loop = loop || !beside && other.ID < r.ID && other.ToPhase == r.ToPhase
		}
	}
	add(parallel, "parallel", "plain")
	add(loop, "loop", "plain")
	add(r.Attempts > 1, plural(r.Attempts, "attempt"), "warn")
	add(r.Waited > 0, "waited "+duration(r.Waited), "wait")
	add(r.Note != "" && !r.Open, "note", "plain")
	r.Open = r.Open || slices.ContainsFunc(r.Events, event.Notable)
}

// nest puts each visit below its parent, if that is on the page.
func nest(rows []*row) (nested []*row) {
	byKey, children := map[string]*row{}, map[*row][]*row{}
	for _, r := range rows {
		parent := byKey[r.Parent]
		children[parent] = append(children[parent], r)
		if r.Key != "" {
			byKey[r.Key] = r
		}
	}
	var walk func(parent *row, depth int)
	walk = func(parent *row, depth int) {
		for _, r := range children[parent] {
			r.Depth, nested = min(depth, maxDepth), append(nested, r)
			walk(r, depth+1)
		}
	}
	walk(nil, 0)
	return nested
}

// account gives each row the task's spending until then, against its budget or else its total.
func (t *timeline) account(j *ledger.Journey, a ledger.Account, budget int64, total ledger.Cost) {
	for _, r := range t.Rows {
		i := slices.IndexFunc(j.Visits, func(v ledger.Visit) bool { return v.ID == r.ID })
		r.Within, r.Spent = a.Visits[i].Within, a.Visits[i].Spent
		r.Used, r.Over = share(r.Spent.NanoUSD, cmp.Or(budget, total.NanoUSD)), budget > 0 && r.Spent.NanoUSD > budget
	}
}
