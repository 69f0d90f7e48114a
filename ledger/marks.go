package ledger

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// A scope that is only read is stamped this often, so that Prune sees it in use.
const scopeStampInterval = time.Minute

// From a remote store, a scope's first small marks are fetched together.
const (
	fetchedMarks    = 64
	fetchedMarkSize = 512
)

// Marks are the small values kept under one scope, such as the calls that a
// task has made. If the store fails meanwhile, what was read is void.
type Marks interface {
	// Get returns a value that the caller may change, if it then stores it.
	Get(key string) (value []byte, ok bool)
	// Put sets a mark that survives a power cut. Its value may be empty, and at most 64 KiB.
	Put(key string, value []byte)
	// Cache is Put for a value that can be worked out again. It does not wait for the disk.
	Cache(key string, value []byte)
	Delete(key string)
}

// ReadMarks runs fn on one snapshot of a scope's marks, and takes no lock.
// What fn sets is not stored. On a fresh store, fn does not run.
func (s Shared) ReadMarks(ctx context.Context, scope string, fn func(Marks)) error {
	return s.readMarks(ctx, scope, func(m *marks) { fn(m) })
}

func (s Shared) readMarks(ctx context.Context, scope string, fn func(*marks)) error {
	scope, stale := cleanID(scope), false
	err := s.read(ctx, marksLock+scope, func(tx *ledgerdb.Tx) {
		m := fetchMarks(tx, s.scope(tx, scope, false))
		if tx.Sync(); tx.Err() == nil {
			fn(m)
			stale = m.stale
		}
	})
	if stale && s.l.db.Writers > 0 {
		s.QueueMarks(scope, 0, func(Marks) {})
	}
	return err
}

// UpdateMarks runs fn once, alone on the marks of some distinct scopes. It
// never queues: it commits or returns an error. If fn fails, nothing is stored.
func (s Shared) UpdateMarks(ctx context.Context, scopes []string, fn func([]Marks) error) error {
	locks := make([]string, len(scopes))
	for i, scope := range scopes {
		locks[i] = marksLock + cleanID(scope)
		if err := s.settle(ctx, locks[i]); err != nil {
			return err
		}
	}
	return s.l.transact(ctx, locks, func(tx *ledgerdb.Tx) error {
		fetched, all := make([]*marks, len(scopes)), make([]Marks, len(scopes))
		for i, scope := range scopes {
			fetched[i] = fetchMarks(tx, s.scope(tx, cleanID(scope), true))
			all[i] = fetched[i]
		}
		if tx.Sync(); tx.Err() != nil {
			return tx.Err()
		}
		err := fn(all)
		for _, m := range fetched {
			if err = cmp.Or(err, m.err); err == nil {
				m.save()
			}
		}
		return err
	})
}

// QueueMarks has fn run alone on a scope's marks, and again after a commit that
// failed. size is about how many bytes fn keeps alive while it waits, which
// it does in memory alone. See [Notes] for a change that must not be lost.
func (s Shared) QueueMarks(scope string, size int, fn func(Marks)) *Pending {
	return s.queue(s.marksEvent(scope, size, func(m *marks) { fn(m) }))
}

func (s Shared) marksEvent(scope string, size int, fn func(*marks)) *event {
	var stored string
	e := &event{lock: marksLock + cleanID(scope), size: 1024 + size}
	e.fetch = func(g *group) {
		if stored = s.scope(g.tx, cleanID(scope), true); g.marks[stored] == nil {
			g.marks[stored] = fetchMarks(g.tx, stored)
		}
	}
	e.apply = func(g *group) {
		m := g.marks[stored]
		fn(m)
		e.err, m.err = m.err, nil
	}
	return e
}

// SettleMarks waits for the changes to a scope that this process has queued.
func (s Shared) SettleMarks(ctx context.Context, scope string) error {
	return s.settle(ctx, marksLock+cleanID(scope))
}

// MarksSettled reports whether this process has no change to these scopes queued.
func (s Shared) MarksSettled(scopes ...string) bool {
	s.l.mu.Lock()
	defer s.l.mu.Unlock()
	return !slices.ContainsFunc(scopes, func(scope string) bool { return s.l.queue.latest[marksLock+cleanID(scope)] != nil })
}

// marks is one transaction's view of a scope.
type marks struct {
	tx    *ledgerdb.Tx
	scope string
	count int64 // at least as many as it holds, to size a batch of Prune
	late  int   // marks that hold late notes
	stale bool
	known map[string]*mark
	// listed says that known has every key, though not every value.
	listed, durable bool
	err             error
}

type mark struct {
	value                    []byte
	present, loaded, changed bool
}

// fetchMarks returns a scope that is ready after the next Sync.
func fetchMarks(tx *ledgerdb.Tx, scope string) *marks {
	m := &marks{tx: tx, scope: scope, known: map[string]*mark{}, listed: true}
	tx.QueryLater(func(r ledgerdb.Row) {
		m.count, m.stale = r.Int(), time.Since(fromMicros(r.Int())) > scopeStampInterval
		m.listed = tx.Remote() && m.count < fetchedMarks
		m.late, _ = strconv.Atoi(string(r.Bytes()))
	}, `SELECT marks, updated_at, (SELECT value FROM tollhouse_marks WHERE scope = ? AND name = ?) FROM tollhouse_scopes WHERE scope = ?`,
		scope, lateKey, scope)
	if tx.Remote() {
		tx.QueryLater(func(r ledgerdb.Row) {
			m.known[r.Text()] = &mark{present: true, loaded: r.Int() <= fetchedMarkSize, value: r.Bytes()}
		}, `SELECT name, length(value), CASE WHEN length(value) <= ? THEN value END FROM tollhouse_marks WHERE scope = ? ORDER BY name LIMIT ?`,
			fetchedMarkSize, scope, fetchedMarks)
	}
	return m
}

func (m *marks) Get(key string) (value []byte, ok bool) {
	key = cleanID(key)
	k := m.known[key]
	if k == nil {
		k = &mark{loaded: m.listed}
		m.known[key] = k
	}
	if !k.loaded {
		k.loaded = true
		m.tx.Query(func(r ledgerdb.Row) { k.value, k.present = r.Bytes(), true },
			`SELECT value FROM tollhouse_marks WHERE scope = ? AND name = ?`, m.scope, key)
	}
	return k.value, k.present
}

func (m *marks) Put(key string, value []byte) {
	m.durable = true
	m.Cache(key, value)
}

func (m *marks) Cache(key string, value []byte) {
	if len(value) > maxNote {
		m.err = fmt.Errorf("a mark of %d bytes is over the limit of 64 KiB", len(value))
		return
	}
	key = cleanID(key)
	m.count += count(m.known[key] == nil || !m.known[key].present)
	m.known[key] = &mark{value: bytes.Clone(value), present: true, loaded: true, changed: true}
}

func (m *marks) Delete(key string) {
	m.known[cleanID(key)] = &mark{loaded: true, changed: true}
}

func (m *marks) save() {
	changed := false
	for key, k := range m.known {
		if k.changed && !k.present {
			m.tx.Exec(`DELETE FROM tollhouse_marks WHERE scope = ? AND name = ?`, m.scope, key)
		} else if k.changed {
			changed = true
			m.tx.Exec(`INSERT INTO tollhouse_marks VALUES (?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET value = excluded.value`, m.scope, key, k.value)
		}
	}
	if changed || m.stale {
		m.tx.Exec(`INSERT INTO tollhouse_scopes VALUES (?, ?, ?) ON CONFLICT (scope)
			DO UPDATE SET marks = excluded.marks, updated_at = excluded.updated_at`, m.scope, m.count, time.Now().UnixMicro())
	}
	if m.durable {
		m.tx.Durable()
	}
}
