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
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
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
	turn        *turn.Conversation
	reply       replyFilter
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
	if answer != nil {
		answer = c.reply.whole(answer)
	}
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
			if chunk != nil {
				chunk = c.reply.show(chunk, false)
			}
			if chunks = append(chunks, chunk); writer.Send(chunk, nil) {
				break
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if held := c.reply.show(chunks[0], true); read(held).Text != "" {
			chunks = append(chunks, held)
			writer.Send(held, nil)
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
	c.turn = m.turn(c.run)
	c.reply.Reply = c.turn.Reply()
	c.ctx, c.end = turn.Visit(ctx, m.fw, ledger.Entry{ThreadID: c.run.conversation, ToPhase: "model"})
	if err := c.prepare(input, opts); err != nil {
		if c.end(ledger.Failed); !errors.Is(err, ErrBudget) {
			m.closeTask(ctx, c.run, ledger.Failed)
		}
		return nil, nil, err
	}
	if notice := c.run.rejection; notice != "" {
		c.end("")
		return nil, schema.AssistantMessage(notice, nil), nil
	}
	return c, nil, nil
}

func (c *modelCall) prepare(input []*schema.Message, opts []model.Option) (err error) {
	var size turn.Size
	if c.messages, size, err = screenMessages(c.ctx, c.turn, c.run, input); err != nil || c.run.rejection != "" {
		return err
	}
	asWritten(c.turn, c.messages)
	given := model.GetCommonOptions(&model.Options{}, opts...)
	c.opts = slices.Clone(opts)
	for _, list := range []struct {
		tools []*schema.ToolInfo
		with  func([]*schema.ToolInfo) model.Option
	}{{given.Tools, model.WithTools}, {given.DeferredTools, model.WithDeferredTools}} {
		for _, t := range list.tools {
			c.run.tools.Store(t.Name, true)
		}
		readable, bytes, err := screenDefinitions(c.ctx, c.turn, list.tools)
		if err != nil {
			return err
		}
		if size.Bytes += bytes; !slices.Equal(readable, list.tools) {
			c.opts = append(c.opts, list.with(readable))
		}
	}
	return c.reserve(given, size)
}

func (c *modelCall) reserve(given *model.Options, size turn.Size) error {
	e := turn.Estimate{Provider: c.m.opts.Provider, Model: c.model()}
	if given.MaxTokens != nil {
		e.MaxOutput = int64(*given.MaxTokens)
	}
	grant, err := c.turn.Reserve(c.ctx, e, size)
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
		for _, k := range answer.ToolCalls {
			c.reply.Call(k.ID, k.Function.Name, k.Function.Arguments)
		}
		c.turn.Vouch(read(answer)) // with its reasoning
		c.reply.End(ctx)
		charge(ctx, c.turn, tollhouse.Charge{Provider: c.m.opts.Provider, Model: c.model(), Reservation: c.reservation}, usageOf(answer))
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

func charge(ctx context.Context, to *turn.Conversation, c tollhouse.Charge, u *schema.TokenUsage) {
	if u != nil {
		c.Usage, _ = json.Marshal(map[string]int{
			"input_tokens": u.PromptTokens, "output_tokens": u.CompletionTokens,
			"cache_read_tokens": u.PromptTokenDetails.CachedTokens, "cache_write_tokens": u.PromptTokenDetails.CacheWriteTokens,
			"output_reasoning_tokens": u.CompletionTokensDetails.ReasoningTokens, "total_tokens": u.TotalTokens,
		})
	}
	_, _ = to.Charge(ctx, c) // Counts that make no sense leave the cost unknown.
}
