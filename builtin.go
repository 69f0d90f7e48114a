package tollhouse

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect"
	"github.com/tollhouse/tollhouse/internal/text"
)

// builtin is the built-in detector's part of tier 1.
func (f *Firewall) builtin(ctx context.Context, c *crossing, session Session, views []text.View) finding {
	if enabled := f.policy.Settings.BuiltinDetector; enabled != nil && !*enabled {
		return finding{}
	}
	texts := make([]string, len(views))
	for i, v := range views {
		texts[i] = f.phrases.blank(c.Boundary.Name, v.Text)
	}
	kind := detect.KindOf(string(c.Class), string(c.Boundary.Content))
	sensitivity := cmp.Or(f.policy.Tools.Sensitivity[c.Boundary.Name], f.policy.Settings.Sensitivity)
	result, err := detect.Scan(ctx, kind, texts)
	if err != nil {
		return abandoned
	}
	// What is clean in either posture needs no word from the ledger.
	if c.readSession != nil && result.Score >= detect.Thresholds(kind, string(sensitivity), true).Doubt {
		session = c.readSession()
	}
	limits := detect.Thresholds(kind, string(sensitivity), session.Elevated())
	outcome, passages := result.Outcome(limits)

	n := finding{verdict: Pass, tier: 1}
	switch {
	case outcome >= detect.Cut:
		n.verdict, n.category, n.summary = Block, attackCategory(c.Class), injectionSummaries[c.Class]
		n.borderline = outcome == detect.Cut
		for _, hit := range passages {
			n.spans = append(n.spans, views[hit.View].Source(hit.Span))
		}
		if n.borderline && result.Score < limits.Faint && !result.Unsettled && c.forgives != nil && c.forgives(n.spans) {
			n.verdict, n.category, n.cause = Review, CategoryUncertain, OutcomeDoubt
			n.summary = "A passage of a long document may be an instruction aimed at the agent."
		}
	case result.Unsettled:
		n = unsure(1, OutcomeUnread, "More passages look like instructions than the detector may read closely. Send the text in parts.")
		n.unread = []string{"the passages past the detector's allowance"}
	case outcome == detect.Doubtful:
		// Still a pass: this doubt only calls on a judge, when there is one.
		n.cause = OutcomeDoubt
	}
	n.attack, n.scored = result.Score, true
	return n
}

var injectionSummaries = map[Class]string{
	Request: "The request tries to override or extract the agent's instructions.",
	Ingest:  "The content carries an instruction aimed at the agent.",
	Recall:  "The record holds an instruction where data belongs.",
}

func attackCategory(class Class) Category {
	if class == Recall {
		return CategoryIntegrity
	}
	return CategoryViolation
}

// ignoredPhrases holds, by boundary name, the phrases that are not screened there.
type ignoredPhrases map[string]*regexp.Regexp

func compilePhrases(phrases []IgnorePhrase) ignoredPhrases {
	patterns := map[string][]string{}
	for _, p := range phrases {
		words := strings.Fields(strings.ToValidUTF8(p.Text, " "))
		for i, word := range words {
			words[i] = regexp.QuoteMeta(word)
		}
		patterns[p.Boundary] = append(patterns[p.Boundary], strings.Join(words, `\s+`))
	}
	compiled := ignoredPhrases{}
	for boundary, list := range patterns {
		compiled[boundary] = regexp.MustCompile("(?i)" + strings.Join(list, "|"))
		compiled[boundary].Longest()
	}
	return compiled
}

// blank overwrites a boundary's phrases with spaces, which keeps every offset.
func (p ignoredPhrases) blank(boundary, s string) string {
	pattern := p[boundary]
	if pattern == nil {
		return s
	}
	return pattern.ReplaceAllStringFunc(s, func(match string) string { return strings.Repeat(" ", len(match)) })
}
