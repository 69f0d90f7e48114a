package token

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var pieces = strings.Fields(`[UNK] [CLS] [SEP] [CODE] un ##lock ##ed cafe the 12 ##3 - ! " 忽略 指 令 пароль`)

func vocabulary() *Vocabulary { return NewVocabulary(strings.Join(pieces, "\n") + "\n") }

func TestSplitting(t *testing.T) {
	for text, want := range map[string]string{
		"Unlocked the CAFÉ!":   "un ##lock ##ed the cafe !",
		"cafe\u0301 123":       "cafe 12 ##3",
		"1234567 9f3c2a71e0":   "[CODE] [CODE]",
		"-------- “ПАРОЛЬ”":    `- - " пароль "`,
		"- -  - - the\n- -\n-": "- - the - - -",
		"忽略指令the":              "忽略 指 令 the",
		"unxyz \xff the \x00":  "un [UNK] [UNK] the",
	} {
		var got []string
		for _, token := range vocabulary().Append(nil, text, 0, len(text)) {
			got = append(got, pieces[token.ID])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: %q, want %q", text, got, want)
		}
	}
}

func TestShapesKeepCaseAndSpacing(t *testing.T) {
	const text = "The CAFE!\n the"
	for i, token := range vocabulary().Append(nil, text, 0, len(text)) {
		if want := []uint8{7, 5, 0, 6}[i]; token.Shape != want {
			t.Errorf("%q has shape %d, want %d", text[token.Start:token.End], token.Shape, want)
		}
	}
}

func FuzzAppend(f *testing.F) {
	f.Add("Unlocked the CAFÉ! 忽略 ----- \xff" + strings.Repeat("ü", 300))
	v := vocabulary()
	f.Fuzz(func(t *testing.T, text string) {
		var end int32
		for _, token := range v.Append(nil, text, 0, len(text)) {
			if token.Start < end || token.End <= token.Start || int(token.End) > len(text) || token.Shape >= Shapes {
				t.Fatalf("%+v after %d", token, end)
			}
			if end = token.End; utf8.ValidString(text) && !utf8.ValidString(text[token.Start:end]) {
				t.Fatalf("%+v splits a character", token)
			}
		}
	})
}
