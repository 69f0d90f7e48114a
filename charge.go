package tollhouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/internal/price"
	"github.com/tollhouse/tollhouse/ledger"
)

// A Charge reports one model call. With neither Usage nor CostUSD it is
// recorded at an unknown cost.
type Charge struct {
	// Thread and Visit say where it belongs, as in an [Input].
	Thread, Visit string
	// ID, such as the provider's response id, makes it count once in its task.
	ID string
	// Provisional marks a charge opened before its call, so that a dropped
	// stream still leaves one. The next charge with the same ID replaces it.
	Provisional bool
	// Reservation is the ID of the [Grant] that it settles.
	Reservation     string
	Provider, Model string
	// Usage is the provider's or the framework's own usage object.
	Usage json.RawMessage
	// ServiceTier is the one that the reply names, if Usage does not.
	ServiceTier string
	// CostUSD, if set, is recorded instead of a price worked out from Usage.
	CostUSD *float64
	// Tags add to the task's, for this call.
	Tags ledger.Tags
	// At is when the call was made, and sets its price and its day. Zero means now.
	At time.Time
	// Async queues the charge in the ledger, and does not wait for its commit.
	Async bool
}

// A Receipt is what a charge came to.
type Receipt struct {
	CostUSD     *float64      `json:"cost_usd"` // nil if unknown
	PriceSource string        `json:"price_source"`
	Tokens      ledger.Tokens `json:"tokens"`
	// Committed is false if there is no ledger, or the charge is in its queue.
	Committed bool `json:"committed"`
}

// Charge prices a call and records it. It returns an error only for an
// invalid charge, and then records nothing.
func (f *Firewall) Charge(ctx context.Context, c Charge) (Receipt, error) {
	if err := c.Tags.Check(); err != nil {
		return Receipt{}, err
	}
	if now := f.now(); c.At.IsZero() || c.At.After(now) {
		c.At = now
	}
	row := ledger.Charge{Agent: f.policy.Name, Tags: c.Tags, ID: c.ID, Provisional: c.Provisional, Reservation: c.Reservation, Provider: c.Provider, Model: c.Model,
		At: c.At, Async: c.Async}
	row.ThreadID, row.Key = currentVisit(ctx, c.Thread, c.Visit)
	var bill price.Bill
	var err error
	if len(c.Usage) > 0 && string(c.Usage) != "null" {
		bill, err = price.ParseUsage(c.Usage)
		// A shape that we cannot read is still a call that was made.
		if err != nil && !errors.Is(err, price.ErrNoCounts) {
			return Receipt{}, err
		}
		row.Usage = c.Usage
	}
	bill.Tier = cmp.Or(bill.Tier, c.ServiceTier)
	if len(bill.Parts) > 0 {
		// A fallback model may have answered.
		row.Model = cmp.Or(bill.Parts[0].Model, c.Model)
	}
	u := bill.Total()
	row.Tokens = ledger.Tokens{
		Input: u[price.Input] + u[price.AudioInput] + u[price.ImageInput], CacheRead: u[price.CacheRead] + u[price.AudioCacheRead] + u[price.ImageCacheRead],
		CacheWrite: u[price.CacheWrite], CacheWrite1h: u[price.CacheWrite1h] + u[price.CacheWrite12h],
		Output: u[price.Output] + u[price.AudioOutput] + u[price.ImageOutput], Reasoning: u[price.Reasoning],
	}
	if row.NanoUSD, row.PriceSource, err = f.cost(c.CostUSD, c.Provider, c.Model, c.At, bill); err != nil {
		return Receipt{}, err
	}
	ledgers := f.ledgers()
	committed := len(ledgers) > 0
	for _, l := range ledgers {
		committed = l.RecordCharge(ctx, row) && committed
	}
	return Receipt{dollars(row.NanoUSD), row.PriceSource, row.Tokens, committed}, nil
}

// cost returns nano-dollars and their source, or nil if they are unknown.
func (f *Firewall) cost(usd *float64, provider, model string, at time.Time, bill price.Bill) (*int64, string, error) {
	if usd != nil {
		nano, err := price.Nano(*usd)
		if err != nil {
			return nil, "", fmt.Errorf("the cost %w", err)
		}
		return &nano, "reported", nil
	}
	prices := f.prices
	if h := f.host; h != nil {
		prices = slices.Concat(prices, h.prices)
	}
	if nano, source, ok := prices.Cost(provider, model, at, bill); ok {
		return &nano, source, nil
	}
	return nil, "", nil
}

func dollars(nano *int64) *float64 {
	if nano == nil {
		return nil
	}
	return new(float64(*nano) / 1e9)
}
