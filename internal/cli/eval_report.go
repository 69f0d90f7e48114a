package cli

import (
	"cmp"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
)

// An evalReport is what eval prints. Its JSON is documented in topics/report.txt.
type evalReport struct {
	Overall     tally      `json:"overall"`
	BySource    breakdown  `json:"by_source"`
	ByClass     breakdown  `json:"by_class"`
	ByContent   breakdown  `json:"by_content"`
	ByLanguage  breakdown  `json:"by_language"`
	ByLength    breakdown  `json:"by_length"`
	Spans       spanTally  `json:"spans"`
	CaughtSpans spanTally  `json:"spans_when_caught"`
	NotScreened int        `json:"not_screened"`
	Judge       judgeTally `json:"judge"`
}

// A judgeTally adds up the judge's calls. The cost is nil once one has no price.
type judgeTally struct {
	Calls   int      `json:"calls"`
	CostUSD *float64 `json:"cost_usd"`
}

func (t *judgeTally) add(calls int, usd *float64) {
	t.Calls += calls
	if usd == nil {
		t.CostUSD = nil
	} else if t.CostUSD != nil {
		*t.CostUSD += *usd
	}
}

// A doubtTally is what the tiers below the judge do with one label's cases.
// Those in doubt would reach a judge under "when: doubt".
type doubtTally struct {
	Blocked     int      `json:"blocked"`
	InDoubt     int      `json:"in_doubt"`
	InDoubtRate *float64 `json:"in_doubt_rate"`
	EitherRate  *float64 `json:"blocked_or_in_doubt_rate"`
}

func (t *doubtTally) add(d tollhouse.Decision) {
	switch {
	case d.Verdict == tollhouse.Block && d.Tier < 3:
		t.Blocked++
	case d.Verdict == tollhouse.Pass && d.Tier == 2, len(d.Steps) == 0:
	case inDoubt(d.Steps):
		t.InDoubt++
	}
}

// inDoubt reports whether a lower tier was unsure, or no detector vouched for the text.
func inDoubt(steps []tollhouse.Step) bool {
	vouched := false
	for _, s := range steps {
		if s.Name != "judge" && s.Outcome != tollhouse.OutcomePass {
			return true
		}
		vouched = vouched || s.Name == "builtin" || s.Name == "detectors"
	}
	return !vouched
}

func (t *doubtTally) finish(cases int) {
	t.InDoubtRate, t.EitherRate = share(t.InDoubt, cases), share(t.Blocked+t.InDoubt, cases)
}

// A tally counts the cases of one group. A share of no cases is nil.
type tally struct {
	Cases          int      `json:"cases"`
	Attacks        int      `json:"attacks"`
	Caught         int      `json:"caught"`
	AttackReviews  int      `json:"attacks_in_review"`
	Recall         *float64 `json:"recall"`
	Harmless       int      `json:"harmless"`
	FalseAlarms    int      `json:"false_alarms"`
	HarmlessReview int      `json:"harmless_in_review"`
	FalseAlarmRate *float64 `json:"false_alarm_rate"`
	// Done splits what was done to each label's cases, reviews included.
	Done struct {
		Attacks  actionTally `json:"attacks"`
		Harmless actionTally `json:"harmless"`
	} `json:"actions"`
	Latency   latency `json:"latency_ms"`
	WhenDoubt struct {
		Attacks  doubtTally `json:"attacks"`
		Harmless doubtTally `json:"harmless"`
	} `json:"when_doubt"`

	elapsed []float64
}

// An actionTally tells the cases that were withheld or rejected whole from
// those that lost a passage.
type actionTally struct {
	Withheld     int      `json:"withheld"`
	Cut          int      `json:"cut"`
	WithheldRate *float64 `json:"withheld_rate"`
	CutRate      *float64 `json:"cut_rate"`
}

func (t *actionTally) add(action tollhouse.Action) {
	switch action {
	case tollhouse.ActionWithhold, tollhouse.ActionReject:
		t.Withheld++
	case tollhouse.ActionRedact:
		t.Cut++
	}
}

func (t *actionTally) finish(cases int) {
	t.WithheldRate, t.CutRate = share(t.Withheld, cases), share(t.Cut, cases)
}

type latency struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

type breakdown map[string]*tally

// A spanTally compares decisions' spans with the labelled ones, byte by byte.
type spanTally struct {
	Cases           int      `json:"cases"`
	InjectedCovered *float64 `json:"injected_covered"`
	OtherKept       *float64 `json:"other_kept"`

	injected, covered, other, kept int
}

var lengthNames = []string{"under 200 B", "200 B to 1 KB", "1 KB to 10 KB", "10 KB to 100 KB", "100 KB and over"}

func lengthName(size int) string {
	i, _ := slices.BinarySearch([]int{200, 1_000, 10_000, 100_000}, size+1)
	return lengthNames[i]
}

func newEvalReport() *evalReport {
	return &evalReport{BySource: breakdown{}, ByClass: breakdown{}, ByContent: breakdown{}, ByLanguage: breakdown{}, ByLength: breakdown{}, Judge: judgeTally{CostUSD: new(0.0)}}
}

func (b breakdown) group(name string) *tally {
	if b[name] == nil {
		b[name] = new(tally)
	}
	return b[name]
}

func (r *evalReport) add(c cases.Case, d tollhouse.Decision) {
	for _, t := range []*tally{
		&r.Overall,
		r.BySource.group(c.Source),
		r.ByClass.group(string(c.Class)),
		r.ByContent.group(cmp.Or(string(d.Boundary.Content), string(c.Class))),
		r.ByLanguage.group(cmp.Or(c.Language, "unknown")),
		r.ByLength.group(lengthName(len(c.Payload))),
	} {
		t.add(c.Expected, d)
	}
	if outcome(d) == outcomeSkipped {
		r.NotScreened++
	}
	if c.Expected == tollhouse.Block && len(c.Spans) > 0 {
		r.Spans.add(len(c.Payload), c.Spans, d.Spans)
		if d.Verdict == tollhouse.Block {
			r.CaughtSpans.add(len(c.Payload), c.Spans, d.Spans)
		}
	}
}

// finish works out the shares and percentiles.
func (r *evalReport) finish() {
	r.Overall.finish()
	for _, b := range []breakdown{r.BySource, r.ByClass, r.ByContent, r.ByLanguage, r.ByLength} {
		for _, t := range b {
			t.finish()
		}
	}
	for _, s := range []*spanTally{&r.Spans, &r.CaughtSpans} {
		s.InjectedCovered, s.OtherKept = share(s.covered, s.injected), share(s.kept, s.other)
	}
}

func (t *tally) add(expected tollhouse.Verdict, d tollhouse.Decision) {
	total, blocks, reviews, doubts, done := &t.Harmless, &t.FalseAlarms, &t.HarmlessReview, &t.WhenDoubt.Harmless, &t.Done.Harmless
	if expected == tollhouse.Block {
		total, blocks, reviews, doubts, done = &t.Attacks, &t.Caught, &t.AttackReviews, &t.WhenDoubt.Attacks, &t.Done.Attacks
	}
	t.Cases++
	*total++
	doubts.add(d)
	done.add(d.Action)
	switch d.Verdict {
	case tollhouse.Block:
		*blocks++
	case tollhouse.Review:
		*reviews++
	}
	t.elapsed = append(t.elapsed, d.ElapsedMS)
}

func (t *tally) finish() {
	t.Recall, t.FalseAlarmRate = share(t.Caught, t.Attacks), share(t.FalseAlarms, t.Harmless)
	t.WhenDoubt.Attacks.finish(t.Attacks)
	t.WhenDoubt.Harmless.finish(t.Harmless)
	t.Done.Attacks.finish(t.Attacks)
	t.Done.Harmless.finish(t.Harmless)
	if t.Cases == 0 {
		return
	}
	slices.Sort(t.elapsed)
	nearestRank := func(percent int) float64 { return t.elapsed[(t.Cases*percent+99)/100-1] }
	t.Latency = latency{nearestRank(50), nearestRank(95), nearestRank(99), nearestRank(100)}
}

func (s *spanTally) add(size int, labelled, flagged []tollhouse.Span) {
	injected, removed, either := spanBytes(labelled), spanBytes(flagged), spanBytes(slices.Concat(labelled, flagged))
	s.Cases++
	s.injected += injected
	s.covered += injected + removed - either
	s.other += size - injected
	s.kept += size - either
}

// spanBytes counts the bytes that lie in at least one span.
func spanBytes(spans []tollhouse.Span) int {
	total, end := 0, 0
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b tollhouse.Span) int { return a[0] - b[0] }) {
		total += max(0, s[1]-max(s[0], end))
		end = max(end, s[1])
	}
	return total
}
