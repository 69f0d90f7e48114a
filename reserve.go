package tollhouse

import (
	"context"
	"errors"
	"fmt"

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
