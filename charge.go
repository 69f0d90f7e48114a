package tollhouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
	// CostUSD, if set, is recorded instead of a price worked out from Usage.
	CostUSD *float64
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
	row := ledger.Charge{ID: c.ID, Provisional: c.Provisional, Reservation: c.Reservation, Provider: c.Provider, Model: c.Model, At: f.now()}
	row.ThreadID, row.Key = currentVisit(ctx, c.Thread, c.Visit)
	var u price.Usage
	var err error
	if len(c.Usage) > 0 && string(c.Usage) != "null" {
		u, err = price.ParseUsage(c.Usage)
		// A shape that we cannot read is still a call that was made.
		if err != nil && !errors.Is(err, price.ErrNoCounts) {
			return Receipt{}, err
		}
		row.Usage = c.Usage
	}
	row.Tokens = ledger.Tokens{
		Input: u[price.Input] + u[price.AudioInput], CacheRead: u[price.CacheRead] + u[price.AudioCacheRead],
		CacheWrite: u[price.CacheWrite], CacheWrite1h: u[price.CacheWrite1h],
		Output: u[price.Output] + u[price.AudioOutput], Reasoning: u[price.Reasoning],
	}
	if row.NanoUSD, row.PriceSource, err = f.cost(ctx, c.CostUSD, c.Provider, c.Model, u); err != nil {
		return Receipt{}, err
	}
	ledgers := f.ledgers(ctx)
	committed := len(ledgers) > 0
	for _, l := range ledgers {
		committed = l.RecordCharge(ctx, row) && committed
	}
	return Receipt{dollars(row.NanoUSD), row.PriceSource, row.Tokens, committed}, nil
}

// cost returns nano-dollars and their source, or nil if they are unknown.
func (f *Firewall) cost(ctx context.Context, usd *float64, provider, model string, u price.Usage) (*int64, string, error) {
	if usd != nil {
		nano, err := price.Nano(*usd)
		if err != nil {
			return nil, "", fmt.Errorf("the cost %w", err)
		}
		return &nano, "reported", nil
	}
	prices := f.prices
	if h := f.hostOf(ctx); h != f {
		prices = slices.Concat(prices, h.prices)
	}
	// Frameworks report zeros when the provider reported nothing.
	if rates, source := prices.Find(provider, model, f.now()); rates != nil && u != (price.Usage{}) {
		if nano, ok := rates.Cost(u); ok {
			return &nano, source, nil
		}
	}
	return nil, "", nil
}

func dollars(nano *int64) *float64 {
	if nano == nil {
		return nil
	}
	return new(float64(*nano) / 1e9)
}

// An Estimate is the most that a model call may use: CostUSD, or else a model
// and token counts.
type Estimate struct {
	Thread                    string // empty means the context's
	Provider, Model           string
	InputTokens, OutputTokens int64
	CostUSD                   *float64
}

// A Grant answers a reservation. A refusal is a Grant, never an error.
type Grant struct {
	Granted bool `json:"granted"`
	// ID goes in the call's [Charge], or to the ledger's Release if the call
	// is not made. It is empty when nothing was reserved.
	ID string `json:"id"`
	// Code is "over_budget", "unpriced" or "unavailable" on a refusal. The
	// first two park the task.
	Code   string `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Reserve holds an estimate against the policy's budget. With no budget it
// grants at once. It refuses what it cannot count: a model with no price, or
// any call while the ledger is away. It returns an error only for an invalid
// estimate.
func (f *Firewall) Reserve(ctx context.Context, e Estimate) (Grant, error) {
	if min(e.InputTokens, e.OutputTokens) < 0 || max(e.InputTokens, e.OutputTokens) > price.MaxCount {
		return Grant{}, errors.New("a token count is out of range: give a whole number from 0 to 10^12")
	}
	h := f.hostOf(ctx)
	budget, l := f.policy.Budget.within(h.policy.Budget), h.opts.Ledger
	if !budget.capped() && e.CostUSD == nil {
		return Grant{Granted: true}, nil
	}
	nano, _, err := f.cost(ctx, e.CostUSD, e.Provider, e.Model, price.Usage{price.Input: max(e.InputTokens, 1), price.Output: e.OutputTokens})
	if err != nil || !budget.capped() {
		return Grant{Granted: err == nil}, err
	}
	if l == nil {
		return Grant{Code: "unavailable", Reason: "the policy has a budget but there is no ledger to keep it in: give the firewall a ledger"}, nil
	}
	r := ledger.Reservation{TaskCap: capNano(budget.TaskUSD), DayCap: capNano(budget.DayUSD)}
	r.ThreadID, _ = currentVisit(ctx, e.Thread, "")
	if nano != nil {
		r.NanoUSD = *nano
	} else if !budget.AllowUnpriced {
		reason := fmt.Sprintf("the budget cannot count the model %.100q, which has no known price: add it to prices.models, or set budget.allow_unpriced", e.Model)
		l.CloseTask(ctx, ledger.End{ThreadID: r.ThreadID, Status: ledger.Parked, Note: reason})
		return Grant{Code: "unpriced", Reason: reason}, nil
	}
	switch id, err := l.Reserve(ctx, r); {
	case err == nil:
		return Grant{Granted: true, ID: id}, nil
	case errors.Is(err, ledger.ErrOverBudget):
		return Grant{Code: "over_budget", Reason: err.Error()}, nil
	default:
		return Grant{Code: "unavailable", Reason: err.Error()}, nil
	}
}

// capNano never gives 0 for a cap that is set, since the ledger reads 0 as none.
func capNano(usd *float64) int64 {
	if usd == nil {
		return 0
	}
	nano, _ := price.Nano(*usd) // The policy was checked.
	return max(nano, 1)
}
