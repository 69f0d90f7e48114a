package tollhouse

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/action"
)

// An ActionRule says which calls of one tool may run. The zero value lets all run.
type ActionRule struct {
	// Args holds rules by argument. Dots lead into objects, as in
	// "payee.iban", and every element of a list must pass.
	Args map[string]ArgRule `yaml:"args" json:"args,omitzero"`
	// Otherwise is ActionDeny or ActionAsk, for a call that fails one of Args.
	// Empty means ActionDeny.
	Otherwise Action `yaml:"otherwise" json:"otherwise,omitzero"`
	// AfterIngest is ActionDeny or ActionAsk, for a call in a conversation that
	// may have read outside content. Always is the same for every call.
	AfterIngest Action `yaml:"after_ingest" json:"after_ingest,omitzero"`
	Always      Action `yaml:"always" json:"always,omitzero"`
	// Once names the arguments that identify a deed, which may be done once in
	// a task, or else in a conversation. A repeat is always denied.
	Once []string `yaml:"once" json:"once,omitzero"`
}

// An ArgRule says which values one argument may have.
type ArgRule struct {
	// Trusted wants a value that came from a request, a recall result or a
	// trusted field in this conversation, or that matches Allow.
	Trusted bool `yaml:"trusted" json:"trusted,omitzero"`
	// Allow lists patterns, in which * never crosses @, /, a comma or white
	// space. With Links they are for the links.
	Allow []string `yaml:"allow" json:"allow,omitzero"`
	// Links is "trusted" to hold each link in a text to the test of Trusted.
	Links string `yaml:"links" json:"links,omitzero"`
	// Min and Max bound a number, and are themselves allowed.
	Min *float64 `yaml:"min" json:"min,omitzero"`
	Max *float64 `yaml:"max" json:"max,omitzero"`
	// Optional lets the argument be absent, null or empty.
	Optional bool `yaml:"optional" json:"optional,omitzero"`
}

func (r ActionRule) check(c policyCheck) {
	checkOneOf(c.at("otherwise"), r.Otherwise, "", ActionDeny, ActionAsk)
	checkOneOf(c.at("after_ingest"), r.AfterIngest, "", ActionDeny, ActionAsk)
	checkOneOf(c.at("always"), r.Always, "", ActionDeny, ActionAsk)
	if r.Otherwise != "" && len(r.Args) == 0 {
		c.at("otherwise").warnf("it has no effect without args: to stop every call, write always: %s", r.Otherwise)
	}
	if r.Once != nil && len(r.Once) == 0 {
		c.at("once").errorf("the list is empty: name the arguments that identify the deed, as in once: [order_id]")
	}
	for i, path := range r.Once {
		checkArgPath(c.at("once", i), path)
	}
	for _, path := range slices.Sorted(maps.Keys(r.Args)) {
		checkArgPath(c.at("args", path), path)
	}
}

func checkArgPath(c policyCheck, path string) {
	if slices.Contains(strings.Split(path, "."), "") || strings.ContainsAny(strings.NewReplacer("[]", "", "[*]", "").Replace(path), "[]") {
		c.errorf("%.40q names no argument: write its name, or names joined by dots, as in items.sku, which covers every item", path)
	}
}

func (r ArgRule) check(c policyCheck) {
	if r.Links != "" && r.Links != "trusted" {
		c.at("links").errorf("%.40q is not allowed here: write links: trusted", r.Links)
	}
	if r.Allow != nil && len(r.Allow) == 0 && !r.Trusted && r.Links == "" {
		c.at("allow").errorf("the list is empty: give the values to allow, or stop the tool with always: deny")
	}
	for i, pattern := range r.Allow {
		if len(pattern) > action.MaxPattern {
			c.at("allow", i).errorf("the pattern is longer than %d bytes: shorten it, or write a list of patterns", action.MaxPattern)
		}
	}
	for key, limit := range map[string]*float64{"min": r.Min, "max": r.Max} {
		if limit != nil && *limit*0 != 0 {
			c.at(key).errorf("%v is no limit: give a finite number", *limit)
		}
	}
	if r.Min != nil && r.Max != nil && *r.Min > *r.Max {
		c.at("min").errorf("%v is above the max of %v, so no call could pass: swap them", *r.Min, *r.Max)
	}
	if r.Links != "" && (r.Min != nil || r.Max != nil) {
		c.errorf("links is for text, and min and max are for numbers: keep one kind")
	}
}

// HasRules reports whether action rules can refuse a call of a tool.
func (p *Policy) HasRules(tool string) bool {
	r := p.Actions[tool]
	return len(r.Args) > 0 || len(r.Once) > 0 || r.AfterIngest != "" || r.Always != ""
}

var outcomes = map[Action]action.Outcome{ActionAsk: action.Ask, ActionDeny: action.Deny}

func (r ActionRule) compile() *action.Rule {
	rule := &action.Rule{
		Otherwise: outcomes[cmp.Or(r.Otherwise, ActionDeny)], AfterIngest: outcomes[r.AfterIngest], Always: outcomes[r.Always],
		Once: slices.Clone(r.Once),
	}
	for _, path := range slices.Sorted(maps.Keys(r.Args)) {
		a := r.Args[path]
		rule.Args = append(rule.Args, action.Arg{
			Path: path, Trusted: a.Trusted, Links: a.Links != "", Optional: a.Optional, Allow: a.Allow, Min: a.Min, Max: a.Max,
		})
	}
	return rule
}
