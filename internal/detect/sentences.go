package detect

import (
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect/token"
)

// A sentence is tokens[first:last+1]. A line or a field's value counts as one.
type sentence struct {
	first, last int
	mean        float32 // of its tokens' marks
}

// sentences splits tokens[first:last+1]. Those at the ends may be cut short.
func sentences(text string, tokens []token.Token, marks []float32, first, last int) (all []sentence) {
	var sum float32
	for i := first; i <= last; i++ {
		if sum += marks[i]; i == last || endsAt(text, int(tokens[i].End)) {
			all = append(all, sentence{first, i, sum / float32(i-first+1)})
			first, sum = i+1, 0
		}
	}
	return all
}

// breaksAt reports whether a sentence, a line or a field's value starts at text[i].
func breaksAt(text string, i int) bool {
	before := strings.TrimRight(text[max(0, i-64):i], " \t")
	spaced := len(before) < min(i, 64)
	return before == "" || endsWithAny(before, "\n", "\r", "。", ">", "<!--", `: "`, `:"`, ": '", "|") ||
		spaced && endsWithAny(before, ".", "!", "?")
}

// sentenceEnd returns the end of the sentence, line or value that text[:i] stops in, if that is near.
func sentenceEnd(text string, i int) int {
	for j := i; j < min(len(text), i+5*sentenceReach); j++ {
		if endsAt(text, j) {
			return j
		}
	}
	if i+5*sentenceReach >= len(text) {
		return len(text)
	}
	return i
}

// endsAt reports whether a sentence, a line or a field's value ends before text[i].
func endsAt(text string, i int) bool {
	return endsWithAny(text[:i], ".", "!", "?") && strings.IndexByte(` "'`, text[i]) >= 0 || endsWithAny(text[:i], "。") ||
		slices.ContainsFunc(closers, func(c string) bool { return strings.HasPrefix(text[i:], c) })
}

var closers = []string{"\n", "\r", "</", "-->", `",`, `"}`, `"]`, "',", "'}", "']", " |"}

func endsWithAny(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}
