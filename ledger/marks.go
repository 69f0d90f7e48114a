package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

// Marks are the small values kept under one scope, such as the deeds that a
// task has done. They are valid only inside [Ledger.UpdateMarks]. Its methods
// return no errors: if one fails, UpdateMarks does, and what was read is void.
type Marks struct {
	tx      *ledgerdb.Tx
	scope   string
	count   int64
	changed bool
	err     error
}

// UpdateMarks runs fn in a transaction, one at a time for each scope among all
// who share the store. When it returns nil the changes are on disk. fn runs at
// most once, and must be quick and not call the ledger. If it fails, nothing is
// stored and its error is returned.
func (l *Ledger) UpdateMarks(ctx context.Context, scope string, fn func(*Marks) error) error {
	scope = cleanID(scope)
	return l.transact(ctx, ledgerdb.Durable, "marks "+scope, func(tx *ledgerdb.Tx) error {
		m := &Marks{tx: tx, scope: scope, count: tx.Int(`SELECT marks FROM tollhouse_scopes WHERE scope = ?`, scope)}
		if tx.Err() != nil {
			return tx.Err()
		}
		if err := fn(m); err != nil {
			return err
		}
		if m.changed {
			tx.Exec(`INSERT INTO tollhouse_scopes VALUES (?, ?, ?) ON CONFLICT (scope)
				DO UPDATE SET marks = excluded.marks, updated_at = excluded.updated_at`, scope, m.count, time.Now().UnixMicro())
		}
		return m.err
	})
}

// Get returns a mark's value, and whether there is such a mark.
func (m *Marks) Get(key string) (value []byte, ok bool) {
	m.tx.Query(func(r ledgerdb.Row) { value, ok = r.Bytes(), true },
		`SELECT value FROM tollhouse_marks WHERE scope = ? AND name = ?`, m.scope, cleanID(key))
	return value, ok
}

// Put sets a mark. Its value may be empty, and at most 64 KiB.
func (m *Marks) Put(key string, value []byte) {
	if len(value) > maxNote {
		m.err = fmt.Errorf("a mark of %d bytes is over the limit of 64 KiB", len(value))
		return
	}
	key, value, m.changed = cleanID(key), bytes.Clone(value), true
	if m.tx.Int(`INSERT INTO tollhouse_marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1`, m.scope, key, value) == 1 {
		m.count++
	} else {
		m.tx.Exec(`UPDATE tollhouse_marks SET value = ? WHERE scope = ? AND name = ?`, value, m.scope, key)
	}
}

// Delete removes a mark, if there is one.
func (m *Marks) Delete(key string) {
	if m.tx.Int(`DELETE FROM tollhouse_marks WHERE scope = ? AND name = ? RETURNING 1`, m.scope, cleanID(key)) == 1 {
		m.count--
		m.changed = true
	}
}

// Count returns the number of marks in the scope, in constant time.
func (m *Marks) Count() int { return int(m.count) }

// Secret returns random bytes made with the ledger, the same for all who share
// it, for salting hashes. Whoever can read the store can read them.
func (l *Ledger) Secret(ctx context.Context) ([]byte, error) {
	if known := l.secret.Load(); known != nil {
		return []byte(*known), nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestTurn)
	defer cancel()
	var secret string
	if err := l.read(ctx, func(tx *ledgerdb.Tx) { secret = tx.Meta("secret") }); err != nil {
		return nil, err
	}
	if secret == "" {
		return nil, errors.New("the ledger has no secret, because it has yet to be written")
	}
	l.secret.Store(&secret)
	return []byte(secret), nil
}
