package action

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	maxDepth = 200
	// maxValues bounds the memory of a tree, which is many times that of its text.
	maxValues = 500_000
)

var errTooMany = errors.New("more than 500,000 values")

type kind uint8

const (
	null kind = iota
	boolean
	number
	str
	list
	object
)

// A value is parsed JSON that keeps repeated keys, which a map would hide.
type value struct {
	kind  kind
	key   string // in its parent object
	text  string // of a scalar
	items []value
}

// parse returns, with errTooMany, the values that came before the limit.
func parse(raw string) (value, error) {
	if !utf8.ValidString(raw) || !json.Valid([]byte(raw)) {
		return value{}, errors.New("not valid JSON")
	}
	return build(gjson.Parse(raw), 0, new(int))
}

func build(r gjson.Result, depth int, count *int) (v value, err error) {
	if *count++; *count > maxValues {
		return v, errTooMany
	}
	switch r.Type {
	case gjson.Null:
	case gjson.True, gjson.False:
		v = value{kind: boolean, text: r.String()}
	case gjson.Number:
		v = value{kind: number, text: plainNumber(r.Raw)}
	case gjson.String:
		v = value{kind: str, text: text.Unquote(r)}
	case gjson.JSON:
		if depth >= maxDepth {
			return v, errors.New("nested more than 200 deep")
		}
		if v.kind = list; r.IsObject() {
			v.kind = object
		}
		r.ForEach(func(key, item gjson.Result) bool {
			var child value
			child, err = build(item, depth+1, count)
			child.key = text.Unquote(key)
			v.items = append(v.items, child)
			return err == nil
		})
	}
	return v, err
}

// plainNumber spells 50, 50.00 and 5e1 alike, and keeps every digit of a long id.
func plainNumber(s string) string {
	if strings.ContainsAny(s, "eE") {
		if x, err := strconv.ParseFloat(s, 64); err == nil && x != 0 {
			return strconv.FormatFloat(x, 'f', -1, 64)
		}
		return s
	}
	if strings.Contains(s, ".") {
		return strings.TrimSuffix(strings.TrimRight(s, "0"), ".")
	}
	return s
}

// scalars calls fn with each string and number at or below v.
func (v *value) scalars(fn func(*value)) {
	if v.kind == str || v.kind == number {
		fn(v)
	}
	for i := range v.items {
		v.items[i].scalars(fn)
	}
}

// canonical appends a spelling of v that ignores spacing and the order of keys.
func (v *value) canonical(b []byte) []byte {
	b = field(field(append(b, byte(v.kind)), v.key), v.text)
	items := v.items
	if v.kind == object {
		items = slices.Clone(items)
		slices.SortStableFunc(items, func(a, b value) int { return strings.Compare(a.key, b.key) })
	}
	for i := range items {
		b = items[i].canonical(b)
	}
	return append(b, 0xff)
}

// A selection is what a path leads to. Lists on the way are entered, so it
// holds no list.
type selection struct {
	// anyCase accepts a key that differs from the path in case alone.
	anyCase bool

	values    []*value
	listed    bool // the path ends at a list
	missing   bool // somewhere, the path ended early or at nothing
	misshapen bool // somewhere, a scalar stood where an object belongs
	ambiguous bool // parsers could disagree about which value is meant
}

// cleanPath accepts items[].sku and items[*].sku for items.sku.
var cleanPath = strings.NewReplacer("[]", "", "[*]", "").Replace

func (s *selection) walk(v *value, path string) {
	switch {
	case v.kind == null, v.kind == list && len(v.items) == 0:
		s.missing = true
	case v.kind == list:
		s.listed = s.listed || path == ""
		for i := range v.items {
			s.walk(&v.items[i], path)
		}
	case path == "":
		s.values = append(s.values, v)
	case v.kind != object:
		s.misshapen = true
	default:
		s.enter(v, path)
	}
}

func (s *selection) enter(v *value, path string) {
	step, rest, _ := strings.Cut(path, ".")
	found := 0
	for i := range v.items {
		item, name, below := &v.items[i], step, rest
		if rest != "" && sameKey(item.key, path) { // a key may itself hold a dot
			name, below = path, ""
		} else if step != "*" && !sameKey(item.key, step) {
			continue
		}
		found++
		s.ambiguous = s.ambiguous || step != "*" && (found > 1 || item.key != name && !s.anyCase)
		s.walk(item, below)
	}
	s.missing = s.missing || found == 0
}

// sameKey reports whether a lenient JSON decoder could take one key for the other.
func sameKey(a, b string) bool {
	for {
		a, b = strings.TrimLeft(a, "_-"), strings.TrimLeft(b, "_-")
		if a == "" || b == "" {
			return a == b
		}
		_, n := utf8.DecodeRuneInString(a)
		_, m := utf8.DecodeRuneInString(b)
		if !strings.EqualFold(a[:n], b[:m]) {
			return false
		}
		a, b = a[n:], b[m:]
	}
}
