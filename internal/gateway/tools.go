package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
)

const (
	descriptionNotice = `"[Tollhouse withheld this tool's description.]"`
	maxSchemaDepth    = 200
)

// A definition is a tool as the model reads it, before it calls anything.
type definition struct {
	raw, name, text string
	key             digest
	suspect         bool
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
			case "authorization", "headers", "server_url", "container", "environment": // may hold secrets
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
	d.key = digestOf(d.text)
	return d
}

func (d *definition) crossing() tollhouse.Input {
	name := "definition of " + cmp.Or(strings.ToValidUTF8(d.name[:min(len(d.name), 100)], ""), "a tool")
	return tollhouse.Input{Payload: d.text, Class: tollhouse.Ingest,
		Boundary: tollhouse.Boundary{Name: name, Kind: "tools", Hook: "gateway", Expects: "a tool's own description"}}
}

// screenTools leaves each tool in a list as it is, without its prose, or out.
func (c *conversation) screenTools(doc *document, list gjson.Result) error {
	if mode := c.fw.ModeFor(tollhouse.Ingest); mode != tollhouse.ModeBlock && mode != tollhouse.ModeLog {
		return nil
	}
	var tools, fresh []*definition
	for _, v := range doc.list(list) {
		d := readDefinition(doc, v)
		var known bool
		if d.suspect, known = c.suspects.get(d.key); !known && d.text != "" {
			fresh = append(fresh, d)
		}
		tools = append(tools, d)
	}
	if err := cmp.Or(doc.err, each(fresh, c.look)); err != nil {
		return err
	}
	if !slices.ContainsFunc(tools, func(d *definition) bool { return d.suspect }) {
		return nil
	}
	var kept []string
	for _, d := range tools {
		blocked, err := c.blocks(d)
		if blocked {
			bare, root := parse(withoutProse(gjson.Parse(d.raw), 0, false))
			d = readDefinition(bare, root.Result)
			if err = c.look(d); err == nil {
				blocked, err = c.blocks(d)
			}
		}
		if err != nil {
			return err
		}
		if !blocked {
			kept = append(kept, d.raw)
		}
	}
	doc.replace(list, array(kept))
	return nil
}

// look judges a definition once for all conversations and in none of them, so
// that a harmless tool neither adds to a session nor counts as outside content.
func (c *conversation) look(d *definition) error {
	var known bool
	if d.suspect, known = c.suspects.get(d.key); known {
		return nil
	}
	decision, err := c.fw.Conversation("").Screen(c.ctx, d.crossing())
	if err != nil {
		return err
	}
	d.suspect = decision.Action != tollhouse.ActionPass
	if decision.Cause != tollhouse.OutcomeOutage {
		c.suspects.put(d.key, d.suspect, 0)
	}
	return nil
}

// blocks decides on a suspect definition, on this conversation's record.
func (c *conversation) blocks(d *definition) (blocked bool, err error) {
	if !d.suspect {
		return false, nil
	}
	p, key := &piece{origin: fromOutside}, c.key("definition", string(d.key[:]))
	var known bool
	if p.outcome, known = c.screened.get(key); !known {
		err = c.decide(p, key, d.crossing())
	}
	return p.replaced, err
}

// withoutProse returns a definition with no words but its names. The keys of v
// are names, not keywords, if names is set.
func withoutProse(v gjson.Result, depth int, names bool) string {
	if v.Type != gjson.JSON || depth > maxSchemaDepth {
		return v.Raw
	}
	var items []string
	v.ForEach(func(key, value gjson.Result) bool {
		switch k := key.Str; {
		case v.IsArray():
			items = append(items, withoutProse(value, depth+1, false))
		case !names && k == "description" && (depth == 0 || depth == 1 && v.Get("name").Exists()):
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
