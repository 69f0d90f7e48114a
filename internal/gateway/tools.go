package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// screenTools leaves each of a request's tools as it is, without its prose, or
// out. It reports whether all have their verdict.
func (c *conversation) screenTools(r *request) (settled bool, err error) {
	var tools []turn.Definition
	lists := make([][]gjson.Result, len(r.tools))
	for i, list := range r.tools {
		lists[i] = r.doc.list(list.Result)
		for _, item := range lists[i] {
			tools = append(tools, turn.Definition{JSON: r.doc.object(list.definition(r.doc, item)).Raw})
		}
	}
	for _, block := range r.additions {
		tools = append(tools, turn.Definition{JSON: block.child("tool").child("definition").Raw})
	}
	if c.noteOffer(r, tools); len(tools) == 0 || r.doc.err != nil {
		return true, r.doc.err
	}
	defined, err := c.turn.Definitions(c.ctx, tools)
	changed := map[int]string{}
	for _, change := range defined.Changes {
		changed[change.Index] = change.JSON
	}
	n := 0
	for i, list := range r.tools {
		var kept []string
		edited := false
		for _, item := range lists[i] {
			bare, ok := changed[n]
			switch n, edited = n+1, edited || ok; {
			case !ok:
				kept = append(kept, item.Raw)
			case bare != "" && list.changes:
				kept = append(kept, with(item.Raw, "tool.definition", bare))
			case bare != "":
				kept = append(kept, bare)
			}
		}
		if edited {
			r.doc.replace(list.Result, array(kept))
		}
	}
	for i, block := range r.additions {
		if bare, ok := changed[n+i]; ok && bare == "" {
			r.doc.replace(block.Result, textBlock(notice.Definition))
		} else if ok {
			r.doc.replace(block.child("tool").get("definition"), bare)
		}
	}
	return defined.Seen != "", err
}

// A toolList holds definitions or, if changes is set, blocks that may each bring one in.
type toolList struct {
	gjson.Result
	changes bool
}

func (l toolList) definition(doc *document, item gjson.Result) gjson.Result {
	if l.changes {
		return doc.object(item).child("tool").get("definition")
	}
	return item
}

func (r *request) addTools(lists ...gjson.Result) {
	for _, list := range lists {
		r.tools = append(r.tools, toolList{Result: list})
	}
}

// An offer is what a request's tools say about calls that hide inside a free-form one.
type offer struct {
	names map[string]bool
	// within gives a ruled name that a free-form tool's definition shows as code, by that tool's name.
	within map[string][]string
}

var (
	codeName   = regexp.MustCompile("`([\\w-]+)`|\\btools\\.(\\w+)|\\b(\\w+)\\(")
	nestedCall = regexp.MustCompile(`\btools\s*(?:\.|\[\s*["'])\s*(\w+)`)
)

func (c *conversation) ruledIn(pattern *regexp.Regexp, text string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if name := strings.Join(match[1:], ""); c.fw.Policy().HasRules(name) && !slices.Contains(names, name) {
			names = append(names, strings.Clone(name))
		}
	}
	return names
}

func (c *conversation) noteOffer(r *request, tools []turn.Definition) {
	var before offer // Messages that were skipped may have offered tools too.
	if r.skipped != nil {
		before = r.skipped.offered
	}
	freeForm := func(t turn.Definition) bool { return strings.Contains(t.JSON, `"custom"`) }
	if len(c.fw.Policy().Actions) == 0 || before.within == nil && !slices.ContainsFunc(tools, freeForm) {
		return
	}
	c.offered = offer{map[string]bool{}, map[string][]string{}}
	maps.Copy(c.offered.names, before.names)
	maps.Copy(c.offered.within, before.within)
	for _, t := range tools {
		v := gjson.Parse(t.JSON)
		for _, tool := range append(v.Get("tools").Array(), v) { // A namespace holds others.
			kind := tool.Get("type").Str
			if inner := tool.Get(gjson.Escape(kind)); inner.IsObject() {
				tool = inner
			}
			name := strings.Clone(tool.Get("name").Str)
			if kind != "namespace" && v.Get("type").Str == "namespace" {
				name = toolName(v.Get("name").Str, name)
			}
			if c.offered.names[name] = true; kind == "custom" {
				c.offered.within[name] = c.ruledIn(codeName, tool.Get("description").Str)
			}
		}
	}
}

// hiddenBy says why a free-form call would dodge the rules, if it would: it can
// run a ruled tool, and no rule can see what its code will do.
func (c *conversation) hiddenBy(k call) string {
	if !k.freeForm || len(c.fw.Policy().Actions) == 0 {
		return ""
	}
	hidden := slices.DeleteFunc(slices.Clone(c.offered.within[k.tool]), func(name string) bool { return c.offered.names[name] })
	hidden = slices.DeleteFunc(append(hidden, c.ruledIn(nestedCall, k.args)...), func(name string) bool { return !c.fw.Policy().Enforces(name) })
	if len(hidden) == 0 {
		return ""
	}
	_, ruled := c.fw.Policy().RuleFor(k.tool)
	if _, said := c.warned.LoadOrStore(ruled, true); !said {
		c.log.Warn("a tool with action rules is run from inside a free-form tool, where they cannot hold it. "+
			"That tool is denied until it has an entry of its own under actions", "tool", fmt.Sprintf("%.128s", hidden[0]),
			"inside", fmt.Sprintf("%.128s", k.tool), "has_entry", ruled)
	}
	if ruled {
		return ""
	}
	return fmt.Sprintf("The rules for %.128s cannot be checked inside %.128s, which has no entry of its own in the policy's actions.", hidden[0], cmp.Or(k.tool, "a tool"))
}
