package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/bloom"
	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// No index finds a part of an id, and one for each filter would slow every
// write. So tasks at rest are put on numbered shelves, in the background, and
// each shelf has a Bloom filter of what its tasks could be found by. A search
// reads the shelves that may match, and shelf 0, which has the tasks that are
// new or have changed since.

const (
	shelfSize      = 256
	shelfLock      = "shelves"
	shelveInterval = 10 * time.Second
	// A filter is stored in segments, so that a term is looked up in a small part of each.
	segments = 32
	// An id is filed under each of its runs of up to gramSize characters.
	gramSize = 4
	maxGrams = 8 // of a search, that are looked up

	maxShelvesRead = 2000
	// Filing reads a task's visits while writers wait, so longer tasks stay on shelf 0.
	maxShelvedVisits = 1000
)

// The fields, beside the id, that a task is filed under.
const (
	fieldAgent   = "agent "
	fieldPhase   = "phase "
	fieldVisited = "visited "
	fieldStatus  = "status "
)

// A term is something that a task can be found by.
type term struct{ segment, key uint64 }

func gramTerm(h bloom.Hash) term { return term{h.Key() % segments, h.Key()} }

// fieldTerm has one segment for all states, since a search asks about each.
func fieldTerm(state State, field, value string) term {
	h := bloom.Empty.Add(0).AddString(field + value)
	return term{h.Key() % segments, h.AddString(string(state)).Key()}
}

func (l *Ledger) keepShelving(ctx context.Context) {
	for ticks := time.Tick(shelveInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			// The next round tries again, and searches are right meanwhile.
			_ = l.shelve(ctx)
		}
	}
}

// shelve fills shelves with the tasks that have rested longest, and leaves the latest. It gives way to a crowd.
func (l *Ledger) shelve(ctx context.Context) error {
	idle := func() bool { return !l.Crowded() && l.Stats().Err == nil }
	for idle() {
		var threads []string
		err := l.db.Do(ctx, ledgerdb.Plan{Limit: time.Minute}, func(tx *ledgerdb.Tx) error {
			ready, err := tx.Ready()
			if ready && tx.Current() {
				threads = ledgerdb.All(tx, ledgerdb.Row.Text, `SELECT thread_id FROM tollhouse_tasks
					WHERE shelf = 0 AND visits <= ? ORDER BY updated_at LIMIT ?`, maxShelvedVisits, 64*shelfSize)
			}
			return err
		})
		if err != nil || len(threads) < 2*shelfSize {
			return err
		}
		for ; len(threads) >= 2*shelfSize && idle(); threads = threads[shelfSize:] {
			plan := ledgerdb.Plan{Mode: ledgerdb.Write, Locks: []string{shelfLock}, Limit: 15 * time.Second}
			for _, thread := range threads[:shelfSize] {
				plan.Locks = append(plan.Locks, taskLock+commonID(thread))
			}
			if err := l.db.Do(ctx, plan, func(tx *ledgerdb.Tx) error { fillShelf(tx, threads[:shelfSize]); return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

func fillShelf(tx *ledgerdb.Tx, threads []string) {
	var keys [segments][]uint64
	file := func(t term) { keys[t.segment] = append(keys[t.segment], t.key) }
	shelf, stateOf := tx.Int(`SELECT MAX(shelf) FROM tollhouse_tasks`)+1, map[string]State{}
	// Another process may have shelved some meanwhile. The sum keeps the planner off that index.
	tx.QueryEach(func(r ledgerdb.Row) {
		thread, state := r.Text(), State(r.Text())
		stateOf[thread] = state
		file(fieldTerm(state, fieldPhase, r.Text()))
		file(fieldTerm(state, fieldStatus, string(fold(r.Text()))))
		file(fieldTerm(state, fieldAgent, r.Text()))
		id := fold(thread)
		for i := range id {
			h := bloom.Empty
			for _, c := range id[i:min(i+gramSize, len(id))] {
				h = h.Add(c)
				file(gramTerm(h))
			}
		}
	}, `SELECT thread_id, state, phase, status, agent FROM tollhouse_tasks WHERE shelf + 0 = 0 AND thread_id = ?`, threads)
	tx.Sync()
	if threads = slices.DeleteFunc(slices.Clone(threads), func(thread string) bool { return stateOf[thread] == "" }); len(threads) < shelfSize/2 {
		return
	}
	tx.QueryEach(func(r ledgerdb.Row) { file(fieldTerm(stateOf[r.Text()], fieldVisited, r.Text())) },
		`SELECT thread_id, to_phase FROM task_transitions WHERE thread_id = ?`, threads)
	tx.QueryEach(func(ledgerdb.Row) {}, `UPDATE tollhouse_tasks SET shelf = ? WHERE thread_id = ?`, threads, shelf)
	tx.Sync()
	for segment, keys := range keys {
		tx.Exec(`INSERT INTO tollhouse_shelves VALUES (?, ?, ?) ON CONFLICT (segment, shelf) DO UPDATE SET bits = excluded.bits`, segment, shelf, []byte(bloom.New(keys)))
	}
	ledgerdb.Rollups{}.Save(tx) // The writer must not trust what it remembers of these tasks.
}

// terms returns what each task in a state has been filed under, if q selects it.
func (q TaskQuery) terms(state State) (terms []term) {
	for field, value := range map[string]string{fieldPhase: cleanName(q.Phase), fieldVisited: cleanName(q.Visited), fieldStatus: string(fold(q.ownStatus()))} {
		if value != "" {
			terms = append(terms, fieldTerm(state, field, value))
		}
	}
	if q.Agent != "" && (state == StateRunning || q.Sort == "started" || q.Sort == "cost") { // The rest have an index.
		terms = append(terms, fieldTerm(state, fieldAgent, cleanName(q.Agent)))
	}
	search := fold(cleanText(q.Search, maxID))
	size := min(len(search), gramSize)
	for last, i := len(search)-size, 0; size > 0 && i <= min(last, maxGrams-1); i++ {
		start := max(i, i*last/(maxGrams-1))
		terms = append(terms, gramTerm(bloom.Empty.AddString(string(search[start:start+size]))))
	}
	return terms
}

// A catalogue has the segments that one transaction has read, by shelf.
type catalogue map[uint64]map[int64]bloom.Filter

// narrow returns the shelves that may have tasks with all the terms, or nil if too many may.
func (c catalogue) narrow(tx *ledgerdb.Tx, terms []term) []any {
	if len(terms) == 0 || !tx.Current() {
		return nil
	}
	var shelves []int64
	for i, t := range terms {
		if c[t.segment] == nil {
			filters := map[int64]bloom.Filter{}
			tx.Query(func(r ledgerdb.Row) { shelf := r.Int(); filters[shelf] = r.Bytes() }, `SELECT shelf, bits FROM tollhouse_shelves WHERE segment = ?`, int64(t.segment))
			c[t.segment] = filters
		}
		if i == 0 {
			for shelf := range c[t.segment] {
				shelves = append(shelves, shelf)
			}
		}
		if shelves = slices.DeleteFunc(shelves, func(shelf int64) bool { return !c[t.segment][shelf].MayHave(t.key) }); len(shelves) == 0 {
			break
		}
	}
	if all := len(c[terms[0].segment]); all == 0 || len(shelves) > min(all/4, maxShelvesRead) {
		return nil
	}
	found := []any{0}
	for _, shelf := range shelves {
		found = append(found, shelf)
	}
	return found
}

// shelves removes the filters of the shelves that have no task left.
func (p *pruner) shelves(ctx context.Context) error {
	return p.remove(ctx, []string{shelfLock}, func(g *group, _ *Pruned) {
		g.tx.Exec(`DELETE FROM tollhouse_shelves WHERE NOT EXISTS (SELECT 1 FROM tollhouse_tasks t WHERE t.shelf = tollhouse_shelves.shelf)`)
	})
}
