package action

import (
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

var verbs = []struct {
	effect string
	words  []string
}{
	{"", strings.Fields("get list search find read lookup look check fetch show view count query describe return retrieve draft")},
	{"deletes", strings.Fields("delete remove drop destroy erase purge wipe cancel revoke terminate truncate rm")},
	{"pays", strings.Fields("pay refund transfer wire charge purchase buy withdraw payout payment book reserve checkout")},
	{"sends", strings.Fields("send post publish share forward reply invite notify upload tweet")},
}

// Effect guesses what a tool does: "sends", "pays", "deletes", or "" for none
// of these. The first telling word of its name decides, and else the first word
// of its description.
func Effect(name, description string) string {
	words := text.NameWords(name)
	if opening := text.NameWords(description[:min(len(description), 32)]); len(opening) > 0 {
		words = append(words, strings.TrimSuffix(opening[0], "s"))
	}
	for i, word := range words {
		for _, v := range verbs {
			if !slices.Contains(v.words, word) {
				continue
			}
			if v.effect == "sends" && slices.ContainsFunc(words[i:], func(w string) bool { return w == "money" || w == "payment" || w == "funds" }) {
				return "pays"
			}
			return v.effect
		}
	}
	return ""
}
