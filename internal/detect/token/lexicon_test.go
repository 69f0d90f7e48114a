package token

import (
	"slices"
	"strings"
	"testing"
)

var (
	entries = NewLexicon("1\t50\n12\t60\n=\t50\ne\t50\nea\t70\nm\t50\nté\t60\n▁\t10\n▁Te\t60\n▁t\t60\n▁tea\t150\n▁team\t90\n")
	letters = NewVocabulary("?\n?\n?\n?\nt\n##e\n##a\n##m\n##t\n=\n")
)

func TestLexiconTakesTheCheapestSplit(t *testing.T) {
	for text, want := range map[string]string{
		"team":        "▁team",
		"TEA":         "▁ ? ? ?",
		"tea":         "▁t ea",
		"Tem\nTEAM":   "▁Te m ▁team",
		"teté ☃":      "▁t e té ▁ ?",
		"1212121212":  "▁ 12 12",
		"==========t": "▁ = = = = = ?",
	} {
		var got []string
		for _, p := range entries.Split(text, letters.Append(nil, text, 0, len(text))) {
			piece := "?"
			if p.ID != Unknown {
				piece, _, _ = strings.Cut(entries[p.ID-Close-1], "\t")
			}
			got = append(got, piece)
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzPiecesCoverEveryTokenInOrder(f *testing.F) {
	for _, seed := range []string{"", "team ▁\t\xff", "= =  = = TEAM", "te" + strings.Repeat("\u0301", 99) + "a 1212121212"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tokens, end := letters.Append(nil, text, 0, len(text)), int32(0)
		for _, p := range entries.Split(text, tokens) {
			if p.Start > end || p.End < end || p.End <= p.Start || p.Shape >= Shapes {
				t.Fatalf("%+v follows token %d", p, end)
			}
			end = p.End
		}
		if int(end) != len(tokens) {
			t.Fatalf("the pieces cover %d of %d tokens", end, len(tokens))
		}
	})
}
