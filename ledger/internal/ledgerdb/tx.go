package ledgerdb

import (
	"context"
	"slices"
	"strings"
)

// A Tx is a transaction. After a statement fails the rest do nothing, and
// DB.Do returns that first error.
type Tx struct {
	ctx  context.Context
	conn Conn
	db   *DB
	err  error
	plan Plan

	durable  bool
	onCommit []func()
	asked    bool // a query awaits its answer
	// older is set while a schema that has yet to be migrated is read.
	older *older
}

// Durable makes the transaction survive a power cut.
func (t *Tx) Durable() { t.durable = true }

// OnCommit has fn called if the transaction commits.
func (t *Tx) OnCommit(fn func()) { t.onCommit = append(t.onCommit, fn) }

// Remote reports whether each Sync costs a round trip.
func (t *Tx) Remote() bool { return t.db.Remote }

// Current reports whether the store has every table, once it is Ready.
func (t *Tx) Current() bool { return t.older == nil }

// Err returns the first error so far.
func (t *Tx) Err() error { return t.err }

// Exec runs a statement.
func (t *Tx) Exec(sql string, args ...any) {
	if t.err == nil {
		t.err = t.conn.Exec(t.ctx, sql, args)
	}
}

// Query calls each for every row. It must not use the transaction.
func (t *Tx) Query(each func(Row), sql string, args ...any) {
	t.QueryLater(each, sql, args...)
	t.Sync()
}

// InsertLater runs an INSERT. By the next Sync, into has the value generated for the column id.
func (t *Tx) InsertLater(into *int64, sql, id string, args ...any) {
	if t.err == nil {
		t.err = t.conn.Insert(t.ctx, sql, id, args, into)
	}
}

// QueryLater is Query without a round trip of its own: each is called by the next Sync.
func (t *Tx) QueryLater(each func(Row), sql string, args ...any) {
	if t.older != nil {
		sql = t.older.views.Replace(sql)
	}
	if t.err == nil {
		t.asked, t.err = true, t.conn.Query(t.ctx, sql, args, each)
	}
}

// QueryEach is QueryLater for each of keys, of a query that ends in "= ?". args are its other arguments.
func (t *Tx) QueryEach(each func(Row), sql string, keys []string, args ...any) {
	args = slices.Clip(args)
	if t.db.Remote && len(keys) > 1 {
		t.QueryLater(each, strings.TrimSuffix(sql, "?")+"ANY(?)", append(args, keys)...)
		return
	}
	for _, key := range keys {
		t.QueryLater(each, sql, append(args, key)...)
	}
}

// Answers is Sync, if a query has been put off.
func (t *Tx) Answers() {
	if t.asked {
		t.Sync()
	}
}

// Sync waits for the statements so far.
func (t *Tx) Sync() {
	t.asked = false
	if t.err == nil && t.db.Remote {
		t.await(t.conn.Sync)
	} else if t.err == nil && t.plan.Mode != Read {
		t.db.markAlive()
	}
}

func (t *Tx) await(answer func(context.Context) error) {
	ctx, cancel := within(t.ctx, t.plan.Stall)
	defer cancel()
	if t.err = answer(ctx); t.err == nil && t.plan.Mode != Read {
		t.db.markAlive()
	}
}

// Int returns the one number that a query gives, or 0 for no row.
func (t *Tx) Int(sql string, args ...any) (n int64) {
	t.Query(func(r Row) { n = r.Int() }, sql, args...)
	return n
}

// Text returns the one string that a query gives, or "" for no row.
func (t *Tx) Text(sql string, args ...any) (s string) {
	t.Query(func(r Row) { s = r.Text() }, sql, args...)
	return s
}

// All returns every row of a query.
func All[T any](t *Tx, scan func(Row) T, sql string, args ...any) []T {
	var rows []T
	t.Query(func(r Row) { rows = append(rows, scan(r)) }, sql, args...)
	return rows
}

// Charges is the name of the table of charges. The schema must be known.
func (t *Tx) Charges() string {
	if t.older != nil {
		return t.older.charges
	}
	return *t.db.charges.Load()
}
