package text

import (
	"cmp"
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

const (
	minEscapes  = 3   // quoted-printable escapes that make a stretch worth decoding
	maxGuesses  = 64  // at the character set of a line
	headerReach = 300 // bytes between a part's charset and its body
)

var wordsPattern = Pattern(`^\s*=\?([\w:.*-]{1,40})\?([bBqQ])\?([^?\s]*)\?=`)

// declaredCharset returns the last character set that s names.
func declaredCharset(s string) string {
	i := max(strings.LastIndex(s, "harset="), strings.LastIndex(s, "HARSET="))
	if i < 0 {
		return ""
	}
	name := strings.TrimLeft(strings.TrimPrefix(s[i+len("harset="):], "3D"), `"' `)
	return name[:skip(name, 0, func(c byte) bool { return isAlnum(c) || c == '-' || c == '_' })]
}

func endsHeader(s string) bool {
	return strings.HasSuffix(s, "\n\n") || strings.HasSuffix(s, "\n\r\n")
}

// mailRuns appends quoted-printable lines and a header's encoded words. Tools
// return them in any wrapping, and often without the rest of the mail.
func mailRuns(s string, runs []decodedRun, skipped *notes) []decodedRun {
	var charset string
	done, searched, guesses := 0, 0, 0
	for i := find(s, 0, '='); i < len(s); i = find(s, max(i+1, done), '=') {
		if words, n := encodedWords(s[i:]); n > 0 {
			done = i + n
			runs = append(runs, decodedRun{Span{i, done}, words})
			continue
		}
		if _, n := quotedEscape(s[i:]); n == 0 {
			continue
		}
		start := done + strings.LastIndexByte(s[done:i], '\n') + 1
		done = quotedLineEnd(s, i)
		if !isQuoted(s[start:done]) {
			continue
		}
		data := Unquoted(s[start:done])
		line, sure := string(data), true
		if !isUTF8(data) {
			charset, searched = cmp.Or(declaredCharset(s[searched:done]), charset), done
			if guesses++; guesses <= maxGuesses {
				line, sure = DecodeAs(data, charset)
			} else {
				line, sure = decodeIn(data, charset)
			}
		}
		if !sure && 2*len(data) < done-start {
			skipped.add("quoted-printable text in an unknown character set")
		}
		runs = append(runs, decodedRun{Span{start, done}, line})
	}
	return runs
}

// quotedEscape reads "=XX", or the "=" that joins two lines, for which b is -1.
func quotedEscape(s string) (b rune, n int) {
	if s[0] != '=' {
		return 0, 0
	}
	if b, ok := hexAfter(s, "=", 2); ok {
		return b, 3
	}
	end := skip(s, 1, func(c byte) bool { return isBlank(c) || c == '\r' })
	if strings.HasPrefix(s[end:], "\n") {
		return -1, end + 1
	}
	return 0, 0
}

// quotedLineEnd returns the end of the line that holds s[i], with those joined to
// it, or the start of an encoded word.
func quotedLineEnd(s string, i int) int {
	for i < len(s) && s[i] != '\n' && !strings.HasPrefix(s[i:], "=?") {
		_, n := quotedEscape(s[i:])
		i += max(n, 1)
	}
	return i
}

// isQuoted tells quoted-printable from "id=42&page=17", padded base64 and code.
func isQuoted(line string) bool {
	together, high := 0, 0
	for i := find(line, 0, '='); i < len(line); i = find(line, i+1, '=') {
		b, n := quotedEscape(line[i:])
		switch {
		case b < 0:
			// Mailers break a line of words at 76 columns, wherever that falls.
			last := line[max(0, i-60):i]
			if i >= 60 && strings.Count(last, " ") >= 3 && !strings.Contains(last, "\n") || i > 0 && isLetter(line[i-1]) && strings.Contains(last, " ") && i+n < len(line) && isLower(line[i+n]) {
				return true
			}
		case n == 0:
		case i >= 3 && line[i-3] == '=':
			together++
		case b >= utf8.RuneSelf && strings.ContainsAny(line[i:i+3], "ABCDEF"), b == 0x1b, b == ' ' && inWord(line, i):
			high++
		}
	}
	return together+high >= minEscapes
}

// Unquoted undoes quoted-printable. Unlike mime/quotedprintable it never gives
// up, because a mail program does not: what is no escape stays as it is.
func Unquoted(s string) []byte {
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); {
		b, n := quotedEscape(s[i:])
		if n == 0 {
			b, n = rune(s[i]), 1
		}
		if i += n; b >= 0 {
			out = append(out, byte(b))
		}
	}
	return out
}

// encodedWords reads the words such as "=?koi8-r?B?...?=" that start s.
func encodedWords(s string) (words string, n int) {
	if !strings.HasPrefix(s, "=?") {
		return "", 0
	}
	var out strings.Builder
	var data []byte
	var charset string
	flush := func() {
		word, _ := decodeIn(data, charset)
		out.WriteString(word)
		data = nil
	}
	for m := wordsPattern().FindStringSubmatch(s); m != nil; m = wordsPattern().FindStringSubmatch(s[n:]) {
		// Some mailers split a character between two words.
		if name, _, _ := strings.Cut(m[1], "*"); name != charset {
			flush()
			charset = name
		}
		if n += len(m[0]); m[2] == "q" || m[2] == "Q" {
			data = append(data, Unquoted(strings.ReplaceAll(m[3], "_", " "))...)
		} else {
			data, _ = base64.RawStdEncoding.AppendDecode(data, base64Digits(nil, m[3]))
		}
	}
	flush()
	return out.String(), n
}

// Header returns a mail header's value with its encoded words decoded.
func Header(value string) string {
	w := rewriter{from: View{Text: value}}
	for i := find(value, 0, '='); i < len(value); i = find(value, max(i+1, w.done), '=') {
		if words, n := encodedWords(value[i:]); n > 0 {
			w.replace(i, i+n, words)
		}
	}
	return w.view().Text
}

// Unbase64 decodes base64 as mail programs do: in either alphabet, past any
// character that is no digit, and on after padding.
func Unbase64(s string) (data []byte) {
	for chunk := range strings.SplitSeq(s, "=") {
		// The only error is a digit left over; what came before it is decoded.
		data, _ = base64.RawStdEncoding.AppendDecode(data, base64Digits(make([]byte, 0, len(chunk)), chunk))
	}
	return data
}
