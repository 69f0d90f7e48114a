package overview

import (
	"context"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
	"github.com/tollhouse/tollhouse/ledger"
)

// Skip passes over a task's first n visits, n > 0. It returns the id of the
// last of them, or 0 if there are fewer, and what was charged up to there.
func Skip(ctx context.Context, l *ledger.Ledger, thread string, n int64) (after int64, spent ledger.Cost, err error) {
	err = readAny(ctx, l, func(tx *ledgerdb.Tx, ready bool) {
		if tx.Has("task_transitions") {
			after = tx.Int(`SELECT transition_id FROM task_transitions WHERE thread_id = ? ORDER BY transition_id LIMIT 1 OFFSET ?`, thread, n-1)
		}
		if ready {
			tx.Query(func(r ledgerdb.Row) { spent = ledger.Cost{NanoUSD: r.Int(), Charges: r.Int(), Unpriced: r.Int()} },
				`SELECT CAST(COALESCE(SUM(nano_usd), 0) AS BIGINT), COUNT(*), COUNT(*) - COUNT(nano_usd) FROM `+tx.Charges()+
					` WHERE thread_id = ? AND transition_id <= ?`, thread, after)
		}
	})
	return after, spent, err
}

// Earlier counts a task's visits before the one with the given id.
func Earlier(ctx context.Context, l *ledger.Ledger, thread string, visit int64) (n int64, err error) {
	err = read(ctx, l, func(tx *ledgerdb.Tx) {
		n = tx.Int(`SELECT COUNT(*) FROM task_transitions WHERE thread_id = ? AND transition_id < ?`, thread, visit)
	})
	return n, err
}
