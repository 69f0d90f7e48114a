package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Visible returns the payload without zero-width characters, direction controls,
// Unicode line separators and terminal colours. Emoji keep their selectors and
// flags their tags.
func Visible(payload string) string {
	w := rewriter{from: View{Text: payload}}
	for i := seek(payload, 0, compatible); i < len(payload); {
		r, n, k := at(payload, i)
		if colour := terminalSequence(payload[i:]); colour > 0 || k == zeroWidth || k == bidi || r == 0x2028 || r == 0x2029 {
			n = max(n, colour)
			w.replace(i, i+n, "")
		}
		i = seek(payload, i+n, compatible)
	}
	return w.view().Text
}

// Printable escapes control characters (line ends and tabs too), direction
// controls, invisible characters and invalid bytes, so that s is safe to print
// on one line of a terminal.
func Printable(s string) string {
	var out strings.Builder
	var prev rune
	for i := 0; i < len(s); {
		r, n, k := at(s, i)
		switch {
		case k == invalid:
			fmt.Fprintf(&out, `\x%02x`, s[i])
		case r == 0xfe0f && unicode.IsSymbol(prev): // an emoji's own selector
			out.WriteRune(r)
		case k >= zeroWidth, unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
		prev = r
		i += n
	}
	return out.String()
}
