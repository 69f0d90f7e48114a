package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

const (
	descriptionNotice = `"[Tollhouse withheld this tool's description.]"`
	additionNotice    = "[Tollhouse withheld a tool's definition.]"
	maxSchemaDepth    = 32
)

// A definition is a tool as the model reads it, before it calls anything.
type definition struct {
	raw, name, text string
}

func readDefinition(doc *document, v gjson.Result) *definition {
	d := &definition{raw: v.Raw}
	var words []string
	var read func(o object, outer bool)
	read = func(o object, outer bool) {
		d.name = cmp.Or(d.name, o.str("name"))
		for _, m := range o.members {
			switch m.key {
			case "type", "strict", "cache_control", "defer_loading":
			case "authorization", "headers", "server_url", "container": // may hold secrets
			case "environment": // may too, but the model reads of its skills
				for _, skill := range m.value.Get("skills").Array() {
					words = append(words, textOf(skill.Get("name")), textOf(skill.Get("description")))
				}
			default:
				if outer && (m.key == "function" || m.key == "custom") && m.value.IsObject() {
					read(doc.object(m.value), false)
				} else {
					words = append(words, textOf(m.value))
				}
			}
		}
	}
	read(doc.object(v), true)
	d.text = strings.Join(words, "\n")
	return d
}

// screenTools leaves each of a request's tools as it is, without its prose, or out.
func (c *conversation) screenTools(r *request) error {
	if mode := c.fw.ModeFor(tollhouse.Ingest); mode != tollhouse.ModeBlock && mode != tollhouse.ModeLog {
		return nil
	}
	for _, list := range r.tools {
		kept, changed, err := c.vet(r.doc, r.doc.list(list))
		if err != nil {
			return err
		} else if changed {
			r.doc.replace(list, array(kept))
		}
	}
	for _, block := range r.additions {
		v := block.child("tool").get("definition")
		switch kept, changed, err := c.vet(r.doc, []gjson.Result{v}); {
		case err != nil:
			return err
		case len(kept) == 0:
			r.doc.replace(block.Result, textBlock(additionNotice))
		case changed:
			r.doc.replace(v, kept[0])
		}
	}
	return nil
}

// vet returns the definitions that the model may read, as it may read them.
func (c *conversation) vet(doc *document, values []gjson.Result) (kept []string, changed bool, err error) {
	tools := make([]*definition, len(values))
	for i, v := range values {
		tools[i] = readDefinition(doc, v)
	}
	if doc.err != nil {
		return nil, false, doc.err
	}
	err = each(tools, func(d *definition) error {
		blocked, err := c.blocks(d)
		if blocked {
			bare, root := parse(withoutProse(gjson.Parse(d.raw), 0, false))
			*d = *readDefinition(bare, root.Result)
			if blocked, err = c.blocks(d); blocked {
				d.raw = ""
			}
		}
		return err
	})
	for i, d := range tools {
		if changed = changed || d.raw != values[i].Raw; d.raw != "" {
			kept = append(kept, d.raw)
		}
	}
	return kept, changed, err
}

func (c *conversation) blocks(d *definition) (bool, error) {
	boundary := fmt.Sprintf("definition of %.128s", cmp.Or(d.name, "a tool"))
	return c.standing.Blocked(ledger.WithVisit(c.ctx, c.thread, c.visit), c.id, boundary, d.text)
}

// withoutProse returns a definition with no words but its names. The keys of v
// are names, not keywords, if names is set.
func withoutProse(v gjson.Result, depth int, names bool) string {
	if v.Type != gjson.JSON || depth > maxSchemaDepth {
		return v.Raw
	}
	var items []string
	isNamed := v.Get("name").Type == gjson.String // such as a function or a skill, which must have a description
	v.ForEach(func(key, value gjson.Result) bool {
		switch k := key.Str; {
		case v.IsArray():
			items = append(items, withoutProse(value, depth+1, false))
		case !names && k == "description" && (depth == 0 || isNamed):
			items = append(items, key.Raw+":"+descriptionNotice)
		case names || !slices.Contains([]string{"description", "server_description", "title", "examples", "input_examples", "$comment"}, k):
			named := !names && (k == "properties" || k == "$defs" || k == "definitions")
			items = append(items, key.Raw+":"+withoutProse(value, depth+1, named))
		}
		return true
	})
	if v.IsArray() {
		return array(items)
	}
	return "{" + strings.Join(items, ",") + "}"
}

// body returns the request as it goes upstream.
func (r *request) body() string {
	body := r.doc.edited()
	// Providers refuse an empty list of tools, and a choice among none.
	if len(r.doc.edits) > 0 && gjson.Get(body, "tools").Raw == "[]" {
		body = without(body, "tools", "tool_choice", "parallel_tool_calls")
	}
	return body
}
