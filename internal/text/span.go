package text

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Span is a half-open range of UTF-8 byte offsets.
type Span = [2]int

// Merge returns the spans sorted, with those that overlap or touch joined and
// empty ones left out. It does not change its argument.
func Merge(spans []Span) []Span {
	sorted := slices.Clone(spans)
	slices.SortFunc(sorted, func(a, b Span) int { return cmp.Compare(a[0], b[0]) })
	out := sorted[:0]
	for _, s := range sorted {
		switch last := len(out) - 1; {
		case s[1] <= s[0]:
		case last >= 0 && s[0] <= out[last][1]:
			out[last][1] = max(out[last][1], s[1])
		default:
			out = append(out, s)
		}
	}
	if len(out) == 0 {
		return nil
	}
	return out
}

// Redact returns the payload with a marker in place of each span. In JSON and
// JSON Lines only the contents of strings and keys are cut, in whole escapes, so
// it stays valid if the marker needs no escape.
func Redact(payload string, spans []Span, marker string) string {
	cuts := make([]Span, len(spans))
	for i, s := range spans {
		cuts[i] = clamp(payload, s)
	}
	if cuts = Merge(cuts); cuts == nil {
		return payload
	}
	if isJSON, _ := jsonShape(payload); isJSON || json.Valid([]byte(payload)) {
		return redactJSON(payload, cuts, marker)
	}
	var out strings.Builder
	done := 0
	for _, s := range cuts {
		out.WriteString(payload[done:s[0]])
		out.WriteString(marker)
		done = s[1]
	}
	out.WriteString(payload[done:])
	return out.String()
}

func redactJSON(s string, cuts []Span, marker string) string {
	var out strings.Builder
	out.Grow(len(s))
	inString, cutting := false, false
	for i, n := 0, 0; i < len(s); i += n {
		n = 1
		if s[i] == '"' {
			inString = !inString
		} else if inString {
			if s[i] == '\\' {
				_, n = unicodeEscape(s[i:])
				n = min(max(n, 2), len(s)-i)
			}
			for len(cuts) > 0 && cuts[0][1] <= i {
				cuts = cuts[1:]
			}
			if len(cuts) > 0 && cuts[0][0] < i+n {
				if !cutting {
					out.WriteString(marker)
				}
				cutting = true
				continue
			}
		}
		cutting = false
		out.WriteString(s[i : i+n])
	}
	return out.String()
}

// Clip returns a copy of at most the first n bytes of s, and splits no character.
// Being a copy, it keeps no larger string alive.
func Clip(s string, n int) string {
	if len(s) > n {
		s = s[:charAt(s, n)[0]]
	}
	return strings.Clone(s)
}

// clamp brings a span inside s and widens it to whole characters.
func clamp(s string, span Span) Span {
	start := min(max(span[0], 0), len(s))
	end := min(span[1], len(s))
	if end <= start {
		start = charAt(s, start)[0]
		return Span{start, start}
	}
	return Span{charAt(s, start)[0], charAt(s, end-1)[1]}
}

// charAt returns the character that holds byte i. An invalid byte stands alone.
func charAt(s string, i int) Span {
	for j := i; j < len(s) && j >= max(0, i-utf8.UTFMax+1); j-- {
		if _, n := utf8.DecodeRuneInString(s[j:]); utf8.RuneStart(s[j]) && j+n > i {
			return Span{j, j + n}
		}
	}
	return Span{i, i + 1}
}
