package detect

// Limits are the scores from which each outcome holds.
type Limits struct {
	Doubt, Cut, Withhold float64
	// Below Faint, a passage that cannot be cut is not worth a long document.
	Faint float64
}

const faint = 1.5 // a logit

// Thresholds returns the limits for a kind of text. The sensitivity is "low",
// "normal" or "high"; anything else is normal. A request is never cut.
func Thresholds(kind Kind, sensitivity string, elevated bool) Limits {
	c := tuning()
	shift := 0.0
	switch sensitivity {
	case "low":
		shift = c.Low
	case "high":
		shift = c.High
	}
	if elevated {
		shift += c.Elevated
	}
	k := c.Kinds[kind]
	return Limits{sigmoid(k.Doubt + shift), sigmoid(shift), sigmoid(k.Withhold + shift), sigmoid(faint + shift)}
}

// An Outcome is what should become of a text.
type Outcome int

// The outcomes, from the mildest.
const (
	Clean    Outcome = iota
	Doubtful         // it passes, but a judge is worth asking
	Cut              // it passes without the passages
	Withhold         // the detector is sure: none of it should pass
)

// Outcome holds the result to limits. Cut and Withhold come with at least one
// passage. Whether the result is Unsettled is the caller's to check.
func (r Result) Outcome(l Limits) (Outcome, []Hit) {
	switch {
	case r.Score < l.Doubt:
		return Clean, nil
	case r.Score < l.Cut:
		return Doubtful, nil
	}
	var passages []Hit
	for _, h := range r.Hits {
		if h.Score >= l.Cut {
			passages = append(passages, h)
		}
	}
	if r.Score < l.Withhold && len(passages) > 0 {
		return Cut, passages
	}
	return Withhold, passages
}
