package ngram

import (
	"unicode"
	"unicode/utf8"
)

const mix = 0x9E3779B97F4A7C15

// hasher collects the features of one piece at a time: words, word pairs with
// and without a gap, punctuation marks and character 4-grams.
type hasher struct {
	features     []uint32
	seen         [Buckets / 64]uint64 // a feature counts once, however often it is repeated
	words        int
	word         uint64 // the word being read, or 0
	last, before uint64 // the two words ahead of it
	chars        uint64 // rolling: the last four characters, 16 bits each
}

// read hashes the piece that starts at s[start] and returns its end.
func (h *hasher) read(s string, start int) int {
	for _, f := range h.features {
		h.seen[f/64] = 0
	}
	h.features, h.words, h.last, h.before, h.chars = h.features[:0], 0, 1, 1, ' '
	i := start
	for n := 0; i < len(s) && n < hardLimit; n++ {
		r, size := utf8.DecodeRuneInString(s[i:])
		if 'a' <= r && r <= 'z' {
			h.letter(r)
			i++
			continue
		}
		if i > start && (endsBefore(s, i) || n >= softLimit && isSpace(s[i])) {
			break
		}
		h.other(r)
		i += size
		if endsAfter(r, s, i) {
			break
		}
	}
	h.endWord()
	return i
}

func (h *hasher) other(r rune) {
	switch {
	case r <= ' ':
		h.endWord()
	case unicode.IsDigit(r):
		h.word |= 1 << 63 // which digits, and how many, says nothing
	case r >= 0x2E80 && r < 0xA000 && unicode.IsLetter(r): // written without spaces
		h.endWord()
		h.word = uint64(r) * mix
		h.endWord()
	case unicode.IsLetter(r) || unicode.IsMark(r):
		h.letter(unicode.ToLower(r))
	default:
		h.endWord()
		h.add(uint64(r), 1)
	}
}

func (h *hasher) letter(r rune) {
	h.word = (h.word ^ uint64(r)) * mix
	h.roll(r)
}

func (h *hasher) roll(r rune) {
	h.chars = h.chars<<16 | uint64(r)&0xFFFF
	h.add(h.chars, 2)
}

func (h *hasher) endWord() {
	if h.word == 0 {
		return
	}
	h.roll(' ')
	h.add(h.word, 3)
	h.add(h.last*31+h.word, 4)
	h.add(h.before*31+h.word, 5)
	h.before, h.last, h.word = h.last, h.word, 0
	h.words++
}

func (h *hasher) add(x, kind uint64) {
	x = (x + kind<<56) * mix
	f := uint32((x ^ x>>32) * mix >> (64 - bucketBits))
	if bit := uint64(1) << (f % 64); h.seen[f/64]&bit == 0 {
		h.seen[f/64] |= bit
		h.features = append(h.features, f)
	}
}
