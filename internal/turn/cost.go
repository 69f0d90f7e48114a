package turn

import (
	"cmp"
	"context"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/extract"
	"github.com/tollhouse/tollhouse/internal/price"
	"github.com/tollhouse/tollhouse/ledger"
)

// What an estimate assumes.
const (
	BytesPerToken = 3
	tokensPerFile = 1600
	// DefaultOutput is the number of tokens in a reply that has no limit.
	DefaultOutput = 4096
)

// A Size is how much a model is about to read.
type Size struct{ Bytes, Files int }

func (s *Size) add(p *Piece) {
	if s.Bytes += len(p.Text); p.Role == ToolCall {
		s.Bytes += len(p.Args)
	}
	for _, f := range p.Files {
		if f.Data != "" && extract.NamesText(f.MediaType) {
			s.Bytes += len(f.Data) / 4 * 3
		} else {
			s.Files++
		}
	}
}

// An Estimate describes a model call that has yet to be made.
type Estimate struct {
	Provider    string `json:"provider"`
	Model       string `json:"model"`
	ServiceTier string `json:"service_tier"`
	// MaxOutput is zero if the call sets no limit.
	MaxOutput int64 `json:"max_output_tokens"`
	// Silent says that the model writes no tokens, and so may have no price for them.
	Silent bool        `json:"-"`
	Tags   ledger.Tags `json:"tags"`
}

// Reserve holds the most that a call may cost against the budget.
func (c *Conversation) Reserve(ctx context.Context, e Estimate, size Size) (tollhouse.Grant, error) {
	output := min(cmp.Or(max(e.MaxOutput, 0), DefaultOutput), price.MaxCount)
	if e.Silent {
		output = 0
	}
	return c.fw.Reserve(ctx, tollhouse.Estimate{
		Thread: c.thread(ctx), Provider: e.Provider, Model: e.Model, ServiceTier: e.ServiceTier, Tags: e.Tags,
		InputTokens:  int64(max(size.Bytes, 0)/BytesPerToken + max(size.Files, 0)*tokensPerFile + 1),
		OutputTokens: output,
	})
}

// Charge records a call that was made. If its usage makes no sense it is recorded
// at an unknown cost, and if its tags do not, without them. The error says why.
func (c *Conversation) Charge(ctx context.Context, charge tollhouse.Charge) (tollhouse.Receipt, error) {
	ctx = context.WithoutCancel(ctx)
	charge.Thread, charge.Visit = c.thread(ctx), c.Visit
	badTags := charge.Tags.Check()
	if badTags != nil {
		charge.Tags = nil
	}
	receipt, err := c.fw.Charge(ctx, charge)
	if err != nil {
		charge.Usage, charge.CostUSD = nil, nil
		receipt, _ = c.fw.Charge(ctx, charge) // With neither it cannot be invalid.
	}
	return receipt, cmp.Or(err, badTags)
}
