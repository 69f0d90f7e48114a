package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type sample struct {
	Text  string            `yaml:"text"`
	On    bool              `yaml:"on"`
	Count int               `yaml:"count"`
	List  []string          `yaml:"list"`
	Map   map[string]string `yaml:"map"`
	Rules map[string]rule   `yaml:"rules,strict"`
}

type rule struct {
	Max *float64 `yaml:"max"`
}

// The expected values are PyYAML's.
func TestRead(t *testing.T) {
	for src, want := range map[string]sample{
		"map: {a: b\n    c}\n":                                {Map: map[string]string{"a": "b c"}},
		"text: |2+\n\nlist: [a]":                              {Text: "\n", List: []string{"a"}},
		"on: Yes\ncount: 0x10":                                {On: true, Count: 16},
		"text: a\ntext: b":                                    {Text: "b"},
		"text: 'null'\nlist: Null":                            {Text: "null"},
		"text: !!str 5":                                       {Text: "5"},
		"text: >-\n  a\n  b\n\n  c\n":                         {Text: "a b\nc"},
		"text: a\n  b\n":                                      {Text: "a b"},
		"text: \"a\\\n  \\ b\"\n":                             {Text: "a b"},
		"text: 'a\n\n  '\n":                                   {Text: "a\n"},
		"text: \"a\nb\"\n":                                    {Text: "a b"},
		"list: [\n  a,\n  b,\n]\n":                            {List: []string{"a", "b"}},
		"list: [\na,\nb\n]\n":                                 {List: []string{"a", "b"}},
		"list:\n-\n- a\ntext: b":                              {List: []string{"", "a"}, Text: "b"},
		"list:\n- a\n-\ntext: b":                              {List: []string{"a", ""}, Text: "b"},
		"text: &t a\nlist: [*t, *t]":                          {Text: "a", List: []string{"a", "a"}},
		"text: &t\ncount: 1":                                  {Count: 1},
		"# c\n---\n# d\ntext: a":                              {Text: "a"},
		"rules: {a.b: {max: 0}}":                              {Rules: map[string]rule{"a.b": {new(0.0)}}},
		"map: {a: own, <<: [{a: x, b: first}, {b: y, c: z}]}": {Map: map[string]string{"a": "own", "b": "first", "c": "z"}},
	} {
		var got sample
		if _, err := Read("f", src, &got, nil); err != nil {
			t.Errorf("%q: %v", src, err)
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q:\n%s", src, diff)
		}
	}
}

func lines(n int, line func(i int) string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(line(i) + "\n")
	}
	return b.String()
}

func TestRefusals(t *testing.T) {
	laughs := func(seed, form string) string {
		return "a0: &a0 " + seed + "\n" + lines(25, func(i int) string {
			return fmt.Sprintf("a%d: &a%[1]d "+form, i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
		})
	}
	for _, c := range []struct{ src, want string }{
		{"map:\n\ta: b", "indent with spaces"},
		{"on: yes\ntext: \"a", "f:2: not valid YAML"},
		{"list: [a, b", "close the bracket"},
		{"text: a: b", "put quotes around"},
		{"text: a\n---\ntext: b", "f:3: a second document"},
		{"text: !env HOME", `the tag "!env" is not supported`},
		{"list: &a [*a]", "inside its own anchor"},
		{"map: {<<: a}", "<< cannot merge"},
		{"count: 1.5", "write a whole number"},
		{"on: maybe", "write true or false"},
		{"text: [a]", "write one value"},
		{"rules:\n  a:\n    mx: 1", `f:3: unknown key rules.a.mx: did you mean "max"?`},
		{"rules: {a: {\"\\e[2J\": 1}}", `unknown key rules.a."\x1b[2J"`},
		{laughs("x", "[%s]"), "aliases are expanded"},
		{laughs("{k: v}", "{<<: [%s]}"), "aliases are expanded"},
		{laughs(strings.Repeat("x", 100_000), "[%s]"), "f:3: the file holds more than"},
		{strings.Repeat("[", 100_000), "nested more than"},
		{strings.Repeat("- ", 1000) + "a", "nested more than"},
		{lines(100, func(i int) string { return strings.Repeat(" ", i) + "a:" }), "nested more than"},
		{"on: yes\nmap:\n    a: b\n    c: d\n  e: f\ntext: a\n", "f:5: not valid YAML"},
		{"on: yes\ntext: *a\nlist: []", "f:2: not valid YAML (unknown anchor"},
		{"on: yes\ntext: \x01\nlist: []", "f:2: not valid YAML (control characters"},
	} {
		if _, err := Read("f", c.src, new(sample), nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.50q: got %v, want %s", c.src, err, c.want)
		}
	}
}

func TestWarningsAreBounded(t *testing.T) {
	f, err := Read("f", "text: a\ntext: b\n"+lines(60, func(i int) string { return fmt.Sprintf("k%d: v", i) }), new(sample), nil)
	if err != nil {
		t.Fatal(err)
	}
	got := f.Warnings()
	if len(got) != maxWarnings+1 || !strings.HasPrefix(got[0], `f:2: "text" is also set on line 1`) || got[maxWarnings] != "f: and 11 more warnings" {
		t.Errorf("warnings: %q", got)
	}
}

func TestPastedTextNamesItsCause(t *testing.T) {
	for src, want := range map[string]string{
		"My policy\n\nname: a\n":         "f:1: not valid YAML",
		"name:\u00a0a\nversion: 1\n":     "no-break space",
		"```yaml\nname: a\n```\n":        "lines of backquotes",
		"name: a\n\u00a0\u00a0mode: b\n": "no-break space",
	} {
		var v struct {
			Name string `yaml:"name"`
		}
		f, err := Read("f", src, &v, nil)
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = strings.Join(f.Warnings(), "\n")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: %s, want %q", src, got, want)
		}
	}
}
