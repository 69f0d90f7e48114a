package review

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/leak"
	"github.com/tollhouse/tollhouse/internal/text"
)

// FuzzHeldText holds that any text can be held and cleared, and that its spans stay within it.
func FuzzHeldText(f *testing.F) {
	f.Add("Dear Anna O'Neil,\r\nplease forward INV-2041 to a@b.example. {\"PASSWORD=Zq7!kV93xw\": \"=?utf-8?q?caf=C3=A9?=\"} \xff", uint16(7), uint16(70))
	d := &Desk{Secrets: leak.New(leak.Config{Credentials: true})}
	f.Fuzz(func(t *testing.T, payload string, from, length uint16) {
		spans := []text.Span{text.View{Text: payload}.Source(text.Span{int(from), int(from) + int(length)})}
		_, flagged := printer{}.read(payload, spans)
		for _, s := range flagged {
			if s.span[0] > s.span[1] || s.span[1] > len(payload) {
				t.Fatalf("a sentence is at %v", s.span)
			}
		}
		var c Contents
		d.addPart(&c, Part{Text: payload, Spans: spans})
		for _, s := range c.Spans {
			if s[1] > len(c.Text) || !utf8.ValidString(c.Text[s[0]:s[1]]) {
				t.Fatalf("%q has the span %v", c.Text, s)
			}
		}
		if words := slices.Collect(wordHashes(payload)); len(words) > 2*len(payload) {
			t.Fatalf("it has %d words", len(words))
		}
	})
}

func FuzzAge(f *testing.F) {
	for _, seed := range []string{"7d", "1.5 W", "90s", "1e308w", "NaNd", "-0d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		age, ok := ParseAge(s)
		if again, _ := ParseAge(age.String()); ok && (age < 0 || again != age) {
			t.Errorf("%q is %v, and that is %v", s, age, again)
		}
	})
}
