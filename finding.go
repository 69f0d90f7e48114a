package tollhouse

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// A finding is what the tiers made of a payload, before any mode is applied.
type finding struct {
	verdict  Verdict
	category Category
	tier     int
	cause    Outcome
	attack   float64
	scored   bool
	// borderline marks a block that a document survives without its spans.
	borderline bool
	// summary is in our own words. detail is in a classifier's or a judge's,
	// and may quote the payload.
	summary, detail string
	spans           []text.Span
	unread          []string
	steps           []Step
	hearing         *hearing
	// parts are the texts that were screened, and clearance is the one that let some of them pass.
	parts     []review.Part
	clearance string
	// ofDocument marks a finding about a document's text, which has places and no spans.
	ofDocument, hidden bool
	places             []Place
	// encoded are the documents that the text holds in base64 or hex, yet to be opened.
	encoded [][]byte
}

func tooLarge() *finding {
	return pastLimit(fmt.Sprintf("The payload is larger than the limit of %d MiB. Send it in parts.", MaxPayload>>20))
}

// pastLimit blocks rather than asks for review: with fail open, padding would
// otherwise be a way round.
func pastLimit(summary string) *finding {
	return &finding{verdict: Block, category: CategoryViolation, summary: summary, unread: []string{"the whole payload"}}
}

func unsure(tier int, cause Outcome, summary string) finding {
	return finding{verdict: Review, category: CategoryUncertain, tier: tier, cause: cause, summary: summary}
}

// abandoned stands for a check whose caller has gone.
var abandoned = unsure(0, OutcomeOutage, "The caller left before the text was screened.")

// gravest returns the finding that stands: a block, then text that was not
// screened, then a doubt, then a pass. Of equals, it is the first.
func gravest(found ...finding) finding {
	weight := func(n finding) int {
		switch n.verdict {
		case Block:
			return 5
		case Review:
			return 2 + slices.Index([]Outcome{OutcomeDoubt, OutcomeUnread, OutcomeOutage}, n.cause)
		case Pass:
			return 1
		}
		return 0
	}
	n := slices.MaxFunc(found, func(a, b finding) int { return weight(a) - weight(b) })
	n.verdict = cmp.Or(n.verdict, Pass)
	return n
}

func (n *finding) outcome() Outcome {
	if n.verdict == Block {
		return OutcomeBlock
	}
	return cmp.Or(n.cause, OutcomePass)
}

func (n *finding) step(name string, start time.Time) Step {
	return Step{Name: name, Outcome: n.outcome(), ElapsedMS: milliseconds(start)}
}

// reason is the explanation that the model may be shown.
func (n *finding) reason(payload string) string {
	if n.tier == 2 && n.detail != "" && !n.ofDocument && !notice.MayQuote(n.detail, payload) {
		return n.detail
	}
	return n.summary
}

func (n *finding) fill(d *Decision) {
	d.Verdict, d.Category, d.Tier = n.verdict, n.category, n.tier
	d.Reason, d.Explanation = n.summary, cmp.Or(n.detail, n.summary)
	if n.verdict == Review {
		d.Cause = n.cause
	}
	if n.scored {
		d.Probabilities["attack"] = n.attack
	}
	for _, s := range text.Merge(n.spans) {
		d.Spans = append(d.Spans, s)
	}
	d.Places, d.Hidden = n.places, n.hidden
	d.Unread = append(d.Unread, n.unread...)
	d.Steps = append(d.Steps, n.steps...)
	if n.hearing != nil {
		d.hearing = n.hearing
	}
}
