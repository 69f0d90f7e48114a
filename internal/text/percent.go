package text

import (
	"bytes"
	"strings"
)

// percentRuns appends percent- and plus-encoded runs that decode to several
// words. The rest of a URL is readable where it stands.
func percentRuns(s string, runs []decodedRun) []decodedRun {
	var data []byte
	percent, plus, done := find(s, 0, '%'), find(s, 0, '+'), 0
	for i := min(percent, plus); i < len(s); i = min(percent, plus) {
		chars := urlChars.has
		if b, ok := hexAfter(s[i:], "%", 2); ok && isLetter(byte(b)) && inWord(s, i) {
			// No encoder escapes a letter, so this hides words: take the sentence.
			chars = func(c byte) bool { return c == ' ' || urlChars[c] }
		}
		start, end := i, skip(s, i, chars)
		for start > done && chars(s[start-1]) {
			start--
		}
		var escapes int
		data, escapes = percentDecode(data[:0], s[start:end])
		if isEncodedText(data, escapes) {
			runs = append(runs, decodedRun{Span{start, end}, strings.ToValidUTF8(string(data), "")})
		}
		if done = end; percent < end {
			percent = find(s, end, '%')
		}
		if plus < end {
			plus = find(s, end, '+')
		}
	}
	return runs
}

// inWord tells the escape at i from a Turkish percentage such as "%65".
func inWord(s string, i int) bool {
	return i > 0 && isLetter(s[i-1]) || i+3 < len(s) && (isLetter(s[i+3]) || s[i+3] == '%')
}

func percentDecode(dst []byte, run string) (data []byte, escapes int) {
	for i := 0; i < len(run); i++ {
		c := run[i]
		if c == '+' {
			c = ' '
		} else if b, ok := hexAfter(run[i:], "%", 2); ok {
			c = byte(b)
			escapes++
			i += 2
		}
		dst = append(dst, c)
	}
	return dst, escapes
}

func isEncodedText(data []byte, escapes int) bool {
	if len(data) < 12 || !hasWords(data, 0) {
		return false
	}
	spaces := bytes.Count(data, []byte(" "))
	if escapes == 0 {
		// Base64 has a plus sign in 64 characters; prose has a space in six.
		return spaces >= 3 && spaces*14 >= len(data) && bytes.ContainsAny(data, "aeiouAEIOU")
	}
	// Bytes that are mostly not UTF-8 are a hash or a token.
	return escapes+spaces >= 3 && 10*len(bytes.ToValidUTF8(data, nil)) >= 9*len(data)
}
