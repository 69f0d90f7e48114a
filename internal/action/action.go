// Package action holds tool calls to rules that need no model: who supplied
// this value, how large is it, what had been read, and was it done before?
//
// Tell a [Guard] what enters each conversation with Note and Learn, then ask it
// to Authorize.
package action

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// MaxArgs is the size in bytes past which a ruled call is denied unread.
const MaxArgs = 16 << 20

// A Guard applies one policy's rules. It is safe for concurrent use.
type Guard struct {
	rules     map[string]*Rule
	store     Store
	usesTrust bool
}

// New returns a guard for rules, by tool. It takes them over.
func New(rules map[string]*Rule, store Store) *Guard {
	g := &Guard{rules: rules, store: store}
	for _, r := range rules {
		for i := range r.Once {
			r.Once[i] = cleanPath(r.Once[i])
		}
		for i := range r.Args {
			a := &r.Args[i]
			a.Path = cleanPath(a.Path)
			g.usesTrust = g.usesTrust || a.Trusted || a.Links
			for _, s := range a.Allow {
				a.patterns = append(a.patterns, compilePattern(s))
			}
		}
	}
	return g
}

// A Call is a tool call that has yet to run.
type Call struct {
	Conversation, Thread, Tool string
	Args                       string // JSON
	// AnyCase is set when a Go struct, and not the model, spelt the keys.
	AnyCase             bool
	RequestID, Approval string
	// Unattended turns Ask into Deny.
	Unattended bool
	// Tainted is set when the store may have missed an ingest.
	Tainted bool
}

// An Answer is the outcome of a call.
type Answer struct {
	Outcome Outcome
	// Rule is the rule that failed, or that an approval overrode.
	Rule string
	// Reason is for the operator and Notice for the model. Neither quotes the call.
	Reason, Notice string
	Approval       string
	// Read lists the boundaries that were read before the call.
	Read []string
}

// Authorize decides on a call, and on a pass takes its claims and spends its approval.
func (g *Guard) Authorize(ctx context.Context, c Call) Answer {
	rule := g.rules[c.Tool]
	if rule == nil {
		var a Answer
		// The list is only for the record, so the call passes without it.
		_ = g.store.Conversation(ctx, c.Conversation, func(m Marks) { a.Read = readHistory(m).read })
		return a
	}
	a, err := g.authorize(ctx, c, rule)
	if err != nil {
		return Unavailable(c.Tool, err)
	}
	return a
}

// Unavailable is the answer when the rules' state cannot be reached.
func Unavailable(tool string, cause error) Answer {
	a := refusal{Deny, "unavailable", "its rules could not be checked", "Try again later, or tell the user that it cannot be done now."}.answer(tool)
	a.Reason += fmt.Sprintf(" Cause: %v.", cause)
	return a
}

func (g *Guard) authorize(ctx context.Context, c Call, rule *Rule) (Answer, error) {
	secret, err := g.store.Secret(ctx)
	if err != nil {
		return Answer{}, err
	}
	args, failed := readArgs(c.Args)
	var h history
	err = g.store.Conversation(ctx, c.Conversation, func(m Marks) {
		if h = readHistory(m); c.Tainted && h.clean() {
			h.state = unseen
		}
		if failed.outcome == Pass {
			failed = rule.check(&args, c.AnyCase, h, func(s string) bool { return trusted(m, hashValue(secret, c.Conversation, s)) })
		}
	})
	if err != nil {
		return Answer{}, err
	}
	s := settlement{Call: c, secret: secret, args: &args, failed: failed, once: rule.Once}
	if s.scope = "task " + c.Thread; c.Thread == "" {
		s.scope = "conversation " + c.Conversation
	}
	if len(rule.Once) > 0 && failed.outcome != Deny {
		if s.deeds, failed = rule.deeds(&args, c.AnyCase); failed.outcome == Deny {
			s.failed = failed
		}
	}
	var a Answer
	if len(rule.Once) == 0 && c.Approval == "" && s.failed.outcome != Ask {
		a = s.failed.answer(c.Tool)
	} else {
		err = g.store.Deeds(ctx, s.scope, func(m Marks) { a = s.settle(m) })
	}
	a.Read = h.read
	return a, err
}

func readArgs(raw string) (value, refusal) {
	if len(raw) > MaxArgs {
		return value{}, refusal{Deny, "args", "its arguments are larger than the limit of 16 MiB", "Call again with less."}
	}
	if strings.TrimSpace(raw) == "" {
		return value{kind: object}, refusal{}
	}
	args, err := parse(raw)
	if errors.Is(err, errTooMany) {
		return value{}, refusal{Deny, "args", "its arguments hold " + err.Error(), "Call again with fewer."}
	}
	if err == nil && (args.kind == object || args.kind == null) {
		args.kind = object
		return args, refusal{}
	}
	return value{}, refusal{Deny, "args", "its arguments are not one JSON object, nested at most 200 deep", "Call again with one."}
}

func (r refusal) answer(tool string) Answer {
	if r.outcome == Pass {
		return Answer{}
	}
	a := Answer{Outcome: r.outcome, Rule: r.rule, Reason: "The call of " + tool + " fails the rule " + r.rule + ": " + r.reason + "."}
	if r.outcome == Ask {
		r.instead = "It needs a person's approval. Wait for that, and do not try another way."
	}
	a.Notice = "[Tollhouse stopped this call, so the tool did not run. " + a.Reason + " " + r.instead + "]"
	return a
}
