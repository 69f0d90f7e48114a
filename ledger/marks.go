package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

// A scope that is only read is stamped this often, so that Prune sees it in use.
const scopeStampInterval = time.Minute

type marks struct {
	tx      *ledgerdb.Tx
	scope   string
	count   int64
	changed bool
	err     error
}

func (l inside) UpdateMarks(ctx context.Context, scope string, fn func(ledgerdb.Marks) error) error {
	scope = cleanID(scope)
	return l.transact(ctx, ledgerdb.Durable, "marks "+scope, func(tx *ledgerdb.Tx) error {
		m, stale := &marks{tx: tx, scope: scope}, false
		tx.Query(func(r ledgerdb.Row) { m.count, stale = r.Int(), time.Since(fromMicros(r.Int())) > scopeStampInterval },
			`SELECT marks, updated_at FROM tollhouse_scopes WHERE scope = ?`, scope)
		if tx.Err() != nil {
			return tx.Err()
		}
		if err := fn(m); err != nil {
			return err
		}
		if m.changed || stale {
			tx.Exec(`INSERT INTO tollhouse_scopes VALUES (?, ?, ?) ON CONFLICT (scope)
				DO UPDATE SET marks = excluded.marks, updated_at = excluded.updated_at`, scope, m.count, time.Now().UnixMicro())
		}
		return m.err
	})
}

func (m *marks) Get(key string) (value []byte, ok bool) {
	m.tx.Query(func(r ledgerdb.Row) { value, ok = r.Bytes(), true },
		`SELECT value FROM tollhouse_marks WHERE scope = ? AND name = ?`, m.scope, cleanID(key))
	return value, ok
}

func (m *marks) Put(key string, value []byte) {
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

func (l inside) Secret(ctx context.Context) ([]byte, error) {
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
