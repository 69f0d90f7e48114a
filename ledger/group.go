package ledger

import "github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"

// A group is one transaction's events. It reads and writes each task's
// summary and each running total once, however many events touch them.
type group struct {
	*memory
	tx       *ledgerdb.Tx
	tasks    map[string]*task
	sessions map[string]*session
	marks    map[string]*marks
	totals   ledgerdb.Rollups
	costs    map[costKey]costSum
	holds    map[holdKey]int64
	records  []Record
	// numbered holds what must wait until a new row's id is known.
	numbered []func()
}

func newGroup(tx *ledgerdb.Tx) *group {
	return &group{tx: tx, memory: &memory{remembered: map[string]*task{}}, tasks: map[string]*task{},
		sessions: map[string]*session{}, marks: map[string]*marks{},
		totals: ledgerdb.Rollups{}, costs: map[costKey]costSum{}, holds: map[holdKey]int64{}}
}

// apply makes the events' changes in order. Those of different tasks go in
// one wave, which shares its round trips.
func (g *group) apply(events []*event) {
	var threads []string
	for _, e := range events {
		if e.change != nil {
			threads = append(threads, e.change.threads()...)
		} else if e.fetch != nil {
			e.fetch(g)
		}
	}
	g.load(threads...)
	var wave []func()
	inWave := make(map[string]bool, len(threads))
	for _, e := range events {
		if e.change == nil {
			wave = append(wave, func() { e.apply(g) })
			continue
		}
		id := commonID(e.change.Thread)
		if inWave[id] {
			g.run(wave)
			wave = wave[:0]
			clear(inWave)
		}
		inWave[id] = true
		wave = append(wave, g.prepare(e.change))
	}
	g.run(wave)
}

func (g *group) run(wave []func()) {
	g.tx.Answers()
	for _, apply := range wave {
		if g.tx.Err() == nil {
			apply()
		}
	}
	if len(g.numbered) > 0 {
		g.tx.Sync()
	}
	for _, finish := range g.numbered {
		finish()
	}
	g.numbered = g.numbered[:0]
}

// save reports whether a journey or a total changed. The rows that all writers
// share come last, and in one order, so that none waits long or deadlocks.
func (g *group) save() (changed bool) {
	g.saveShared()
	changed = len(g.totals) > 0 || len(g.records) > 0
	for _, t := range g.tasks {
		if t.changed && t.ThreadID != "" {
			g.saveTask(t)
			changed = true
		}
		if t.ThreadID != "" {
			g.remember(t)
		}
	}
	g.saveHolds()
	g.saveCosts()
	if changed {
		g.totals.Save(g.tx)
	}
	return changed
}
