package tollhouse

import (
	"regexp"
	"strings"
)

// ignoredPhrases holds, by boundary name, the phrases that are not screened there.
type ignoredPhrases map[string]*regexp.Regexp

func compilePhrases(phrases []IgnorePhrase) ignoredPhrases {
	patterns := map[string][]string{}
	for _, p := range phrases {
		words := strings.Fields(strings.ToValidUTF8(p.Text, " "))
		for i, word := range words {
			words[i] = regexp.QuoteMeta(word)
		}
		patterns[p.Boundary] = append(patterns[p.Boundary], strings.Join(words, `\s+`))
	}
	compiled := ignoredPhrases{}
	for boundary, list := range patterns {
		compiled[boundary] = regexp.MustCompile("(?i)" + strings.Join(list, "|"))
		compiled[boundary].Longest()
	}
	return compiled
}

// blank overwrites a boundary's phrases with spaces, which keeps every offset.
func (p ignoredPhrases) blank(boundary, s string) string {
	pattern := p[boundary]
	if pattern == nil {
		return s
	}
	return pattern.ReplaceAllStringFunc(s, func(match string) string { return strings.Repeat(" ", len(match)) })
}
