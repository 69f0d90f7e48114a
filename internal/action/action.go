// Package action holds tool calls to rules that need no model: who supplied
// this value, how large is it, what had been read, and was it done before?
//
// Tell a [Guard] what enters each conversation with Note and Learn, then ask it
// to Authorize.
package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/action/risk"

	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// maxArgs is the size in bytes past which a ruled call is denied unread.
const maxArgs = 16 << 20

// A Guard applies one policy's rules. It is safe for concurrent use.
type Guard struct {
	rules map[string]*Rule
	store Store
	// usesTrust is set if a rule may ask about any value, and usesSources if one asks only where code comes from.
	usesTrust, usesSources bool
	earlier                earlierClaims
}

// New returns a guard for rules, by tool or pattern. It takes them over.
func New(rules map[string]*Rule, store Store) *Guard {
	g := &Guard{rules: rules, store: store}
	for name, r := range rules {
		r.name = name
		for i := range r.Once {
			r.Once[i] = cleanPath(r.Once[i])
		}
		for i := range r.Args {
			a := &r.Args[i]
			a.Path = cleanPath(a.Path)
			g.usesTrust = g.usesTrust || a.Trusted || a.Links
			g.usesSources = g.usesSources || a.Risks != nil && a.Risks.Reading == "command"
			for _, s := range a.Allow {
				a.patterns = append(a.patterns, compilePattern(s))
			}
			for _, s := range a.Deny {
				a.denials = append(a.denials, compileDenial(s))
			}
		}
	}
	return g
}

// Find returns the key whose rule governs a tool: its name, or else the longest
// pattern that matches. In a pattern, * stands for anything.
func Find[R any](rules map[string]R, tool string) (key string, ok bool) {
	if _, ok := rules[tool]; ok {
		return tool, true
	}
	for pattern := range rules {
		if wildcard(pattern, tool) && (!ok || cmp.Or(len(pattern)-len(key), strings.Compare(key, pattern)) > 0) {
			key, ok = pattern, true
		}
	}
	return key, ok
}

func wildcard(pattern, s string) bool {
	first, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, first)
	for ok && wild {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(s, part)
		}
		_, s, ok = strings.Cut(s, part)
	}
	return ok && s == ""
}

// rule returns nil for a call that may run whatever it holds.
func (g *Guard) rule(c Call) *Rule {
	if key, ok := Find(g.rules, c.Tool); ok && !g.rules[key].open() && (c.Objection.Outcome == Pass || !g.rules[key].Logged) {
		return g.rules[key]
	} else if c.Objection.Outcome != Pass {
		return &Rule{}
	}
	return nil
}

// HeedsIngest reports whether a call could be stopped for what its conversation has read.
func (g *Guard) HeedsIngest() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(g.rules)), func(r *Rule) bool {
		return !r.Logged && (r.AfterIngest != Pass || slices.ContainsFunc(r.Args, func(a Arg) bool { return a.Seen || a.Risks != nil && len(a.Risks.AfterIngest) > 0 }))
	})
}

// A Call is a tool call that has yet to run.
type Call struct {
	Conversation, Thread, Tool string
	Args                       string // JSON, or a free-form tool's input
	// Dir is the folder that relative paths start from. Empty means the working folder.
	Dir string
	// AnyCase is set when a Go struct, and not the model, spelt the keys.
	AnyCase             bool
	RequestID, Approval string
	// Unattended turns Ask into Deny.
	Unattended bool
	// Tainted is set when the store may have missed an ingest.
	Tainted bool
	// Objection is a check that the caller made, and that counts as one more rule.
	Objection Objection
	// Seen reports whether a value stood in something that the conversation read.
	Seen func(string) bool
}

// An Objection is a failed check. Its words must not quote the call. The zero value is none.
type Objection struct {
	Outcome               Outcome
	Rule, Reason, Instead string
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
	rule := g.rule(c)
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
	args, failed := rule.readArgs(c.Args)
	var h history
	f := &facts{Call: c}
	checked := false
	err = g.store.Conversation(ctx, c.Conversation, func(m Marks) {
		if h, checked = readHistory(m), true; c.Tainted && h.clean() {
			h.state = unseen
		}
		if failed.outcome == Pass {
			f.history = h
			f.vouched = func(s string) bool { return trusted(m, hashValue(secret, c.Conversation, s)) }
			f.noted = func(n risk.Note) bool { _, ok := m.Get(noteKey(secret, c.Conversation, n)); return ok }
			failed = rule.check(&args, f)
		}
	})
	if !checked || err != nil {
		return Answer{}, cmp.Or(err, errors.New("the ledger has lost its tables"))
	}
	g.noteFiles(secret, f)
	s := newSettlement(c, rule, secret, &args, failed)
	a := s.failed.answer(c.Tool)
	if s.spends() {
		var repeated bool
		if repeated, err = g.claimedEarlier(ctx, s); err == nil {
			err = g.spend(ctx, s, func(in []Marks) { a = s.settle(in, repeated) })
		}
	}
	a.Read = h.read
	return a, err
}

func (r *Rule) readArgs(raw string) (value, refusal) {
	if len(raw) > maxArgs {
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
	if r.freeForm() && !strings.HasPrefix(strings.TrimSpace(raw), "{") {
		return value{kind: object, items: []value{{kind: str, key: "input", text: raw}}}, refusal{}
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
	a.Notice = notice.CallStopped(a.Reason, r.instead)
	return a
}

// Answer is what becomes of a call that fails this check alone.
func (o Objection) Answer(tool string) Answer {
	return refusal{o.Outcome, o.Rule, o.Reason, o.Instead}.answer(tool)
}
