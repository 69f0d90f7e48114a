package toollist

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/text"
)

// Draft returns an actions section for the tools that seem to need one.
func Draft(tools []Tool) string {
	var rules, skipped strings.Builder
	for _, tool := range tools {
		if rule := draftRule(tool); rule != "" {
			fmt.Fprintf(&rules, "  %s:\n%s", yamlKey(tool.name), rule)
		} else {
			fmt.Fprintf(&skipped, "#   %s\n", yamlKey(tool.name))
		}
	}
	var b strings.Builder
	if rules.Len() > 0 {
		b.WriteString("\n# Drafted from the tools' names and parameters, so read each rule. A trusted value is\n" +
			"# one that the user typed, or that came from tools.recall or tools.trusted_fields.\nactions:\n" + rules.String())
	}
	if skipped.Len() > 0 {
		b.WriteString("\n# These did not look as if they send, pay or delete, and have no rule:\n" + skipped.String())
	}
	return b.String()
}

var plainKey = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// yamlKey keeps a name, which a stranger may have written, from becoming policy.
func yamlKey(name string) string {
	if plainKey.MatchString(name) && !strings.EqualFold(name, "null") {
		return name
	}
	return strconv.Quote(name)
}

func draftRule(tool Tool) string {
	effect := action.Effect(tool.name, tool.description)
	if effect == "" && tool.annotations.Get("destructiveHint").Bool() {
		effect = "deletes"
	}
	if effect == "" {
		return ""
	}
	d := draft{root: tool.schema, effect: effect}
	if effect != "deletes" {
		d.properties(tool.schema, "", false)
	}
	// With no target to vouch for, only what was read before can be checked.
	const wary = "    after_ingest: ask\n"
	if d.args.Len() == 0 {
		return wary
	}
	rule := "    args:\n" + d.args.String() + "    otherwise: ask\n"
	if !d.targeted {
		rule += wary
	}
	if len(d.ids) > 0 {
		rule += "    # Once ever, which needs a ledger. Add once_per: task for once in each task.\n    once: [" + strings.Join(d.ids, ", ") + "]\n"
	}
	return rule
}

// A draft collects the rules for one tool's arguments.
type draft struct {
	root     gjson.Result
	effect   string
	args     strings.Builder
	count    int
	targeted bool
	ids      []string
}

var (
	targetWords = strings.Fields("to cc bcc recipient recipients email emails address addresses url uri host phone channel user users " +
		"participants attendees payee iban account destination wallet id ids")
	proseWords  = strings.Fields("body text content message subject description comment note html title")
	amountWords = strings.Fields("amount price total sum cents quantity value")
	deedWords   = strings.Fields("order invoice transaction charge payment")
)

func (d *draft) properties(schema gjson.Result, prefix string, optional bool) {
	const deepest, most = 3, 200 // a schema may refer to itself
	required := schema.Get("required").Array()
	seen := map[string]bool{}
	for key, property := range schema.Get("properties").ForEach {
		if d.count++; d.count > most || key.Str == "" || seen[key.Str] || len(prefix+key.Str) > maxName || strings.ContainsAny(key.Str, ".[]") {
			continue
		}
		seen[key.Str] = true
		inner, nullable := d.resolve(property)
		absent := optional || nullable || !slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == key.Str })
		if inner.Get("properties").IsObject() && strings.Count(prefix, ".") < deepest {
			d.properties(inner, prefix+key.Str+".", absent)
		} else {
			d.argument(prefix+key.Str, inner, absent)
		}
	}
}

// resolve follows references, unions and lists to the schema of one value.
func (d *draft) resolve(schema gjson.Result) (_ gjson.Result, nullable bool) {
	for range 8 {
		next := schema.Get("items")
		if ref, ok := strings.CutPrefix(schema.Get(`\$ref`).Str, "#/"); ok {
			next = d.root
			for step := range strings.SplitSeq(ref, "/") {
				next = next.Get(gjson.Escape(step))
			}
		}
		for _, choice := range first(schema, "anyOf", "oneOf", "allOf").Array() {
			if choice.Get("type").Str == "null" {
				nullable = true
			} else if !next.Exists() {
				next = choice
			}
		}
		if nullable = nullable || hasType(schema, "null"); !next.IsObject() {
			break
		}
		schema = next
	}
	return schema, nullable
}

func hasType(schema gjson.Result, names ...string) bool {
	return slices.ContainsFunc(schema.Get("type").Array(), func(t gjson.Result) bool { return slices.Contains(names, t.Str) })
}

func (d *draft) argument(path string, schema gjson.Result, optional bool) {
	words := text.NameWords(path[strings.LastIndexByte(path, '.')+1:])
	named := func(among []string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(among, w) })
	}
	var rule, remark string
	switch format := schema.Get("format").Str; {
	case hasType(schema, "boolean", "object"), schema.Get("enum").Exists():
	case hasType(schema, "number", "integer") && named(amountWords):
		rule, remark = "min: 0", " # add a max and a total"
		if limit := schema.Get("maximum"); limit.Type == gjson.Number && limit.Num >= 0 && limit.Num < 1<<53 {
			rule, remark = "min: 0, max: "+limit.Raw, ""
		}
	case hasType(schema, "string") && named(proseWords) && !named([]string{"id", "ids"}):
		rule = "links: trusted"
	case named(targetWords), format == "email", format == "uri":
		rule, d.targeted = "trusted: true", d.targeted || !optional
		if d.effect == "pays" && !optional && named(deedWords) && named([]string{"id"}) {
			d.ids = append(d.ids, yamlKey(path))
		}
	}
	if rule == "" {
		rule, remark = "optional: true", " # any value"
	} else if optional {
		rule += ", optional: true"
	}
	fmt.Fprintf(&d.args, "      %s: {%s}%s\n", yamlKey(path), rule, remark)
}
