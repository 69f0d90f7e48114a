package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tollhouse/tollhouse/internal/text"
)

// maxValues bounds the members and elements that are visited in one document.
const maxValues = 500_000

// A document is JSON that is read in place and changed by splicing, so that
// whatever is not changed keeps its bytes. It keeps its first error.
type document struct {
	source string
	values int
	edits  []edit
	err    error
}

type edit struct {
	from, to int
	text     string
}

// An object is a JSON object whose members are looked up strictly.
type object struct {
	gjson.Result
	doc     *document
	members []member
}

type member struct {
	key   string
	loose string // the key as a lenient parser sees it, if it is not lower-case ASCII
	value gjson.Result
}

func parse(source string) (*document, object) {
	d := &document{source: source}
	// gjson recurses without a limit, so a body that could nest deeply takes the slower check.
	shallow := strings.Count(source, "{")+strings.Count(source, "[") < 10_000
	if shallow && gjson.Valid(source) || !shallow && json.Valid([]byte(source)) {
		if root := gjson.Parse(source); root.IsObject() && utf8.ValidString(source) {
			return d, d.object(root)
		}
	}
	d.fail(errors.New("the body is not a JSON object in UTF-8"))
	return d, object{doc: d}
}

func (d *document) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *document) count() bool {
	if d.values++; d.values == maxValues {
		d.fail(fmt.Errorf("the body holds more than %d values: send less", maxValues))
	}
	return d.values < maxValues
}

// object reads v, which may be null or absent.
func (d *document) object(v gjson.Result) object {
	o := object{Result: v, doc: d}
	if !v.IsObject() {
		if present(v) {
			d.fail(fmt.Errorf("the value at byte %d is not an object", v.Index))
		}
		return o
	}
	o.members = make([]member, 0, 4)
	v.ForEach(func(key, value gjson.Result) bool {
		m := member{key: key.Str, value: value}
		if strings.ContainsFunc(m.key, func(r rune) bool { return r >= utf8.RuneSelf || 'A' <= r && r <= 'Z' }) {
			m.loose = strings.ReplaceAll(m.key, "_", "")
		}
		o.members = append(o.members, m)
		return d.count()
	})
	return o
}

// list reads v, which may be null or absent.
func (d *document) list(v gjson.Result) (items []gjson.Result) {
	if !v.IsArray() {
		if present(v) {
			d.fail(fmt.Errorf("the value at byte %d is not a list", v.Index))
		}
		return nil
	}
	v.ForEach(func(_, item gjson.Result) bool {
		items = append(items, item)
		return d.count()
	})
	return items
}

// get returns a member. Parsers differ over a key that is repeated or in
// another case, so the other side might read what was not screened: that fails.
func (o object) get(key string) (value gjson.Result) {
	for i := range o.members {
		m := &o.members[i]
		if m.key == key && !value.Exists() {
			value = m.value
		} else if m.key == key || m.loose != "" && strings.EqualFold(m.loose, strings.ReplaceAll(key, "_", "")) {
			o.doc.fail(fmt.Errorf("the key %q is repeated or in another letter case: send it once, in lower case", key))
		}
	}
	return value
}

func (o object) str(key string) string          { return textOf(o.get(key)) }
func (o object) child(key string) object        { return o.doc.object(o.get(key)) }
func (o object) list(key string) []gjson.Result { return o.doc.list(o.get(key)) }

func present(v gjson.Result) bool { return v.Type != gjson.Null }

// textOf returns a string's text, and any other value as JSON.
func textOf(v gjson.Result) string {
	switch {
	case !present(v):
		return ""
	case v.Type != gjson.String:
		return v.Raw
	}
	return text.Unquote(v)
}

func (d *document) replace(v gjson.Result, raw string) {
	d.edits = append(d.edits, edit{v.Index, v.Index + len(v.Raw), raw})
}

// set replaces a member, or adds it to an object that has others.
func (o object) set(key, raw string) {
	if v := o.get(key); v.Exists() {
		o.doc.replace(v, raw)
	} else if len(o.members) > 0 {
		last := o.members[len(o.members)-1].value
		end := last.Index + len(last.Raw)
		o.doc.edits = append(o.doc.edits, edit{end, end, "," + quote(key) + ":" + raw})
	}
}

// remove takes an element other than the first out of its list.
func (d *document) remove(v gjson.Result) {
	d.edits = append(d.edits, edit{strings.LastIndexByte(d.source[:v.Index], ','), v.Index + len(v.Raw), ""})
}

func (d *document) edited() string { return splice(d.source, d.edits) }

// splice returns source with its edits. One that lies within another is void.
func splice(source string, edits []edit) string {
	if len(edits) == 0 {
		return source
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	most, at := len(source), 0
	for _, e := range edits {
		most += len(e.text)
	}
	var b strings.Builder
	b.Grow(most)
	for _, e := range edits {
		if e.from >= at {
			b.WriteString(source[at:e.from])
			b.WriteString(e.text)
			at = e.to
		}
	}
	b.WriteString(source[at:])
	return b.String()
}

// retext replaces a string, if text is not what it holds.
func (d *document) retext(v gjson.Result, text string) {
	if v.Exists() && text != textOf(v) {
		d.replace(v, quote(text))
	}
}

func quote(s string) string {
	data, _ := json.Marshal(s) // A string always can be.
	return string(data)
}

func array(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// with and without edit an object. sjson fails only on a bad path, and these are constants.
func with(obj, path, raw string) string {
	obj, _ = sjson.SetRaw(obj, path, raw)
	return obj
}

func without(obj string, paths ...string) string {
	for _, path := range paths {
		obj, _ = sjson.Delete(obj, path)
	}
	return obj
}
