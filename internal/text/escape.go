package text

import (
	"html"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxEscapes is how many layers of escapes and entities are undone.
const maxEscapes = 6

// unescapeAll undoes layer after layer and reports whether it reached the last.
func unescapeAll(v View) (View, bool) {
	for range maxEscapes {
		next := unescape(v, false)
		if next.offsets == v.offsets {
			return v, true
		}
		v = next
	}
	return v, unescape(v, false).offsets == v.offsets
}

// unescape undoes one layer. In JSON every backslash is an escape, and entities
// belong to the layer below. Elsewhere one may be part of a path or of TeX.
func unescape(v View, isJSON bool) View {
	s, w := v.Text, rewriter{from: v}
	slash, amp, pathEnd := find(s, 0, '\\'), len(s), 0
	if !isJSON {
		amp = find(s, 0, '&')
	}
	for i := min(slash, amp); i < len(s); i = min(slash, amp) {
		var with string
		var n int
		if i == amp {
			with, n = entity(s[i:])
		} else {
			if !isJSON && i >= pathEnd && startsPath(s, i) {
				pathEnd = endOfPath(s, i)
			}
			with, n = escape(s[i:], isJSON, i < pathEnd)
		}
		if n > 0 {
			w.replace(i, i+n, with)
		}
		if i += max(n, 1); slash < i {
			slash = find(s, i, '\\')
		}
		if amp < i {
			amp = find(s, i, '&')
		}
	}
	return w.view()
}

// escape reads the backslash escape that starts s. Its length is 0 if it is none.
func escape(s string, isJSON, inPath bool) (string, int) {
	if len(s) < 2 {
		return "", 0
	}
	switch c := s[1]; c {
	case '\\':
		// A run that escapes nothing would be halved layer after layer.
		n := skip(s, 0, func(c byte) bool { return c == '\\' }) &^ 1
		if n > 1<<maxEscapes {
			return s[:1], n
		}
		return s[:n/2], n
	case '"', '\'', '/':
		return s[1:2], 2
	case 'u', 'U':
		if r, n := unicodeEscape(s); n > 0 {
			return string(r), n
		}
	case 'x':
		return byteEscapes(s)
	case 'n', 'r', 't', 'b', 'f':
		end := skip(s, 1, isLower)
		if isJSON || c != 'b' && c != 'f' && !texWords[s[1:end]] && (!inPath || end == 2) {
			i := strings.IndexByte("nrtbf", c)
			return "\n\r\t\b\f"[i : i+1], 2
		}
	case '\r', '\n':
		// YAML's continuation drops the indent too; "\ " then stands for a space.
		n := 2
		if strings.HasPrefix(s[1:], "\r\n") {
			n++
		}
		if n = skip(s, n, isBlank); strings.HasPrefix(s[n:], `\ `) {
			return " ", n + 2
		}
		return "", n
	}
	return "", 0
}

// texWords are the common TeX commands that begin like an escape.
var texWords = map[string]bool{
	"nabla": true, "neq": true, "neg": true, "newcommand": true, "newline": true, "nonumber": true,
	"notin": true, "rangle": true, "rceil": true, "ref": true, "rfloor": true, "rho": true,
	"right": true, "rightarrow": true, "tan": true, "tau": true, "text": true, "textbf": true,
	"textit": true, "texttt": true, "tfrac": true, "theta": true, "tilde": true, "times": true,
}

// startsPath reports whether the backslash at i is the first of a Windows path.
func startsPath(s string, i int) bool {
	if i >= 2 && s[i-1] == ':' && (i == 2 || !isAlnum(s[i-3])) {
		drive := s[i-2] | 0x20 // "A:", "B:" and "Q:" are far more often labels
		return drive >= 'c' && drive <= 'z' && drive != 'q'
	}
	head := strings.TrimRight(s[max(0, i-3):i], ".")
	if i > 0 && s[i-1] == '.' && (head == "" && i < 3 || strings.HasSuffix(head, " ")) {
		return true
	}
	// No escape is a capital followed by small letters: \Users, \Windows.
	return i+2 < len(s) && isLetter(s[i+1]) && !isLower(s[i+1]) && isLower(s[i+2])
}

func endOfPath(s string, i int) int {
	return skip(s, i, func(c byte) bool { return c > ' ' && c != '"' && c != '\'' && c != ',' })
}

// unicodeEscape reads \uXXXX (with its other half, if a surrogate), \u{X} or \UXXXXXXXX.
func unicodeEscape(s string) (rune, int) {
	if r, ok := hexAfter(s, `\U`, 8); ok {
		return r, 10
	}
	if strings.HasPrefix(s, `\u{`) {
		end := skip(s, 3, isHex)
		if r, ok := hexAfter(s, `\u{`, end-3); ok && strings.HasPrefix(s[end:], "}") {
			return r, end + 1
		}
	}
	r, ok := hexAfter(s, `\u`, 4)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(r) {
		low, _ := hexAfter(s[6:], `\u`, 4)
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			return r, 12
		}
	}
	return r, 6
}

// byteEscapes reads \xNN escapes as one UTF-8 character, or else one as Latin-1.
func byteEscapes(s string) (string, int) {
	b := make([]byte, 0, utf8.UTFMax)
	for !utf8.FullRune(b) {
		r, ok := hexAfter(s[4*len(b):], `\x`, 2)
		if !ok {
			break
		}
		b = append(b, byte(r))
	}
	if utf8.Valid(b) {
		return string(b), 4 * len(b)
	}
	return string(rune(b[0])), 4
}

func hexAfter(s, prefix string, digits int) (rune, bool) {
	end := len(prefix) + digits
	if len(s) < end || !strings.HasPrefix(s, prefix) || skip(s[:end], len(prefix), isHex) < end {
		return 0, false
	}
	v, err := strconv.ParseUint(s[len(prefix):end], 16, 32)
	return rune(v), err == nil && v <= utf8.MaxRune
}

// entity reads the HTML character reference that starts s. Named ones need
// their semicolon, or "?a=1&copy=2" would change.
func entity(s string) (string, int) {
	var end int
	switch {
	case strings.HasPrefix(s, "&#x"), strings.HasPrefix(s, "&#X"):
		end = skip(s, 3, isHex)
	case strings.HasPrefix(s, "&#"):
		end = skip(s, 2, isDigit)
	default:
		if end = skip(s, 1, isAlnum); !strings.HasPrefix(s[end:], ";") {
			return "", 0
		}
	}
	if strings.HasPrefix(s[end:], ";") {
		end++
	}
	if end < 3 {
		return "", 0
	}
	// A longer result is a known name followed by the rest of an unknown one.
	if with := html.UnescapeString(s[:end]); with != s[:end] && utf8.RuneCountInString(with) <= 2 {
		return with, end
	}
	return "", 0
}
