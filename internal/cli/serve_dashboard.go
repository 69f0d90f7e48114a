package cli

import (
	"cmp"
	"context"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/dashboard"
)

// dashboard reads the ledger that fw writes, over a connection that cannot write.
func (a *app) dashboard(ctx context.Context, fw *tollhouse.Firewall) ([]api.Mount, error) {
	cfg := dashboard.Config{Ledger: fw.Ledger(), Firewall: fw, Token: serveToken()}
	if a.db != ":memory:" { // which has only the one connection
		var err error
		if cfg.Ledger, err = openLedger(ctx, cmp.Or(a.db, defaultDB), true); err != nil {
			return nil, err
		}
		a.closers = append(a.closers, cfg.Ledger.Close)
	}
	return dashboard.Mounts(cfg), nil
}
