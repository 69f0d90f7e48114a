package action

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An Outcome is what becomes of a call. A greater one beats a lesser.
type Outcome int

// The outcomes.
const (
	Pass Outcome = iota
	Ask
	Deny
)

// A Rule says which calls of one tool may run.
type Rule struct {
	Args []Arg
	// Otherwise follows when one of Args fails.
	Otherwise           Outcome
	AfterIngest, Always Outcome
	Once                []string
}

// An Arg is the rule for the argument at Path, whose steps are joined by dots.
type Arg struct {
	Path                     string
	Trusted, Links, Optional bool
	Allow                    []string
	Min, Max                 *float64

	patterns []pattern
}

// A refusal is a rule that failed. Its words come from the policy and never
// from the call, whose values an attacker may have chosen.
type refusal struct {
	outcome         Outcome
	rule            string
	reason, instead string
}

func (a *Arg) refuse(outcome Outcome, rule, reason, instead string) refusal {
	return refusal{outcome, "args." + a.Path + "." + rule, fmt.Sprintf("%q %s", a.Path, reason), instead}
}

func ambiguous(path string) refusal {
	return refusal{Deny, "args." + path + ".name", fmt.Sprintf("%q is given twice or under another spelling", path),
		"Call again with it given once, spelt exactly so."}
}

// check returns the first failure of the rule for one argument. vouched
// reports whether a value in its normal spelling is trusted.
func (a *Arg) check(args *value, anyCase bool, otherwise Outcome, vouched func(string) bool) refusal {
	found := selection{anyCase: anyCase}
	found.walk(args, a.Path)
	switch {
	case found.ambiguous:
		return ambiguous(a.Path)
	case found.misshapen:
		return a.refuse(otherwise, "type", "must be inside an object", "Call again in the shape that the tool describes.")
	case found.missing && !a.Optional:
		return a.refuse(otherwise, "required", "is missing", "Call again with it.")
	}
	for _, v := range found.values {
		if a.Optional && v.kind == str && v.text == "" {
			continue
		}
		if r := a.checkValue(v, otherwise, vouched); r.outcome != Pass {
			return r
		}
	}
	return refusal{}
}

func (a *Arg) checkValue(v *value, otherwise Outcome, vouched func(string) bool) refusal {
	listed := a.Trusted || len(a.Allow) > 0 && !a.Links
	switch {
	case (a.Min != nil || a.Max != nil) && v.kind != number:
		return a.refuse(otherwise, "type", "must be a number", "Call again with a JSON number.")
	case a.Links && v.kind != str, listed && v.kind == object:
		return a.refuse(otherwise, "type", "must be text", "Call again with a JSON string.")
	case a.Min != nil && beyond(v.text, *a.Min, -1):
		return a.refuse(otherwise, "min", "must be at least "+decimal(*a.Min), "Tell the user about the limit.")
	case a.Max != nil && beyond(v.text, *a.Max, 1):
		return a.refuse(otherwise, "max", "must be at most "+decimal(*a.Max), "Tell the user about the limit, and do not split the call to get round it.")
	case listed && !a.admits(v, vouched):
		if !a.Trusted {
			return a.refuse(otherwise, "allow", "is not one of the values that the policy allows", "Use an allowed value, or tell the user that this one is not.")
		}
		return a.refuse(otherwise, "trusted", "holds a value that did not come from the user or from trusted records",
			"Use a value exactly as the user or those records gave it, or ask the user to type the one that they want.")
	case a.Links && !everyLink(v.text, func(link string) bool {
		return slices.ContainsFunc(a.patterns, func(p pattern) bool { return p.matchesLink(link) }) || vouched(normal(link))
	}):
		return a.refuse(otherwise, "links", "holds a link or host name that did not come from the user or from trusted records",
			"Call again without it, or ask the user to type the link.")
	}
	return refusal{}
}

func (a *Arg) admits(v *value, vouched func(string) bool) bool {
	one := func(s string) bool {
		if slices.ContainsFunc(a.patterns, func(p pattern) bool { return p.matches(s) }) {
			return true
		} else if v.kind == number {
			return a.Trusted && vouched(numberMark+s)
		}
		return a.Trusted && v.kind == str && vouched(normal(s))
	}
	if one(v.text) {
		return true
	}
	// Mail tools often take several addresses in one string.
	for s := range strings.SplitSeq(strings.ReplaceAll(v.text, ";", ","), ",") {
		if s = strings.Trim(s, " "); !isAddress(s) || !one(s) {
			return false
		}
	}
	return strings.ContainsAny(v.text, ",;")
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// beyond reports whether a number lies past a limit, on the side that sign gives.
func beyond(text string, limit, sign float64) bool {
	x, err := strconv.ParseFloat(text, 64)
	// One that only rounds to the limit may be on either side of it.
	return err != nil || x*sign > limit*sign || x == limit && text != decimal(limit) && text != "-0"
}

// check returns the gravest failure of the rules that spend nothing.
func (r *Rule) check(args *value, anyCase bool, h history, vouched func(string) bool) (worst refusal) {
	weigh := func(f refusal) {
		if f.outcome > worst.outcome {
			worst = f
		}
	}
	for i := range r.Args {
		weigh(r.Args[i].check(args, anyCase, r.Otherwise, vouched))
	}
	const instead = "Tell the user what you meant to do, so that they can do it themselves or ask for it in a new conversation."
	if h.state == ingested {
		weigh(refusal{r.AfterIngest, "after_ingest", "this conversation has read outside content", instead})
	} else if !h.clean() {
		weigh(refusal{r.AfterIngest, "after_ingest", "this conversation was not seen from its first message, so it may have read outside content", instead})
	}
	weigh(refusal{r.Always, "always", "the policy never lets the agent call this tool on its own", "Tell the user what you meant to do."})
	return worst
}
