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

// An Estimate is the most that a model call may use: CostUSD, or else a model
// and token counts.
type Estimate struct {
	Thread                    string // empty means the context's
	Provider, Model           string
	InputTokens, OutputTokens int64
	CostUSD                   *float64
	// ServiceTier is the one that the request asks for, such as "priority" or "fast".
	ServiceTier string
	// Tags add to the task's, for this call and its charge.
	Tags ledger.Tags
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
	g, err := f.reserve(ctx, e)
	thread, _ := currentVisit(ctx, e.Thread, "")
	f.notifyBudget(thread, g)
	return g, err
}

func (f *Firewall) reserve(ctx context.Context, e Estimate) (Grant, error) {
	if min(e.InputTokens, e.OutputTokens) < 0 || max(e.InputTokens, e.OutputTokens) > price.MaxCount {
		return Grant{}, errors.New("a token count is out of range: give a whole number from 0 to 10^12")
	}
	if err := e.Tags.Check(); err != nil {
		return Grant{}, err
	}
	h := f.hostOrSelf()
	budget, l := f.policy.Budget.within(h.policy.Budget), h.opts.Ledger
	if !budget.capped() && e.CostUSD == nil {
		return Grant{Granted: true}, nil
	}
	bill := price.Bill{Parts: []price.Part{{Usage: price.Usage{price.Input: max(e.InputTokens, 1), price.Output: e.OutputTokens}}}}
	// A request for a cheaper tier may be served at the standard one.
	if e.ServiceTier != "flex" && e.ServiceTier != "batch" {
		bill.Tier = e.ServiceTier
	}
	nano, _, err := f.cost(e.CostUSD, e.Provider, e.Model, f.now(), bill)
	if err != nil || !budget.capped() {
		return Grant{Granted: err == nil}, err
	}
	if l == nil {
		return Grant{Code: "unavailable", Reason: "the policy has a budget but there is no ledger to keep it in: give the firewall a ledger"}, nil
	}
	r := ledger.Reservation{TaskCap: capNano(budget.TaskUSD), DayCap: capNano(budget.DayUSD),
		Agent: f.policy.Name, Tags: e.Tags, TagCaps: map[string]ledger.TagCap{}}
	for name, b := range budget.Tags {
		r.TagCaps[name] = ledger.TagCap{Day: capNano(b.DayUSD), Month: capNano(b.MonthUSD)}
	}
	r.ThreadID, _ = currentVisit(ctx, e.Thread, "")
	if nano != nil {
		r.NanoUSD = *nano
	} else if !budget.AllowUnpriced {
		reason := fmt.Sprintf("the budget cannot count the model %.100q, which has no known price: add it to prices.models, or set budget.allow_unpriced", e.Model)
		l.CloseTask(ctx, ledger.End{ThreadID: r.ThreadID, Status: ledger.Parked, Note: reason, Agent: r.Agent})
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
