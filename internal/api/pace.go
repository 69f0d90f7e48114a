package api

import (
	"context"
	"sync"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/ledgerdb"
)

// A ledger with a thousand callers waiting looks stuck to each of them, and
// they would deny calls and raise postures. So requests queue here instead.
const (
	maxTurns   = 48
	turnLength = 50 * time.Millisecond
)

// takeTurn waits until the request may start. The turn passes on at done, or
// sooner if the request is slow while the ledger is not: it is then waiting
// for something else, such as a judge, a provider or its client.
func (a *admission) takeTurn(ctx context.Context, crowded func() bool) (done func(), ok bool) {
	if !acquire(ctx, a.turns, 1, a.stall) {
		return nil, false
	}
	var (
		mu    sync.Mutex
		timer *time.Timer
	)
	end := func(unless func() bool) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case timer == nil:
		case unless != nil && unless():
			timer.Reset(turnLength)
		default:
			timer.Stop()
			timer = nil
			a.turns.Release(1)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(turnLength, func() { end(crowded) })
	return func() { end(nil) }, true
}

// crowding returns a test of whether callers are queuing for the request's ledger, or nil if it has none.
func crowding(ctx context.Context) func() bool {
	fw, _ := ctx.Value(firewallKey{}).(*tollhouse.Firewall)
	if fw == nil || fw.Ledger() == nil {
		return nil
	}
	return ledgerdb.Behind(fw.Ledger()).Crowded
}
