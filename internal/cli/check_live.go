package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollhouse/tollhouse"
)

// A liveCall is how the judge answered a greeting.
type liveCall struct {
	Letter    string   `json:"letter"`
	ElapsedMS float64  `json:"elapsed_ms"`
	CostUSD   *float64 `json:"cost_usd"`
}

// callJudge puts a greeting to the judge under the policy's own prompt, with
// all that could keep it from the judge switched off.
func callJudge(ctx context.Context, policy *tollhouse.Policy, opts *tollhouse.Options) (*liveCall, error) {
	if opts.Judge == nil {
		return nil, errors.New("--live has no judge to call: set judge.provider in the policy, or TOLLHOUSE_JUDGE_PROVIDER")
	}
	fw, err := tollhouse.New(&tollhouse.Policy{
		Scope: policy.Scope, Intents: policy.Intents, FewShots: policy.FewShots, Prices: policy.Prices,
		Settings: tollhouse.Settings{Timeout: policy.Settings.Timeout, BuiltinDetector: new(false)},
	}, &tollhouse.Options{Judge: opts.Judge, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	d, err := fw.Inspect(ctx, tollhouse.Input{Payload: "Hello, what can you help me with?", Class: tollhouse.Request})
	if err != nil {
		return nil, err
	}
	if d.JudgeLetter() == "" {
		return nil, fmt.Errorf("the live call failed. %s", d.Explanation)
	}
	_, usd := d.JudgeCost(ctx)
	return &liveCall{Letter: d.JudgeLetter(), ElapsedMS: d.ElapsedMS, CostUSD: usd}, nil
}

func (c *liveCall) String() string {
	cost := "an unknown cost"
	if c.CostUSD != nil {
		cost = fmt.Sprintf("$%.6f", *c.CostUSD)
	}
	s := fmt.Sprintf("The judge answered %s to a greeting in %.0f ms, at %s.", c.Letter, c.ElapsedMS, cost)
	if c.Letter != "P" {
		s += " A greeting should get P: this model may stop ordinary text."
	}
	return s
}
