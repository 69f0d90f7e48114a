package eino

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

// guardCall authorizes one call of any kind of tool, runs it and screens what it returns.
func guardCall[T any](ctx context.Context, m *middleware, t *adk.ToolContext, args string, s shape[T], next func(context.Context) ([]T, error)) (chunks []T, err error) {
	r := runFrom(ctx)
	args = cmp.Or(strings.TrimSpace(args), "{}")
	ctx, end := turn.Visit(ctx, m.fw, ledger.Entry{ThreadID: r.conversation, ToPhase: t.Name, Key: m.visitKey(ctx, t), Step: 1})
	defer func() {
		if end(status(err)); status(err) == ledger.Failed {
			m.closeTask(ctx, r, ledger.Failed)
		}
	}()

	c, call := m.turn(r), turn.Call{ID: t.CallID, Tool: t.Name, Args: args}
	if m.mayDodgeRules(r, t.Name) {
		call.Unverifiable = "Call it again by the name in its definition."
	}
	// A call that its tool interrupted was authorized before that.
	resumed, _, _ := tool.GetInterruptState[any](ctx)
	if resumed {
		_, resumed = c.Resumes(ctx, call, "")
	}
	if !resumed {
		d, err := m.authorize(ctx, c, call)
		if err != nil {
			return nil, err
		} else if d.Action != tollhouse.ActionPass {
			return []T{s.replace(turn.Change{Text: d.Replacement}, nil)}, nil
		}
	}

	chunks, failure := next(context.WithValue(ctx, inToolKey{}, true))
	var result turn.Piece
	if status(failure) == ledger.Waiting {
		c.Pause(ctx, call, "", "")
		return nil, failure
	} else if failure != nil {
		result.Text = failure.Error()
	} else if result, err = s.read(chunks); err != nil {
		return nil, err
	}
	result.Role, result.ID, result.Tool, result.Args = turn.Tool, t.CallID, t.Name, args
	switch got, err := c.Result(ctx, result); {
	case err != nil:
		return nil, err
	case len(got.Changes) == 0:
		return chunks, failure
	case failure != nil:
		return nil, errors.New(got.Changes[0].Text)
	default:
		return []T{s.replace(got.Changes[0], chunks)}, nil
	}
}

// mayDodgeRules reports whether a call came under an alias that could stand for
// a tool with action rules. Eino does not tell a handler which tool that is.
func (m *middleware) mayDodgeRules(r *run, name string) bool {
	policy := m.fw.Policy()
	_, defined := r.tools.Load(name)
	if _, listed := policy.RuleFor(name); defined || listed {
		return false
	}
	for other := range r.tools.Range {
		if policy.HasRules(other.(string)) {
			return true
		}
	}
	return false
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

func (m *middleware) authorize(ctx context.Context, c *turn.Conversation, call turn.Call) (tollhouse.Decision, error) {
	call.Unattended = !m.opts.Ask
	d, err := c.Authorize(ctx, call)
	if err != nil || d.Action != tollhouse.ActionAsk {
		return d, err
	}
	if answered, _, approved := tool.GetResumeContext[bool](ctx); answered {
		return c.Settle(ctx, call, d, approved)
	}
	return d, tool.Interrupt(ctx, turn.Question(call, d))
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
