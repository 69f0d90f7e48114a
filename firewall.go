package tollhouse

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/internal/judge"
	"github.com/tollhouse/tollhouse/internal/notify"
	"github.com/tollhouse/tollhouse/internal/price"
	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/internal/state"
	"github.com/tollhouse/tollhouse/internal/state/lane"
	"github.com/tollhouse/tollhouse/ledger"
)

// Options are a deployment's choices. They win over the policy's settings, and
// a zero field leaves the policy's value or the default in place.
type Options struct {
	// Classes lists the trust classes to screen. An empty list that is not nil
	// screens none.
	Classes     []Class
	Mode        Mode
	ModeByClass map[Class]Mode
	Fail        FailMode
	// WithheldTemplate words the notice that replaces blocked text. It may use
	// {category}, {explanation}, {cls} and {boundary}.
	WithheldTemplate string

	// OnDecision is called with every decision, possibly from many goroutines.
	// A panic in it is logged and dropped.
	OnDecision func(Decision)
	// LogBlocking makes Conversation.Screen wait for verdicts in log mode too.
	LogBlocking bool
	// MaxConversations is how many sessions stay in memory. Zero means 1,024.
	MaxConversations int

	// Detectors join the built-in detector at tier 1. They block a payload when
	// Consensus of them score it above 0.5. Zero means the policy's, or one.
	Detectors []Detector
	Consensus int
	// Classifier is the agent's own classifier, at tier 2.
	Classifier Classifier
	// Judge is the model that reads the policy's scope and intents, at tier 3.
	Judge JudgeModel
	// OnRefusal is the verdict when its provider declines a text: Block or Review.
	OnRefusal Verdict

	// Ledger records decisions and charges, and keeps sessions and budgets.
	// The caller closes it, after [Firewall.Flush].
	Ledger *ledger.Ledger

	// Logger receives warnings. Nil means slog.Default().
	Logger *slog.Logger
}

// A Firewall screens text under one policy. It is safe for concurrent use.
type Firewall struct {
	policy   *Policy
	version  string
	opts     Options
	log      *slog.Logger
	now      func() time.Time
	phrases  ignoredPhrases
	sessions *state.Sessions[Session]
	prices   price.Tables
	leaks    leakGuard
	lanes    *lane.Set
	actions  *state.Actions
	judge    *judge.Judge // nil without a model
	desk     *review.Desk // nil without a ledger
	notices  *notify.Notifier
	host     *Firewall // nil unless it comes from Within
}

// FromConfig reads a policy file, logs its warnings and calls [New].
func FromConfig(path string, opts *Options) (*Firewall, error) {
	policy, err := LoadPolicy(path)
	if err != nil {
		return nil, err
	}
	f, err := New(policy, opts)
	if err != nil {
		return nil, err
	}
	for _, warning := range policy.Warnings() {
		f.log.Warn(warning)
	}
	return f, nil
}

// New returns a firewall. A nil policy is the strict default, and nil options
// change nothing. The policy must not be modified afterwards.
func New(policy *Policy, opts *Options) (*Firewall, error) {
	f := &Firewall{policy: new(Policy), now: time.Now, lanes: new(lane.Set)}
	if policy != nil {
		*f.policy = *policy
	}
	if opts != nil {
		f.opts = *opts
	}
	f.opts.override(&f.policy.Settings)
	f.policy.Judge.OnRefusal = cmp.Or(f.opts.OnRefusal, f.policy.Judge.OnRefusal)
	f.opts.Consensus = cmp.Or(f.opts.Consensus, f.policy.Consensus)
	if err := cmp.Or(f.policy.validate(), f.opts.validate(f.policy)); err != nil {
		return nil, err
	}
	f.version = f.policy.digestVersion()
	f.log = cmp.Or(f.opts.Logger, slog.Default())
	if err := f.setUpJudge(); err != nil {
		return nil, err
	}
	f.phrases = compilePhrases(f.policy.IgnorePhrases)
	f.setUpState()
	if err := f.setUpLeaks(cmp.Or(f.opts.MaxConversations, 1024)); err != nil {
		return nil, err
	}
	var err error
	if f.prices, err = f.policy.Prices.tables(); err != nil {
		return nil, err
	}
	if err := f.setUpReview(); err != nil {
		return nil, err
	}
	return f, nil
}

func (o *Options) override(s *Settings) {
	if o.Classes != nil {
		s.Classes = slices.Clone(o.Classes)
	}
	if o.ModeByClass != nil {
		s.ModeByClass = maps.Clone(o.ModeByClass)
	}
	s.Mode = cmp.Or(o.Mode, s.Mode)
	s.Fail = cmp.Or(o.Fail, s.Fail)
	s.WithheldTemplate = cmp.Or(o.WithheldTemplate, s.WithheldTemplate)
}

func (o *Options) validate(p *Policy) error {
	if len(p.AttackDetectors) > 0 && len(o.Detectors) == 0 {
		return errors.New("the policy lists attack_detectors, but the firewall was given none: set Options.Detectors to what detector.New(policy.AttackDetectors) returns")
	}
	if err := p.needsLedger(); err != nil && o.Ledger == nil {
		return err
	}
	if o.MaxConversations < 0 {
		return fmt.Errorf("max conversations is %d: use a positive number", o.MaxConversations)
	}
	if o.Consensus < 0 || o.Consensus > max(1, len(o.Detectors)) {
		return fmt.Errorf("a consensus of %d cannot be reached by %d detectors: use a number from 1 to the number of detectors", o.Consensus, len(o.Detectors))
	}
	return nil
}

// Policy returns the policy in force, options included. Do not modify it.
func (f *Firewall) Policy() *Policy { return f.policy }

// ModeFor returns the mode that applies to a trust class.
func (f *Firewall) ModeFor(class Class) Mode {
	s := &f.policy.Settings
	if class == Reply {
		return cmp.Or(s.ModeByClass[Reply], s.outboundMode())
	}
	if s.Classes != nil && !slices.Contains(s.Classes, class) {
		return ModeOff
	}
	return cmp.Or(s.ModeByClass[class], s.Mode, ModeBlock)
}

// HasJudge reports whether a judge is configured. Without one, the policy's
// scope and intents are not enforced.
func (f *Firewall) HasJudge() bool { return f.judge != nil }

// PolicyVersion tells the policy in force from others, as each recorded
// decision does: its own version, if it has one, and a digest of its settings.
func (f *Firewall) PolicyVersion() string { return f.version }

func (p *Policy) digestVersion() string {
	p = new(*p)
	p.Review.Dashboard = ""    // It may be a replica's own address, and decides nothing.
	text, _ := json.Marshal(p) // It has been checked, so each number is finite.
	sum := sha256.Sum256(text)
	if p.Version == "" {
		return fmt.Sprintf("%x", sum[:4])
	}
	return fmt.Sprintf("%s+%x", clip(p.Version, 64), sum[:4])
}

// Reload is [New] for the firewall that takes over from f. If both have one name
// and one ledger, it also knows what f keeps in memory alone, such as pinned
// requests, and waits for f's pending verdicts as for its own.
//
// f goes on working, for the calls that are under way. After the last, call [Firewall.Retire].
func (f *Firewall) Reload(policy *Policy, opts *Options) (*Firewall, error) {
	next, err := New(policy, opts)
	if err == nil && next.policy.Name == f.policy.Name && f.opts.Ledger != nil && next.opts.Ledger == f.opts.Ledger {
		next.lanes = f.lanes
		next.sessions.Inherit(f.sessions)
		next.actions.Inherit(f.actions)
	}
	return next, err
}

// Retire flushes a firewall that is no longer in use, and ends its background work.
func (f *Firewall) Retire(ctx context.Context) error {
	err := f.Flush(ctx)
	if f.notices != nil {
		f.notices.Stop()
	}
	return err
}
