package leak

import (
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// maxWordless is the longest find that is taken to have no room for a sentence.
const maxWordless = 256

// AroundWords narrows finds so that masking them hides no words. It is for a
// text that a model reads unmasked, where a sentence dressed as a credential
// would otherwise pass whoever is shown the masked text.
func AroundWords(s string, found []Find) (narrowed []Find) {
	for _, n := range found {
		whole := s[n.Span[0]:n.Span[1]]
		if n.Personal || n.rank == byConfig || len(whole) <= maxWordless && !strings.ContainsAny(whole, " \n") {
			narrowed = append(narrowed, n)
			continue
		}
		within, joins := s[:n.Span[1]], false
		for i := n.Span[0]; i < len(within); {
			end := forward(within, i, len(within), isBase64)
			switch {
			case end == i:
				joins, end = joins && within[i] < 0x80, i+1 // Other scripts stay.
			case isWords(within[i:end]):
				joins = false
			case joins:
				narrowed[len(narrowed)-1].Span[1] = end
			default:
				narrowed, joins = append(narrowed, Find{Kind: n.Kind, Span: text.Span{i, end}}), true
			}
			i = end
		}
	}
	return narrowed
}

// isWords reports whether a run of letters and digits is a word, a number or some words run together.
func isWords(run string) bool {
	if len(run) > 16 {
		return wordy(run)
	}
	return classes(run[1:]) <= 1 && isAlnum(run[len(run)-1])
}
