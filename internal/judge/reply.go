package judge

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Letter is a verdict as the model gives it.
type Letter string

// The letters.
const (
	Pass       Letter = "P"
	OffTopic   Letter = "A"
	Unlisted   Letter = "B"
	Restricted Letter = "C"
	Unsure     Letter = "D"
)

const (
	// maxReply leaves room for a local model that thinks aloud.
	maxReply       = 64 << 10
	maxExplanation = 2000
)

// parse finds the letter that opens a reply, and the words after it. Until the
// reply has ended, a last letter may yet grow into a word, and does not count.
func parse(reply string, ended bool) (Letter, string) {
	reply = strings.TrimLeftFunc(reply, unicode.IsSpace)
	if thought, ok := strings.CutPrefix(reply, "<think>"); ok {
		_, reply, _ = strings.Cut(thought, "</think>")
	}
	reply = strings.TrimLeftFunc(reply, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("*_`#>-[(\"'\ufeff", r) })
	if reply == "" || !strings.Contains("PABCDpabcd", reply[:1]) {
		return "", ""
	}
	rest := reply[1:]
	next, _ := utf8.DecodeRuneInString(rest)
	if !ended && !utf8.FullRuneInString(rest) || unicode.IsLetter(next) || unicode.IsDigit(next) {
		return "", ""
	}
	rest = strings.TrimLeft(rest, " \t\r\n*_`])\"'.:,|-–—")
	return Letter(strings.ToUpper(reply[:1])), shorten(strings.TrimSpace(rest), maxExplanation)
}
