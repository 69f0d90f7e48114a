package sqlite

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

// This build of SQLite starts a connection to a WAL file at NORMAL, not at the usual FULL.
func TestADurableTransactionWaitsForTheDisk(t *testing.T) {
	const normal, full = 1, 2
	ctx := t.Context()
	c, err := connect(filepath.Join(t.TempDir(), "ledger.db"), false, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.Configure(ctx); err != nil {
		t.Fatal(err)
	}
	for i, mode := range []ledgerdb.Mode{ledgerdb.Durable, ledgerdb.Write, ledgerdb.Durable} {
		var got int64
		err := errors.Join(c.Begin(ctx, mode, nil), c.Query(ctx, `PRAGMA synchronous`, nil, func(r ledgerdb.Row) { got = r.Int() }), c.Commit(ctx))
		if want := []int64{full, normal, full}[i]; err != nil || got != want {
			t.Errorf("transaction %d has synchronous = %d (%v), want %d", i, got, err, want)
		}
	}
}
