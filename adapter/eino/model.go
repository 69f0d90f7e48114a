package eino

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
	"github.com/tollhouse/tollhouse/ledger"
)

// What a reservation assumes of a call.
const (
	bytesPerToken = 3
	tokensPerFile = 1600
	outputTokens  = 4096 // when the call's options give no limit
)

func (m *middleware) WrapModel(_ context.Context, inner model.BaseChatModel, _ *adk.ModelContext) (model.BaseChatModel, error) {
	return &guardedModel{m, inner}, nil
}

type guardedModel struct {
	m     *middleware
	inner model.BaseChatModel
}

// A modelCall is one visit to the model.
type modelCall struct {
	m           *middleware
	run         *run
	ctx         context.Context
	end         func(status string)
	messages    []*schema.Message
	opts        []model.Option
	reservation string
}

func (g *guardedModel) Generate(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	c, answer, err := g.m.begin(ctx, input, opts)
	if c == nil {
		return answer, err
	}
	answer, err = g.inner.Generate(c.ctx, c.messages, c.opts...)
	c.finish(answer, err)
	return answer, err
}

func (g *guardedModel) Stream(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	c, answer, err := g.m.begin(ctx, input, opts)
	if err != nil {
		return nil, err
	} else if c == nil {
		return schema.StreamReaderFromArray([]*schema.Message{answer}), nil
	}
	stream, err := g.inner.Stream(c.ctx, c.messages, c.opts...)
	if err != nil {
		c.finish(nil, err)
		return nil, err
	}
	reader, writer := schema.Pipe[*schema.Message](0)
	go func() {
		defer writer.Close()
		defer stream.Close()
		chunks := []*schema.Message{{Role: schema.Assistant}}
		chunk, err := stream.Recv()
		for ; err == nil; chunk, err = stream.Recv() {
			if chunks = append(chunks, chunk); writer.Send(chunk, nil) {
				break
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		whole, unjoined := schema.ConcatMessages(chunks)
		if unjoined != nil {
			whole = chunks[0] // The call was still made, so it is still charged.
		}
		if c.finish(whole, err); err != nil {
			writer.Send(nil, err)
		}
	}()
	return reader, nil
}

// begin returns the call to make, or else what answers in the model's place.
func (m *middleware) begin(ctx context.Context, input []*schema.Message, opts []model.Option) (*modelCall, *schema.Message, error) {
	c := &modelCall{m: m, run: runFrom(ctx)}
	c.ctx, c.end = adapt.Visit(ctx, m.fw.Ledger(), ledger.Entry{ThreadID: c.run.conversation, ToPhase: "model"})
	if err := c.prepare(input, opts); err != nil {
		if c.end(ledger.Failed); !errors.Is(err, ErrBudget) {
			m.closeTask(ctx, c.run, ledger.Failed)
		}
		return nil, nil, err
	}
	if notice := c.run.rejection; notice != "" {
		m.clear(c.run, schema.Assistant, "", notice)
		c.end("")
		return nil, schema.AssistantMessage(notice, nil), nil
	}
	return c, nil, nil
}

func (c *modelCall) prepare(input []*schema.Message, opts []model.Option) (err error) {
	if c.messages, err = c.m.screenMessages(c.ctx, c.run, input); err != nil || c.run.rejection != "" {
		return err
	}
	given := model.GetCommonOptions(&model.Options{}, opts...)
	c.opts = slices.Clone(opts)
	for _, list := range []struct {
		tools []*schema.ToolInfo
		with  func([]*schema.ToolInfo) model.Option
	}{{given.Tools, model.WithTools}, {given.DeferredTools, model.WithDeferredTools}} {
		for _, t := range list.tools {
			c.run.tools.Store(t.Name, true)
		}
		readable, err := c.m.screenDefinitions(c.ctx, c.run, list.tools)
		if err != nil {
			return err
		}
		if !slices.Equal(readable, list.tools) {
			c.opts = append(c.opts, list.with(readable))
		}
	}
	return c.reserve(given)
}

func (c *modelCall) reserve(given *model.Options) error {
	if b := c.m.fw.Policy().Budget; b.TaskUSD == nil && b.DayUSD == nil {
		return nil
	}
	size := 0
	for _, msg := range c.messages {
		if msg == nil {
			continue
		}
		reading := read(msg)
		size += len(reading.Text()) + len(reading.Unread)*tokensPerFile*bytesPerToken
		for _, call := range msg.ToolCalls {
			size += len(call.Function.Arguments)
		}
	}
	for _, t := range given.Tools {
		size += len(definition(t))
	}
	e := tollhouse.Estimate{Provider: c.m.opts.Provider, Model: c.model(), InputTokens: int64(size/bytesPerToken + 1), OutputTokens: outputTokens}
	if given.MaxTokens != nil {
		e.OutputTokens = int64(*given.MaxTokens)
	}
	grant, err := c.m.fw.Reserve(c.ctx, e)
	if err == nil && !grant.Granted {
		err = fmt.Errorf("%w: %s", ErrBudget, grant.Reason)
	}
	c.reservation = grant.ID
	return err
}

func (c *modelCall) model() string {
	if name := model.GetCommonOptions(&model.Options{}, c.opts...).Model; name != nil {
		return *name
	}
	return c.m.opts.Model
}

// finish records how a call ended. A stream that broke has both an answer and an error.
func (c *modelCall) finish(answer *schema.Message, err error) {
	ctx := context.WithoutCancel(c.ctx)
	if answer != nil {
		reading := read(answer)
		c.m.clear(c.run, schema.Assistant, "", reading.Text())
		charge(ctx, c.m.fw, tollhouse.Charge{Provider: c.m.opts.Provider, Model: c.model(), Reservation: c.reservation}, usageOf(answer))
	} else if c.reservation != "" {
		c.m.fw.Ledger().Release(ctx, c.reservation)
	}
	if err == nil {
		c.end("")
		return
	}
	c.end(ledger.Failed)
	c.m.closeTask(ctx, c.run, ledger.Failed)
}

func usageOf(answer *schema.Message) *schema.TokenUsage {
	if answer == nil || answer.ResponseMeta == nil {
		return nil
	}
	return answer.ResponseMeta.Usage
}

func charge(ctx context.Context, fw *tollhouse.Firewall, c tollhouse.Charge, u *schema.TokenUsage) {
	if u != nil {
		c.Usage, _ = json.Marshal(map[string]int{
			"input_tokens": u.PromptTokens, "output_tokens": u.CompletionTokens,
			"cache_read_tokens": u.PromptTokenDetails.CachedTokens, "cache_write_tokens": u.PromptTokenDetails.CacheWriteTokens,
			"output_reasoning_tokens": u.CompletionTokensDetails.ReasoningTokens,
		})
	}
	if _, err := fw.Charge(ctx, c); err != nil {
		c.Usage = nil // Counts that make no sense leave the cost unknown.
		_, _ = fw.Charge(ctx, c)
	}
}
