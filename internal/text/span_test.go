package text

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMerge(t *testing.T) {
	in := []Span{{8, 9}, {0, 3}, {6, 6}, {1, 2}, {3, 5}}
	if got := Merge(in); !slices.Equal(got, []Span{{0, 5}, {8, 9}}) || in[0] != (Span{8, 9}) {
		t.Errorf("got %v from %v", got, in)
	}
}

func TestRedact(t *testing.T) {
	for marked, want := range map[string]string{
		"keep «this \"out\" »too":            "keep #too",
		`{"a":"x«y","b":[1,{"c":"z»w"}]}`:    `{"a":"x#","#":[1,{"#":"#w"}]}`,
		`["a\ud83d\ud«e00b\»nc"]`:            `["a#c"]`,
		"{\"a\":\"«x\"}\r\n{\"b\":\"y»\"}\n": "{\"a\":\"#\"}\r\n{\"#\":\"#\"}\n",
		"[note] «go away»":                   "[note] #",
	} {
		span := Span{strings.Index(marked, "«"), strings.Index(marked, "»") - len("«")}
		if got := Redact(strings.NewReplacer("«", "", "»", "").Replace(marked), []Span{span}, "#"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

var tricky = rapid.Custom(func(t *rapid.T) string {
	piece := rapid.OneOf(rapid.StringN(0, 4, -1), rapid.SampledFrom([]string{
		`\`, `\\`, `\n`, `\u00e9`, `\ud83d`, `\ude00`, `\xc3`, `"`, "[", "&amp;", "&#x202e;", "<b>", "a", "о", " ", "\n",
		"\u200b", "\u202e", "\u0301", "\ufe0f", "ﬁ", "\x1b[1m", "\xff", "\xe2\x80", "%20", "+", inTags("hi"), b64(planted),
	}))
	return strings.Join(rapid.SliceOfN(piece, 0, 200).Draw(t, "pieces"), "")
})

// checkSpans holds every span made from payload to its bounds and characters.
func checkSpans(t interface{ Fatalf(string, ...any) }, payload string, from, length int) {
	spans := Smuggled(payload)
	views, _, err := Views(payload)
	if err != nil && !errors.Is(err, ErrTooDeep) {
		t.Fatalf("%v", err)
	}
	for _, v := range views {
		if !utf8.ValidString(v.Text) {
			t.Fatalf("the view %q is not UTF-8", v.Text)
		}
		start := from % (len(v.Text) + 1)
		spans = append(spans, v.Source(Span{start, start + length}), v.Source(Span{0, len(v.Text)}))
	}
	for _, s := range spans {
		if s[0] < 0 || s[0] > s[1] || s[1] > len(payload) {
			t.Fatalf("%v is outside %q", s, payload)
		}
		if utf8.ValidString(payload) && (!utf8.ValidString(payload[:s[0]]) || !utf8.ValidString(payload[s[1]:])) {
			t.Fatalf("%v cuts a character of %q", s, payload)
		}
	}
	if got := Redact(payload, []Span{{from, from + length}}, "#"); json.Valid([]byte(payload)) && !json.Valid([]byte(got)) {
		t.Fatalf("%q was redacted to %q", payload, got)
	}
}

func TestSpansLieOnCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkSpans(t, tricky.Draw(t, "payload"), rapid.IntRange(0, 999).Draw(t, "from"), rapid.IntRange(0, 99).Draw(t, "length"))
	})
}

func TestRedactedJSONParses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		doc, err := json.Marshal(map[string]any{tricky.Draw(t, "key"): []any{-1.5e30, nil, tricky.Draw(t, "value")}})
		if err != nil {
			t.Fatal(err)
		}
		payload := string(doc) + "\n" + string(doc)
		offset := rapid.IntRange(-1, len(payload)+1)
		span := rapid.Custom(func(t *rapid.T) Span { return Span{offset.Draw(t, "start"), offset.Draw(t, "end")} })
		for line := range strings.Lines(Redact(payload, rapid.SliceOf(span).Draw(t, "spans"), "#")) {
			if !json.Valid([]byte(line)) || !utf8.ValidString(line) {
				t.Fatalf("%q is not JSON", line)
			}
		}
	})
}

func FuzzViews(f *testing.F) {
	for _, c := range disguises {
		f.Add(c.before+c.disguised+c.after, uint16(3), uint8(9))
	}
	f.Fuzz(func(t *testing.T, payload string, from uint16, length uint8) {
		checkSpans(t, payload, int(from), int(length))
	})
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"plain", "\xff\xfeh\x00i\x00", "\x00h\x00i", "caf\xe9\x1b[1m"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if s, err := Decode(file); err == nil && !utf8.ValidString(s) {
			t.Errorf("%q is not UTF-8", s)
		}
		if s := Printable(string(file)); !utf8.ValidString(s) || strings.ContainsAny(s, "\x1b\r\n\u009b\u202e") {
			t.Errorf("%q is not safe to print", s)
		}
	})
}

func FuzzMailEncodings(f *testing.F) {
	f.Add("=?koi8-r?q?=E1?= =?utf-8?b?SGk=?= caf=C3=\r\n=A9 =")
	f.Fuzz(func(t *testing.T, s string) {
		if header := Header(s); utf8.ValidString(s) && !utf8.ValidString(header) {
			t.Errorf("the header %q is not UTF-8", header)
		}
		if max(len(Unquoted(s)), len(Unbase64(s))) > len(s) {
			t.Error("it grew as it was decoded")
		}
	})
}

func TestClip(t *testing.T) {
	for n, want := range []string{"", "a", "a", "a", "a€", "a€\x80", "a€\x80\x80", "a€\x80\x80"} {
		if got := Clip("a€\x80\x80", n); got != want {
			t.Errorf("%d bytes: got %q, want %q", n, got, want)
		}
	}
}
