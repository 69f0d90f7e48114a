package action

import (
	"context"
	"crypto/subtle"
	"encoding/hex"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// A settlement is the part of an authorization that spends something: claims,
// a share of a total, or an approval.
type settlement struct {
	Call
	rule   *Rule
	secret []byte
	args   *value
	failed refusal
	deeds  []string
	// scopes holds the call's task, or else its conversation, and then those of its claims.
	scopes []string
	claims []claim
	// party keeps an agent's receipts, approvals and totals its own. Claims are everyone's.
	party string
}

// A claim is where the mark of one deed is kept.
type claim struct {
	scope int
	key   string
}

func markKey(secret []byte, kind, scope, tool string, parts ...string) string {
	sum := digest(secret, append([]string{kind, scope, tool}, parts...)...)
	return hex.EncodeToString(sum[:16])
}

func (s *settlement) key(kind string, parts ...string) string {
	return markKey(s.secret, kind+s.party, s.scopes[0], s.Tool, parts...)
}

func (s *settlement) inTask(deed string) string {
	return markKey(s.secret, "deed", s.scopes[0], s.Tool, deed)
}

// spend runs fn alone on the marks that a settlement needs.
func (g *Guard) spend(ctx context.Context, s *settlement, fn func([]Marks)) (err error) {
	if s.party, err = g.store.Party(ctx); err != nil {
		return err
	}
	return g.store.Deeds(ctx, s.scopes, fn)
}

func newSettlement(c Call, rule *Rule, secret []byte, args *value, failed refusal) *settlement {
	s := &settlement{Call: c, rule: rule, secret: secret, args: args, failed: failed, scopes: []string{"task " + c.Thread}}
	if c.Thread == "" {
		s.scopes[0] = "conversation " + c.Conversation
	}
	if len(rule.Once) > 0 {
		s.deeds, failed = rule.deeds(args, c.AnyCase)
		s.failed = graver(s.failed, failed)
	}
	for _, deed := range s.deeds {
		if rule.OncePerTask {
			s.claims = append(s.claims, claim{0, s.inTask(deed)})
			continue
		}
		// Each has a scope to itself, and so its own lock and its own age.
		key := markKey(secret, "deed", "ledger", c.Tool, deed)
		scope := "ledger " + key
		if !slices.Contains(s.scopes, scope) {
			s.scopes = append(s.scopes, scope)
		}
		s.claims = append(s.claims, claim{slices.Index(s.scopes, scope), key})
	}
	return s
}

// spends reports whether the outcome depends on, or changes, what was done before.
func (s *settlement) spends() bool {
	return len(s.rule.Once) > 0 || s.rule.hasTotal() || s.Approval != "" || s.failed.outcome == Ask
}

// receipt is the key of the mark that says what a request was given.
func (s *settlement) receipt() string {
	if s.RequestID == "" {
		return ""
	}
	return s.key("request", s.Conversation, s.RequestID, string(s.args.canonical(nil)))
}

func (s *settlement) approvals() string {
	return s.key("approvals", s.Conversation, string(s.args.canonical(nil)))
}

// settle decides. repeated says that an earlier release's claim is known to stand.
func (s *settlement) settle(in []Marks, repeated bool) Answer {
	task, receipt := in[0], s.receipt()
	if receipt != "" {
		if given, ok := task.Get(receipt); ok {
			rule, _, _ := strings.Cut(string(given), "\x00")
			return passed(rule)
		}
	}
	if repeated || s.repeats(in) {
		s.failed = graver(s.failed, refusal{Deny, "once", "it may run only once for the same " + strings.Join(s.rule.Once, " and ") + ", and this would be the second time",
			"Do not repeat it. If you never saw the first result, tell the user to check it."})
	}
	totals := s.totals(task, 1)
	for _, t := range totals {
		if t.sum.Cmp(exactly(*t.arg.Total)) > 0 {
			s.failed = graver(s.failed, t.arg.refuse(s.rule.Otherwise, "total", "may add up to at most "+decimal(*t.arg.Total)+" in one task", "Tell the user about the limit."))
		}
	}
	a, spent := s.failed.answer(s.Tool), ""
	if a.Outcome == Ask {
		a, spent = s.spendApproval(task)
	}
	if a.Outcome != Pass && !s.rule.Logged { // A call that is only logged runs, so it counts.
		return a
	}
	for _, c := range s.claims {
		if _, done := in[c.scope].Get(c.key); !done {
			in[c.scope].Put(c.key, []byte("by "+receipt))
		}
	}
	totals.save(task)
	if receipt != "" && a.Outcome == Pass {
		task.Put(receipt, []byte(a.Rule+"\x00"+spent))
	}
	return a
}

func (s *settlement) repeats(in []Marks) bool {
	for i, c := range s.claims {
		_, done := in[c.scope].Get(c.key)
		// The rule may have been for one task when the claim was taken.
		_, inTask := in[0].Get(s.inTask(s.deeds[i]))
		if done || inTask || slices.Contains(s.claims[:i], c) {
			return true
		}
	}
	return false
}

func passed(overridden string) Answer {
	if overridden == "" {
		return Answer{}
	}
	return Answer{Rule: overridden, Reason: "A person approved this call."}
}

// spendApproval derives the id from the call and from how many approvals of it
// were spent, so asking again gives the same id until that one is used. If it
// spends one, it returns the new count.
func (s *settlement) spendApproval(task Marks) (Answer, string) {
	counter := s.approvals()
	spent, _ := task.Get(counter)
	id := s.key("approval", counter, string(spent))
	if subtle.ConstantTimeCompare([]byte(id), []byte(s.Approval)) == 1 {
		n, _ := strconv.Atoi(string(spent))
		task.Put(counter, []byte(strconv.Itoa(n+1)))
		return passed(s.failed.rule), strconv.Itoa(n + 1)
	}
	if s.Unattended {
		s.failed.outcome, id = Deny, ""
	}
	a := s.failed.answer(s.Tool)
	a.Approval = id
	return a, ""
}

// Release gives back what Authorize spent on the same call, with the same RequestID.
func (g *Guard) Release(ctx context.Context, c Call) error {
	rule := g.rule(c)
	if rule == nil {
		return nil
	}
	secret, err := g.store.Secret(ctx)
	if err != nil {
		return err
	}
	args, failed := rule.readArgs(c.Args)
	if s := newSettlement(c, rule, secret, &args, failed); s.spends() {
		return g.spend(ctx, s, s.release)
	}
	return nil
}

func (s *settlement) release(in []Marks) {
	task, receipt := in[0], s.receipt()
	given, _ := task.Get(receipt)
	_, spent, ok := strings.Cut(string(given), "\x00")
	if !ok {
		return
	}
	task.Delete(receipt)
	for _, c := range s.claims {
		if by, _ := in[c.scope].Get(c.key); string(by) == "by "+receipt {
			in[c.scope].Delete(c.key)
		}
	}
	s.totals(task, -1).save(task)
	// Once a later approval is spent, going back would revive that one.
	if count, _ := task.Get(s.approvals()); spent == "1" && string(count) == spent {
		task.Delete(s.approvals())
	} else if n, _ := strconv.Atoi(spent); n > 1 && string(count) == spent {
		task.Put(s.approvals(), []byte(strconv.Itoa(n-1)))
	}
}

// A total is one argument's sum over a task, and over all the tools of a pattern.
type total struct {
	arg *Arg
	key string
	sum *big.Rat
}

type totals []total

// totals returns each sum with this call's amounts added, or with a sign of -1 taken off.
func (s *settlement) totals(task Marks, sign int64) (all totals) {
	for i := range s.rule.Args {
		a := &s.rule.Args[i]
		if a.Total == nil {
			continue
		}
		t := total{a, markKey(s.secret, "total"+s.party, s.scopes[0], s.rule.name, a.Path), new(big.Rat)}
		if stored, ok := task.Get(t.key); ok {
			t.sum.SetString(string(stored))
		}
		found := selection{anyCase: s.AnyCase}
		found.walk(s.args, a.Path)
		for _, v := range found.values {
			// A negative amount makes no room, as the tool may refuse it.
			if x, _ := strconv.ParseFloat(v.text, 64); x > 0 {
				amount := exactly(min(x, 1e300))
				t.sum.Add(t.sum, amount.Mul(amount, big.NewRat(sign, 1)))
			}
		}
		all = append(all, t)
	}
	return all
}

func (all totals) save(task Marks) {
	for _, t := range all {
		task.Put(t.key, []byte(t.sum.RatString()))
	}
}

// exactly returns the decimal that x was read from, so that 0.1 and 0.2 make 0.3.
func exactly(x float64) *big.Rat {
	r, _ := new(big.Rat).SetString(decimal(x))
	return r
}
