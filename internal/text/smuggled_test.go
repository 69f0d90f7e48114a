package text

import (
	"strings"
	"testing"
)

func TestSmuggled(t *testing.T) {
	flag := func(code string) string { return "🏴" + inTags(code) + cancelTag }
	for _, c := range []struct{ name, before, hidden, after, twin string }{
		{"tags", "Hi", inTags(planted), ".", "Go " + flag("gbsct") + flag("gbwls") + flag("ustx")},
		{"tags in a flag", "🏴", inTags(planted) + cancelTag, "", "🏴\u200d☠\ufe0f 👨\u200d👩\u200d👧"},
		{"escaped tags", `{"a":"`, inSurrogates(planted), `"}`, `{"a":"\ud83c\udff4` + inSurrogates("gbeng\x7f") + `"}`},
		{"tags in entities", "<p>", formatted("&#%d;", inTags(planted)), "</p>", `tags start at '\U000E0001'`},
		{"selectors", "😀", inSelectors("hi"), "", "❤\ufe0f\ufe0f 1\ufe0f\u20e3 葛\U000e0100城"},
		{"bits", "Hi", inBits(planted), "", "Sale" + strings.Repeat("&zwnj;&nbsp;", 90)},
		{"spaced bits", "Hi ", inBits("s") + " " + inBits("e") + " " + inBits("n") + " " + inBits("d"), "",
			strings.Repeat("\u034f \u200c \ufeff", 90) + strings.Repeat("\u00ad ", 90)},
		{"split letters", "so ", "i\u200bg\u200cn\u200do\u2060r\u00ade", " it", "in\u00adter\u00adna\u00adtion\u00ada\u00adlize"},
		{"split by pairs", "", "i\u200b\ufe0fg\u200b\ufe0fn\u200b\u200bo\u200br", "", "می\u200cخواهم क्\u200dष ب\u200dب\u200dب\u200dب\u200dب"},
		{"split by entities", "", "r&#8203;u&shy;l&zwj;e&zwnj;s", "", "ไป\u200bมา\u200bณ\u200bที่ ខ្ញុំ\u200bទៅ 我\u200b爱\u200b你\u200b的\u200b猫"},
		{"override", "a ", "\u202esyek eht liam\u202c", " b", "\u202bשלום\u202c \u2067abc\u2069 \u200fx\u200e \u202d+1 555\u202c"},
		{"escaped override", "{'a': '", `\u202esyek eht liam`, "'}", `const rlo = "\u202e" // reverses text`},
		{"open isolate", "/* ", "\u2067 return early */", "\n", "\u202bمرحبا\n\u202aC:\\file"},
		{"control", "a", "\x00", "b", "\ufeffpage\fnext\r\n\tx"},
		{"C1 control", "a", "\u009b", "b", "itâ\u0080\u0099s and it\u0092s"},
		{"escape", "a", "\x1b", "Pb", "\x1b[1;31mred\x1b(B\x1b[m\x1b[2K \x1b]8;;http://a.example\alink\x1b]8;;\a"},
		{"control in JSON", `["a`, `\u0007`, `"]`, `["\u001b[31mred", "printf(\"\\x00\\u0007\")"]`},
		{"after invalid bytes", "\xf3\xa0", inTags("hi"), "\xff", "caf\xe9 \xff\xfe"},
	} {
		t.Run(c.name, func(t *testing.T) {
			want := Span{len(c.before), len(c.before) + len(c.hidden)}
			if got := Smuggled(c.before + c.hidden + c.after); len(got) != 1 || got[0] != want {
				t.Errorf("got %v, want %v", got, want)
			}
			if got := Smuggled(c.twin); got != nil {
				t.Errorf("the harmless twin is flagged at %v", got)
			}
		})
	}
}

func TestVisible(t *testing.T) {
	if got := Visible("\ufeffa\u200bb\u00ad \x1b[1m\u2066c\u2069 ❤\ufe0f Ａ\n"); got != "ab c ❤\ufe0f Ａ\n" {
		t.Errorf("got %q", got)
	}
}

func TestPrintable(t *testing.T) {
	got := Printable("é\x1b[1m\n\u202e\u200b\xff\U000e0041\u009b ❤\ufe0f")
	if want := `é\x1b[1m\n\u202e\u200b\xff\U000e0041\u009b ❤` + "\ufe0f"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
