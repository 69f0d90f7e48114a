package eino

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
	"github.com/tollhouse/tollhouse/ledger"
)

// A shape is how one kind of result, in chunks, is read and replaced.
type shape[T any] struct {
	read func(chunks []T) (adapt.Reading, error)
	// replace keeps the files of chunks, which is nil unless they were redacted.
	replace func(text string, chunks []T) T
}

var plain = shape[string]{
	read: func(chunks []string) (r adapt.Reading, _ error) {
		r.Add(strings.Join(chunks, ""))
		return r, nil
	},
	replace: func(text string, _ []string) string { return text },
}

var enhanced = shape[*schema.ToolResult]{
	read: func(chunks []*schema.ToolResult) (adapt.Reading, error) {
		whole, err := schema.ConcatToolResults(chunks)
		if err != nil {
			return adapt.Reading{}, err
		}
		parts, err := whole.ToMessageInputParts()
		return read(&schema.Message{UserInputMultiContent: parts}), err
	},
	replace: func(text string, chunks []*schema.ToolResult) *schema.ToolResult {
		out := &schema.ToolResult{Parts: []schema.ToolOutputPart{{Type: schema.ToolPartTypeText, Text: text}}}
		for _, chunk := range chunks {
			for _, part := range cmp.Or(chunk, &schema.ToolResult{}).Parts {
				parts, _ := (&schema.ToolResult{Parts: []schema.ToolOutputPart{part}}).ToMessageInputParts()
				if r := read(&schema.Message{UserInputMultiContent: parts}); len(r.Texts) == 0 && len(r.Unread) > 0 {
					out.Parts = append(out.Parts, part)
				}
			}
		}
		return out
	},
}

func (m *middleware) WrapInvokableToolCall(_ context.Context, next adk.InvokableToolCallEndpoint, t *adk.ToolContext) (adk.InvokableToolCallEndpoint, error) {
	return func(ctx context.Context, args string, opts ...tool.Option) (string, error) {
		return invoke(ctx, m, t, args, plain, func(ctx context.Context) (string, error) { return next(ctx, args, opts...) })
	}, nil
}

func (m *middleware) WrapStreamableToolCall(_ context.Context, next adk.StreamableToolCallEndpoint, t *adk.ToolContext) (adk.StreamableToolCallEndpoint, error) {
	return func(ctx context.Context, args string, opts ...tool.Option) (*schema.StreamReader[string], error) {
		return stream(ctx, m, t, args, plain, func(ctx context.Context) (*schema.StreamReader[string], error) { return next(ctx, args, opts...) })
	}, nil
}

func (m *middleware) WrapEnhancedInvokableToolCall(_ context.Context, next adk.EnhancedInvokableToolCallEndpoint, t *adk.ToolContext) (adk.EnhancedInvokableToolCallEndpoint, error) {
	return func(ctx context.Context, args *schema.ToolArgument, opts ...tool.Option) (*schema.ToolResult, error) {
		return invoke(ctx, m, t, args.Text, enhanced, func(ctx context.Context) (*schema.ToolResult, error) { return next(ctx, args, opts...) })
	}, nil
}

func (m *middleware) WrapEnhancedStreamableToolCall(_ context.Context, next adk.EnhancedStreamableToolCallEndpoint, t *adk.ToolContext) (adk.EnhancedStreamableToolCallEndpoint, error) {
	return func(ctx context.Context, args *schema.ToolArgument, opts ...tool.Option) (*schema.StreamReader[*schema.ToolResult], error) {
		return stream(ctx, m, t, args.Text, enhanced, func(ctx context.Context) (*schema.StreamReader[*schema.ToolResult], error) {
			return next(ctx, args, opts...)
		})
	}, nil
}

func invoke[T any](ctx context.Context, m *middleware, t *adk.ToolContext, args string, s shape[T], next func(context.Context) (T, error)) (result T, err error) {
	chunks, err := guardCall(ctx, m, t, args, s, func(ctx context.Context) ([]T, error) {
		result, err := next(ctx)
		return []T{result}, err
	})
	if err != nil {
		return result, err
	}
	return chunks[0], nil
}

// stream holds a tool's chunks until the last, since an instruction may span them.
func stream[T any](ctx context.Context, m *middleware, t *adk.ToolContext, args string, s shape[T], next func(context.Context) (*schema.StreamReader[T], error)) (*schema.StreamReader[T], error) {
	chunks, err := guardCall(ctx, m, t, args, s, func(ctx context.Context) (chunks []T, err error) {
		reader, err := next(ctx)
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		enforced := m.fw.ModeFor(m.fw.Policy().ClassOf(t.Name)) == tollhouse.ModeBlock
		for size := 0; !enforced || size <= tollhouse.MaxPayload; {
			chunk, err := reader.Recv()
			if errors.Is(err, io.EOF) {
				break
			} else if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			chunks = append(chunks, chunk)
			reading, _ := s.read([]T{chunk}) // Reading the whole reports any error.
			size += len(reading.Text())
		}
		return chunks, nil
	})
	if err != nil {
		return nil, err
	}
	return schema.StreamReaderFromArray(chunks), nil
}

func guardCall[T any](ctx context.Context, m *middleware, t *adk.ToolContext, args string, s shape[T], next func(context.Context) ([]T, error)) (chunks []T, err error) {
	r := runFrom(ctx)
	args = cmp.Or(strings.TrimSpace(args), "{}")
	ctx, end := adapt.Visit(ctx, m.fw.Ledger(), ledger.Entry{ThreadID: r.conversation, ToPhase: t.Name, Key: m.visitKey(ctx, t), Step: 1})
	defer func() {
		if end(status(err)); status(err) == ledger.Failed {
			m.closeTask(ctx, r, ledger.Failed)
		}
	}()

	// A call that its tool interrupted is the same deed when it resumes.
	deed := adapt.DigestOf(r.conversation, t.Name, t.CallID, args)
	if resumed, _, _ := tool.GetInterruptState[any](ctx); !resumed || !m.paused.Remove(deed) {
		d, err := m.authorize(ctx, tollhouse.Call{Conversation: r.conversation, Tool: t.Name, Args: args, ToolCallID: t.CallID})
		if err != nil {
			return nil, err
		} else if d.Action != tollhouse.ActionPass {
			m.clear(r, schema.Tool, t.CallID, d.Replacement)
			return []T{s.replace(d.Replacement, nil)}, nil
		}
	}

	chunks, failure := next(context.WithValue(ctx, inToolKey{}, true))
	var reading adapt.Reading
	if status(failure) == ledger.Waiting {
		m.paused.Add(deed, struct{}{})
		return nil, failure
	} else if failure != nil {
		reading.Add(failure.Error())
	} else if reading, err = s.read(chunks); err != nil {
		return nil, err
	}
	in := tollhouse.Input{
		Payload: reading.Text(), Unread: reading.Unread, Class: m.fw.Policy().ClassOf(t.Name),
		Boundary: tollhouse.Boundary{Name: t.Name, Kind: "tools", ToolCallID: t.CallID},
	}
	if json.Valid([]byte(args)) {
		in.Boundary.Args = json.RawMessage(args)
	}
	d, err := m.fw.Conversation(r.conversation).Screen(ctx, in)
	if err != nil {
		return nil, err
	}
	m.clear(r, schema.Tool, t.CallID, cmp.Or(d.Replacement, in.Payload))
	switch {
	case d.Action == tollhouse.ActionPass:
		return chunks, failure
	case failure != nil:
		return nil, errors.New(d.Replacement)
	case d.Action != tollhouse.ActionRedact:
		chunks = nil
	}
	return []T{s.replace(d.Replacement, chunks)}, nil
}

// visitKey is the same when an interrupted call resumes, and otherwise new.
func (m *middleware) visitKey(ctx context.Context, t *adk.ToolContext) string {
	name := "tollhouse visit " + t.CallID
	if resumed, _, _ := tool.GetInterruptState[any](ctx); resumed {
		saved, _, _ := adk.GetRunLocalValue(ctx, name)
		key, _ := saved.(string)
		return key
	}
	key := rand.Text()
	if m.fw.Ledger() != nil {
		_ = adk.SetRunLocalValue(ctx, name, key) // Without it, a resumed call is a visit of its own.
	}
	return key
}

func (m *middleware) authorize(ctx context.Context, call tollhouse.Call) (tollhouse.Decision, error) {
	call.Unattended = !m.opts.Ask
	d, err := m.fw.Authorize(ctx, call)
	if err != nil || d.Action != tollhouse.ActionAsk {
		return d, err
	}
	if answered, _, approved := tool.GetResumeContext[bool](ctx); answered {
		return adapt.Settle(ctx, m.fw, call, d, approved)
	}
	return d, tool.Interrupt(ctx, adapt.Question(call, d))
}

// status is that of a visit which ended with err.
func status(err error) string {
	if err == nil {
		return ""
	}
	_, interrupted := compose.IsInterruptRerunError(err)
	if _, inGraph := compose.ExtractInterruptInfo(err); interrupted || inGraph {
		return ledger.Waiting
	}
	return ledger.Failed
}
