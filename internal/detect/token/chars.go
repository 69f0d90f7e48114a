package token

import (
	"sync/atomic"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

type kind uint8

const (
	space    kind = iota
	newline       // a space that ends a line
	dropped       // an accent or a control: part of the word, but not of its spelling
	symbol        // a token of its own
	letter        // lower case, or of a script without case
	capital       // upper case
	digit         // 0 to 9
	unspaced      // of a script written without spaces between words
)

// A char is a character's kind and its spelling in the vocabulary.
type char struct {
	kind   kind
	folded rune
}

type page [256]char

// pages are filled on first use, which keeps start-up short.
var pages [(unicode.MaxRune + 1) >> 8]atomic.Pointer[page]

func charOf(r rune) char { return pageOf(r)[r&0xff] }

func pageOf(r rune) *page {
	p := pages[r>>8].Load()
	if p == nil {
		p = new(page)
		for i := range p {
			p[i] = classify(r&^0xff | rune(i))
		}
		pages[r>>8].Store(p)
	}
	return p
}

// plainMarks maps typographic marks to the ones that training text mostly has.
var plainMarks = map[rune]rune{
	'‘': '\'', '’': '\'', '“': '"', '”': '"', '„': '"', '«': '"', '»': '"', '–': '-', '—': '-',
	'。': '.', '、': ',', '،': ',', '؟': '?', '।': '.',
}

func classify(r rune) char {
	switch {
	case r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029':
		return char{kind: newline}
	case unicode.IsSpace(r):
		return char{kind: space}
	case r >= '0' && r <= '9':
		return char{digit, r}
	case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer) || r == 'ー':
		return char{unspaced, r}
	case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Inherited):
		return char{kind: dropped}
	case unicode.IsLetter(r) || unicode.IsMark(r):
		c := char{letter, unicode.ToLower(r)}
		if unicode.IsUpper(r) {
			c.kind = capital
		}
		if unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Arabic) {
			c.folded = []rune(norm.NFD.String(string(c.folded)))[0]
		}
		return c
	}
	if plain, ok := plainMarks[r]; ok {
		r = plain
	}
	return char{symbol, r}
}
