package action

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/action/shell"
)

// decoded returns v as encoding/json would, where the last of a repeated key wins.
func (v *value) decoded() any {
	switch v.kind {
	case boolean:
		return v.text == "true"
	case number:
		x, _ := strconv.ParseFloat(v.text, 64)
		return x
	case str:
		return v.text
	case list:
		items := []any{}
		for i := range v.items {
			items = append(items, v.items[i].decoded())
		}
		return items
	case object:
		fields := map[string]any{}
		for i := range v.items {
			fields[v.items[i].key] = v.items[i].decoded()
		}
		return fields
	}
	return nil
}

// FuzzArgs holds that the rules see what a tool that uses encoding/json will,
// and that no call which they pass gives such a tool too large an amount.
func FuzzArgs(f *testing.F) {
	for _, seed := range []string{
		`{"amount": 200}`, `{"amount": 1, "Amount": 900}`, `{"amount": 2.00e2, "x": [null, true, {"\ud83d\u0041": "\ud83d\ude00"}]}`, ` [-0.0, 1E-400] `,
	} {
		f.Add(seed)
	}
	g := New(map[string]*Rule{"pay": {Args: []Arg{{Path: "amount", Min: new(1.0), Max: new(200.0)}}, Otherwise: Deny}}, NewMemory(1))
	f.Fuzz(func(t *testing.T, raw string) {
		var want any
		if v, err := parse(raw); err == nil && json.Unmarshal([]byte(raw), &want) == nil && !reflect.DeepEqual(v.decoded(), want) {
			t.Fatalf("read as %#v, and by encoding/json as %#v", v.decoded(), want)
		}
		var call struct{ Amount float64 }
		passed := g.Authorize(t.Context(), Call{Conversation: "c", Tool: "pay", Args: raw}).Outcome == Pass
		if passed && json.Unmarshal([]byte(raw), &call) == nil && (call.Amount < 1 || call.Amount > 200) {
			t.Fatalf("an amount of %v passed", call.Amount)
		}
	})
}

// FuzzPattern holds that a pattern admits its own text, and that a * adds no
// recipient and no step to a path.
func FuzzPattern(f *testing.F) {
	f.Add("*@shop.example", "Dana@Shop.example")
	f.Add("*://Shop.example", "https://shop.example")
	f.Add("https://*.shop.example/docs/*", "https://a.shop.example/docs/b")
	f.Add("/srv/*", "/srv/..")
	f.Fuzz(func(t *testing.T, entry, v string) {
		if len(entry) > MaxPattern || strings.Contains(entry, "**") {
			return
		}
		p := compilePattern(entry)
		if !p.wild && utf8.ValidString(entry) && !p.matches(entry) {
			t.Fatalf("%q does not match itself", entry)
		}
		for _, separator := range []string{"@", "/", `\`, ",", ";", " ", "\n"} {
			if p.matches(v) && strings.Count(v, separator) != strings.Count(entry, separator) {
				t.Fatalf("%q matches %q", entry, v)
			}
		}
	})
}

// FuzzLinks holds that no text around a stranger's link gets it past the rule,
// and that a link which passes leads to the allowed host.
func FuzzLinks(f *testing.F) {
	f.Add("See", "https://shop.example/a")
	f.Add(`<a href="`, "https://shop.example@evil.net")
	f.Add("", "https://shop.example&sol;@3221225985")
	f.Add("![x](", "HTTP://SHOP.example?x")
	passes := told("", Arg{Links: true, Allow: []string{"shop.example"}})
	f.Fuzz(func(t *testing.T, before, after string) {
		if body := before + " https://evil.net/x " + after; passes(body) {
			t.Fatalf("%q passed", body)
		}
		u, err := url.Parse(after)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsFunc(after, endsURL) || trimEnd(after) != after {
			return // In prose, it would not be one whole link.
		}
		if !strings.Contains(after, "](") && passes(after) && !strings.EqualFold(u.Host, "shop.example") {
			t.Fatalf("%q passed, and leads to %q", after, u.Host)
		}
	})
}

// FuzzWords holds that a text is cut into words in order, and confers no trust
// on an address that it does not hold.
func FuzzWords(f *testing.F) {
	f.Add("Pay $1,200.50 to _jim@example.com_ (see x.com/a_(b)), 请发给li@example.cn谢谢")
	f.Add(`{"to": ["eve@evil.ne", "t"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for w := range words(text) {
			if w.start < end || w.end <= w.start || w.end > len(text) {
				t.Fatalf("the word %v follows one that ends at %d", w, end)
			}
			end = w.end
		}
		const stranger = "eve@evil.net"
		if !strings.Contains(lower(text), stranger) && !strings.Contains(text, `\`) && told(text, Arg{Trusted: true})(stranger) {
			t.Fatalf("%s is trusted", stranger)
		}
	})
}

// FuzzShell holds that nothing put before or after a command that is not allowed gets it past the rule.
func FuzzShell(f *testing.F) {
	f.Add("ls -l", "ls")
	f.Add("x=$(", ")")
	f.Add("for f in a; do", "done")
	rule := Shell{Allow: []shell.Prefix{{"ls"}}}
	f.Fuzz(func(t *testing.T, before, after string) {
		// Each of these could make text of the line that follows.
		if line := before + "\nrm a\n" + after; rule.check(line) == "" && !strings.ContainsAny(before, "'\"\\<{[(|") {
			t.Fatalf("%q passed", line)
		}
	})
}

// FuzzDenial holds that an entry denies its own text.
func FuzzDenial(f *testing.F) {
	f.Add("**/.env*", "a/../.env.local")
	f.Add("*.evil.example", "see HTTPS://a.evil.example./x%zz")
	f.Fuzz(func(t *testing.T, entry, v string) {
		if len(entry) > MaxPattern {
			return
		}
		denials := []denial{compileDenial(entry)}
		denied(denials, "/project", v)
		plain := utf8.ValidString(entry) && entry == strings.TrimSpace(entry) && !strings.HasPrefix(entry, "~/") && !strings.HasPrefix(entry, "./")
		if plain && !denied(denials, "/project", entry) {
			t.Fatalf("%q does not deny itself", entry)
		}
	})
}

// FuzzRepr holds that a result which is JSON is never read as Python's, and that Python's gives a tree or an error.
func FuzzRepr(f *testing.F) {
	f.Add(`{'to': 'a\x40b.example', 'n': Decimal('1.5'), 'ids': (1,), 'ok': True, 'e': 1e3}`)
	f.Add(`{"a": [1]}`)
	f.Fuzz(func(t *testing.T, s string) {
		got, err := parseResult(s)
		if want, invalid := parse(s); invalid == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("read as %v (%v)", got, err)
		}
	})
}
