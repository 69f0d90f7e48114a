package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
)

// A call is what Python said about a request, for the callbacks that it causes.
type call struct {
	id      string
	timeout time.Duration
}

type callKey struct{}

func withCall(ctx context.Context, h http.Header) context.Context {
	timeout, _ := strconv.ParseFloat(h.Get("Tollhouse-Timeout"), 64) // none means the policy's
	return context.WithValue(ctx, callKey{}, call{h.Get("Tollhouse-Call"), seconds(timeout)})
}

// python reaches the Python objects behind one handle.
type python struct {
	link    *link
	handle  string
	timeout time.Duration
}

// ask runs the handle's callback of that name. Each kind of Python object is a
// small type on top of it.
func (p python) ask(ctx context.Context, method string, args, result any) error {
	c, _ := ctx.Value(callKey{}).(call)
	timeout := cmp.Or(c.timeout, p.timeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := p.link.call(ctx, callback{Handle: p.handle, Method: method, Call: c.id, Args: args}, result)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v: %w", timeout, err)
	}
	return err
}

type classifier struct {
	python
	supportsClass bool
}

func (c classifier) SupportsClass() bool { return c.supportsClass }

func (c classifier) Classify(ctx context.Context, q tollhouse.Question) (tollhouse.Vote, error) {
	var vote tollhouse.Vote
	err := c.ask(ctx, "classify", api.NewQuestion(q), &vote)
	return vote, err
}

// announceLate hands Python the verdicts that no answer carried: those of log
// mode. It holds up the lane meanwhile, so that order is kept and a flush
// covers on_decision too.
func (p python) announceLate(d tollhouse.Decision) {
	if d.ModeApplied == tollhouse.ModeLog {
		// Python logs its own failures, and has no use for news of its absence.
		_ = p.ask(context.Background(), "decision", d, new(any))
	}
}
