package hook

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

func (s *session) call(policy *tollhouse.Policy) turn.Call {
	k := turn.Call{ID: s.id, Dir: s.dir, RequestID: s.Visit, Unattended: !s.canAsk || s.fw.Policy().Review.InInbox()}
	if k.Tool, k.Args = s.agent.call(s.event, policy); filepath.IsAbs(s.workdir) {
		k.Dir = s.workdir
	} else if s.workdir != "" {
		k.Dir = filepath.Join(s.dir, s.workdir)
	}
	return k
}

// A gate is one set of rules that a call must pass.
type gate struct {
	*turn.Conversation
	call turn.Call
}

// gates returns the user's rules and then, if they cover the call, the project's.
func (s *session) gates() ([]gate, error) {
	gates := []gate{{s.Conversation, s.call(s.fw.Policy())}}
	rules, err := projectRules(s.project)
	if rules == nil || !rules.HasRules(s.call(rules).Tool) {
		return gates, err
	}
	rules.Name = s.fw.Policy().Name // A conversation belongs to the agent that a policy names.
	fw, err := tollhouse.New(fit(rules, s.project, s.cfg.Protect), &tollhouse.Options{Ledger: s.ledger})
	if err != nil {
		return nil, errProjectPolicy
	}
	g := gate{s.in(fw), s.call(rules)}
	// With the same id, it would be handed the first gate's pass.
	g.Visit, g.call.RequestID = s.Visit, s.Visit+" project"
	return append(gates, g), nil
}

// authorize answers nothing for a call that passes, which leaves it to the agent's own permissions.
func (s *session) authorize(ctx context.Context) (object, error) {
	if s.tool == "" {
		return nil, errors.New("the event names no tool")
	}
	s.enter(ctx, s.call(s.fw.Policy()).Tool, s.id)
	worst, err := s.ask(ctx, false)
	switch {
	case err != nil:
		s.exit(ctx, ledger.Failed)
		return nil, err
	case worst.Action == tollhouse.ActionPass:
		s.noteCall(false)
		return nil, nil
	case worst.Action == tollhouse.ActionAsk:
		s.noteCall(true)
		s.exit(ctx, ledger.Waiting)
	default:
		s.exit(ctx, "DENIED")
	}
	reason := "Tollhouse: " + worst.Explanation
	if s.exposed > 0 {
		reason += " Some of what the model read was flagged, and could not be withheld."
	}
	return s.agent.refuse(worst.Action == tollhouse.ActionAsk, reason, worst.Replacement), nil
}

// ask returns the gravest decision of the gates. approved says that the user has let the call run.
func (s *session) ask(ctx context.Context, approved bool) (worst tollhouse.Decision, err error) {
	gates, err := s.gates()
	if err != nil {
		return worst, err
	}
	worst.Action = tollhouse.ActionPass
	for _, g := range gates {
		d, err := g.Authorize(ctx, g.call)
		if err == nil && approved && d.Action == tollhouse.ActionAsk {
			d, err = g.Settle(ctx, g.call, d, true)
		}
		if err != nil {
			return worst, err
		} else if d.Action != tollhouse.ActionPass && worst.Action != tollhouse.ActionDeny {
			worst = d
		}
	}
	if len(gates) > 1 && worst.Action != tollhouse.ActionPass && !approved {
		err = errors.Join(gates[0].Release(ctx, gates[0].call), gates[1].Release(ctx, gates[1].call))
	}
	return worst, err
}

// screen replaces a result if it must, or else warns of it.
func (s *session) screen(ctx context.Context) (object, error) {
	k := s.call(s.fw.Policy())
	if s.Visit = s.visit; s.visit == "" || s.asked {
		s.enter(ctx, k.Tool, s.visit)
	}
	s.forgetCall()
	if s.asked { // It ran, so the user agreed, and its claims and totals count.
		if _, err := s.ask(ctx, true); err != nil {
			s.cfg.Report(err)
		}
	}
	if s.moment == failed {
		defer s.exit(ctx, ledger.Failed)
	} else {
		defer s.exit(ctx, ledger.Done)
	}
	if s.own {
		return nil, nil
	}
	r := newResult(s.event)
	screened, err := s.Result(ctx, turn.Piece{Role: turn.Tool, Tool: k.Tool, Args: k.Args, ID: s.id, Text: r.payload(), Files: r.files})
	if err != nil || len(screened.Changes) == 0 {
		return nil, err
	}
	if change := screened.Changes[0]; s.moment == returned {
		r.apply(change)
		return s.agent.replace(s.event, r), nil
	}
	s.expose(untilPrompt)
	if len(screened.Decisions) > 0 && screened.Decisions[0].Decision.Category == tollhouse.CategoryLeak {
		return s.agent.warn(s.event, secretWarning), nil
	}
	return s.agent.warn(s.event, attackWarning), nil
}
