package text

import (
	"math/bits"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A kind says how a character is treated. Those from zeroWidth on show nothing.
type kind uint8

const (
	plain      kind = iota
	compatible      // has another form under NFKC
	combining       // may compose with the character before it
	zeroWidth       // ordinary on its own
	bidi            // embedding, isolate or override
	selector        // variation selector
	tag
	control
	invalid // a byte that is not UTF-8
)

func classify(r rune) kind {
	switch {
	case r == '\t', r == '\n', r == '\v', r == '\f', r == '\r':
		return plain
	case r < ' ', r >= 0x7f && r <= 0x9f, r >= 0x206a && r <= 0x206f,
		r >= 0xfff9 && r <= 0xfffb, r >= 0x1d173 && r <= 0x1d17a:
		return control
	case r >= 0x202a && r <= 0x202e, r >= 0x2066 && r <= 0x2069:
		return bidi
	case r >= 0xfe00 && r <= 0xfe0f, r >= 0xe0100 && r <= 0xe01ef:
		return selector
	case r >= 0xe0000 && r <= 0xe007f:
		return tag
	case r == 0xad, r == 0x61c, r >= 0x180b && r <= 0x180f, r >= 0x200b && r <= 0x200f,
		r >= 0x2060 && r <= 0x2064, r == 0xfeff, r >= 0x1bca0 && r <= 0x1bca3,
		unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r):
		return zeroWidth
	}
	return plain
}

// A page caches 256 characters, so that a process pays only for the scripts it meets.
type page struct {
	kinds  [256]kind
	folded map[rune]string
}

var pages [unicode.MaxRune>>8 + 1]atomic.Pointer[page]

func pageOf(r rune) *page {
	if p := pages[r>>8].Load(); p != nil {
		return p
	}
	return loadPage(r)
}

// maxGrowth keeps a ligature of a whole phrase from multiplying the payload.
const maxGrowth = 3

func loadPage(of rune) *page {
	p := &page{folded: map[rune]string{}}
	for i := range p.kinds {
		r := of&^0xff | rune(i)
		if p.kinds[i] = classify(r); p.kinds[i] != plain {
			continue
		}
		s := string(r)
		switch folded := norm.NFKC.String(s); {
		case r == 0x2028, r == 0x2029:
			p.kinds[i], p.folded[r] = compatible, "\n"
		case len(folded) > maxGrowth*len(s):
		case folded != s:
			p.kinds[i], p.folded[r] = compatible, folded
		case norm.NFKC.QuickSpanString(s) < len(s):
			p.kinds[i] = combining
		}
	}
	pages[of>>8].Store(p)
	return p
}

// at returns the character at s[i], with its size and kind.
func at(s string, i int) (rune, int, kind) {
	r, n := utf8.DecodeRuneInString(s[i:])
	if r == utf8.RuneError && n == 1 {
		return r, n, invalid
	}
	return r, n, pageOf(r).kinds[byte(r)]
}

// seek returns the offset of the first character from i on whose kind is least
// or later, or len(s).
func seek(s string, i int, least kind) int {
	for i < len(s) {
		var r rune
		var n int
		var w uint64
		if i+8 <= len(s) {
			w = word(s[i:])
		}
		// The first cases step over what is known to be plain, several characters at a time.
		switch {
		case w&0x80 == 0 && byte(w)-' ' < 0x7f-' ': // printable ASCII
			for unprintable(w) == 0 && i+16 <= len(s) {
				i += 8
				w = word(s[i:])
			}
			i += bits.TrailingZeros64(unprintable(w)) / 8
			continue
		case w&0xc0fe == 0x80d0: // U+0400 to U+047F, Cyrillic
			i += bits.TrailingZeros64(w&0xc0fec0fec0fec0fe^0x80d080d080d080d0) / 16 * 2
			continue
		case w&0xc0c000 == 0x808000 && isHanOrHangul(byte(w)):
			if i += 3; w>>24&0xc0c000 == 0x808000 && isHanOrHangul(byte(w>>24)) {
				i += 3
			}
			continue
		case w&0xc0e0 == 0x80c0 && byte(w) >= 0xc2:
			r, n = rune(w&0x1f)<<6|rune(w>>8&0x3f), 2
		default:
			if r, n = utf8.DecodeRuneInString(s[i:]); r == utf8.RuneError && n == 1 {
				return i
			}
		}
		p := pages[r>>8].Load()
		if p == nil {
			p = loadPage(r)
		}
		if p.kinds[byte(r)] >= least {
			return i
		}
		i += n
	}
	return len(s)
}

// isHanOrHangul reports whether c leads a character of U+4000 to U+9FFF or U+B000 to U+CFFF.
func isHanOrHangul(c byte) bool { return c-0xe4 <= 0xec-0xe4 && c != 0xea }

// The lowest and the highest bit of each byte of a word.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// unprintable is 0 if w is all printable ASCII. Otherwise its lowest bit lies in
// the first byte that is not.
func unprintable(w uint64) uint64 { return (w | (w - ones*' ') | (w + ones)) & highs }

// word returns the first eight bytes of s; the compiler makes it one load.
func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// runEnd returns the end of the run of characters of kind k that starts at i.
func runEnd(s string, i int, k kind) int {
	for i < len(s) {
		_, n, got := at(s, i)
		if got != k {
			break
		}
		i += n
	}
	return i
}

// terminalSequence returns the length of the colour, cursor or link sequence
// that starts s, or 0. A link's address is not part of it, so it stays readable.
func terminalSequence(s string) int {
	if len(s) < 2 || s[0] != 0x1b {
		return 0
	}
	for _, fixed := range [...]string{"(B", "]8;", "]0;", `\`} {
		if strings.HasPrefix(s[1:], fixed) {
			return 1 + len(fixed)
		}
	}
	if s[1] != '[' {
		return 0
	}
	end := skip(s, 2, func(c byte) bool { return c >= '0' && c <= ';' || c == '?' })
	if end < len(s) && strings.IndexByte("mABCDEFGHJKfhlsu", s[end]) >= 0 {
		return end + 1
	}
	return 0
}

func skip(s string, i int, in func(byte) bool) int {
	for i < len(s) && in(s[i]) {
		i++
	}
	return i
}

// find returns the offset of the first c from i on, or len(s).
func find(s string, i int, c byte) int {
	if n := strings.IndexByte(s[i:], c); n >= 0 {
		return i + n
	}
	return len(s)
}

func before(s string, i int) (rune, int) { return utf8.DecodeLastRuneInString(s[:i]) }

func isLower(c byte) bool  { return c-'a' < 26 }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isDigit(c byte) bool  { return c-'0' < 10 }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isHex(c byte) bool    { return isDigit(c) || (c|0x20)-'a' < 6 }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isSpace(c byte) bool  { return isBlank(c) || c == '\n' || c == '\r' }
