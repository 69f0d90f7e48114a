package tollhouse

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// maxExcerpt bounds the flagged text that ledger.excerpts keeps of one payload.
const maxExcerpt = 2 << 10

// Ledger returns the ledger given in the options, or nil.
func (f *Firewall) Ledger() *ledger.Ledger { return f.opts.Ledger }

// Within returns the same firewall at work inside a task that host records. Its
// decisions and charges are filed in host's ledger too, host's budget holds
// too, and host's prices fill the gaps. A host with no ledger changes nothing.
func (f *Firewall) Within(host *Firewall) *Firewall {
	if host.policy == f.policy || host.opts.Ledger == nil {
		return f
	}
	guest := *f
	guest.host = host
	return &guest
}

func (f *Firewall) hostOrSelf() *Firewall { return cmp.Or(f.host, f) }

// ledgers returns where a decision or charge is filed: none, one or two places.
func (f *Firewall) ledgers() []*ledger.Ledger {
	var all []*ledger.Ledger
	for _, l := range []*ledger.Ledger{f.hostOrSelf().opts.Ledger, f.opts.Ledger} {
		if l != nil && !slices.Contains(all, l) {
			all = append(all, l)
		}
	}
	return all
}

// currentVisit fills in a task and visit from the context. The context's visit
// counts only within its own task.
func currentVisit(ctx context.Context, thread, visit string) (string, string) {
	if t, v := ledger.VisitFrom(ctx); thread == "" || thread == t {
		return t, cmp.Or(visit, v)
	}
	return thread, visit
}

// decisionRow lists what may be stored. The replacement, the explanation and
// the boundary's arguments stay out: each can hold the payload or a secret. So
// does the payload's hash, which would confirm a guess at a short one.
func (f *Firewall) decisionRow(d *Decision, at time.Time) ledger.Decision {
	row := ledger.Decision{
		At: at, Agent: f.policy.Name, PolicyVersion: f.version,
		Class: string(d.Class), Boundary: d.Boundary.Name, ToolCallID: d.Boundary.ToolCallID,
		Verdict: string(d.Verdict), Category: string(d.Category), Action: string(d.Action), Mode: string(d.ModeApplied),
		Tier: d.Tier, Cause: string(d.Cause), Reason: d.Reason, Unread: len(d.Unread), ElapsedMS: d.ElapsedMS,
	}
	if p, ok := d.Probabilities["attack"]; ok {
		row.Probability = &p
	}
	for _, s := range d.Spans {
		row.Spans = append(row.Spans, s)
	}
	for _, s := range d.Steps {
		row.Steps = append(row.Steps, ledger.Step{Name: s.Name, Outcome: string(s.Outcome), ElapsedMS: s.ElapsedMS})
	}
	return row
}

// record files a decision under the visit and time at which it was admitted.
func (f *Firewall) record(ctx context.Context, l *ledger.Ledger, c *crossing, d *Decision, async bool) {
	row := f.rowOf(c, d)
	if row.Async = async; f.policy.Ledger.Excerpts {
		row.Excerpt = excerpt(c.Payload, d.Spans)
	}
	l.RecordDecision(ctx, row)
}

func excerpt(payload string, spans []Span) string {
	var b strings.Builder
	for _, s := range spans {
		if b.Len() >= maxExcerpt {
			break
		}
		if b.Len() > 0 {
			b.WriteString("\n…\n")
		}
		if 0 <= s[0] && s[0] <= s[1] && s[1] <= len(payload) {
			b.WriteString(clip(payload[s[0]:s[1]], maxExcerpt))
		}
	}
	return clip(b.String(), maxExcerpt)
}
