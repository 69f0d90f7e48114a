// Package token splits text into the word pieces that the detector reads.
// Training runs this same code, so the two cannot drift apart.
package token

import (
	"strings"
	"unicode/utf8"
)

// The vocabulary starts with these four pieces.
const (
	Unknown = iota // characters that the vocabulary lacks
	Open           // starts an encoder window
	Close          // ends one
	Code           // a hash, key or serial number
)

// Shapes is the number of values that Token.Shape takes.
const Shapes = 9

const (
	maxPiece  = 30 // bytes
	maxRepeat = 2  // of one symbol, spaced or not: longer rules and leaders say nothing more
)

// A Token is one piece of text.
type Token struct {
	ID         uint32
	Start, End int32 // byte offsets
	// Shape keeps what the spelling drops: 3 × gap + letter case, where the case
	// is 0 for lower, 1 for capitalised and 2 for all capitals.
	Shape uint8
}

// A gap is what stands before a token.
type gap uint8

const (
	joined gap = iota
	spaced
	onNewLine
)

// A Vocabulary is a list of pieces. It is safe for concurrent use.
type Vocabulary struct {
	first, next map[string]uint32 // pieces that start a word, and that continue one
	// longest bounds the search for a piece by a hash of its first three bytes.
	longest [2][1 << 14]uint8
	ascii   [utf8.RuneSelf]uint32
	size    int
}

// NewVocabulary reads one piece a line. "##" marks those that continue a word.
func NewVocabulary(lines string) *Vocabulary {
	n := strings.Count(lines, "\n")
	v := &Vocabulary{first: make(map[string]uint32, n), next: make(map[string]uint32, n/6)}
	for line := range strings.Lines(lines) {
		piece, table, side := strings.TrimSuffix(line, "\n"), v.first, 0
		if len(piece) > 2 && strings.HasPrefix(piece, "##") {
			piece, table, side = piece[2:], v.next, 1
		}
		table[piece] = uint32(v.size)
		if len(piece) >= 3 {
			bound := &v.longest[side][stem(piece[0], piece[1], piece[2])]
			*bound = max(*bound, uint8(min(len(piece), maxPiece)))
		}
		v.size++
	}
	for c := range v.ascii {
		v.ascii[c] = v.first[string(rune(c))]
	}
	return v
}

func stem(a, b, c byte) uint32 { return (uint32(a)<<16 | uint32(b)<<8 | uint32(c)) * 0x9E3779B1 >> 18 }

// Size returns the number of pieces.
func (v *Vocabulary) Size() int { return v.size }

// A word is a run of letters in the vocabulary's spelling.
type word struct {
	spelling [256]byte
	offsets  [257]int32 // where each byte of the spelling stands in the text
	length   int
	shape    uint8
	code     bool
}

// Append adds the tokens of text[from:to] to tokens. Offsets are into text.
func (v *Vocabulary) Append(tokens []Token, text string, from, to int) []Token {
	var w word
	text = text[:to]
	before, repeats, latin := onNewLine, 0, pageOf(0)
	if from > 0 && text[from-1] != '\n' {
		before = joined
	}
	for i := from; i < to; {
		c, size := charAt(latin, text, i)
		switch c.kind {
		case newline:
			before = onNewLine
		case space:
			before = max(before, spaced)
		case dropped:
		case symbol:
			t := Token{ID: v.symbol(c.folded), Start: int32(i), End: int32(i + size), Shape: uint8(before) * 3}
			if repeats++; before == onNewLine || len(tokens) == 0 || tokens[len(tokens)-1].ID != t.ID {
				repeats = 0
			}
			if repeats < maxRepeat {
				tokens = append(tokens, t)
			} else {
				tokens[len(tokens)-1].End = t.End
			}
			before = joined
		default:
			size = w.read(latin, text, i, c.kind == unspaced) - i
			tokens = v.split(tokens, &w, before, c.kind == unspaced)
			before = joined
		}
		i += size
	}
	return tokens
}

func charAt(latin *page, text string, i int) (char, int) {
	if b := text[i]; b < utf8.RuneSelf {
		return latin[b], 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return charOf(r), size
}

func (v *Vocabulary) symbol(r rune) uint32 {
	if r < utf8.RuneSelf {
		return v.ascii[r]
	}
	var buf [utf8.UTFMax]byte
	return v.first[string(buf[:utf8.EncodeRune(buf[:], r)])]
}

// read takes the word that starts at text[i], or as much as fits, and returns its end.
func (w *word) read(latin *page, text string, i int, isUnspaced bool) int {
	var n, capitals, letters, digits, pastHex, flips int
	last := space
	for i < len(text) && n+utf8.UTFMax <= len(w.spelling) {
		c, size := charAt(latin, text, i)
		if c.kind == dropped {
			i += size
			continue
		}
		if c.kind < letter || (c.kind == unspaced) != isUnspaced {
			break
		}
		if c.folded < utf8.RuneSelf {
			w.spelling[n], w.offsets[n] = byte(c.folded), int32(i)
			n++
		} else {
			for range utf8.EncodeRune(w.spelling[n:], c.folded) {
				w.offsets[n] = int32(i)
				n++
			}
		}
		switch c.kind {
		case capital:
			capitals++
		case digit:
			digits++
		default:
			letters++
		}
		if c.kind != last {
			flips++
		}
		if c.folded > 'f' {
			pastHex++
		}
		last = c.kind
		i += size
	}
	w.length, w.offsets[n] = n, int32(i)
	w.shape = uint8(min(capitals, 1))
	if capitals > 1 && letters == 0 {
		w.shape = 2
	}
	// Numbers, hex and the jumble of base64 are codes. Words run together or
	// spelt with a few digits are not: they have letters past f and few flips.
	w.code = digits > 4 && digits == n || digits > 0 && n >= 7 && pastHex == 0 || digits > 0 && n >= 20 && flips*2 > n
	return i
}

// split appends a word's pieces, taking the longest that fits at each point.
func (v *Vocabulary) split(tokens []Token, w *word, before gap, isUnspaced bool) []Token {
	shape := uint8(before)*3 + w.shape
	if w.code {
		return append(tokens, Token{ID: Code, Start: w.offsets[0], End: w.offsets[w.length], Shape: shape})
	}
	table, side := v.first, 0
	for start := 0; start < w.length; {
		rest := w.spelling[start:w.length]
		n := len(rest)
		if n >= 3 {
			n = min(n, max(2, int(v.longest[side][stem(rest[0], rest[1], rest[2])])))
		}
		var id uint32
		for ; n > 0; n-- {
			if n == len(rest) || utf8.RuneStart(rest[n]) {
				if id = table[string(rest[:n])]; id != Unknown {
					break
				}
			}
		}
		if n == 0 {
			_, n = utf8.DecodeRune(rest)
		}
		end := w.offsets[start+n]
		if id == Unknown && start > 0 && tokens[len(tokens)-1].ID == Unknown {
			tokens[len(tokens)-1].End = end
		} else {
			tokens = append(tokens, Token{ID: id, Start: w.offsets[start], End: end, Shape: shape})
		}
		start, shape = start+n, w.shape&2
		if !isUnspaced {
			table, side = v.next, 1
		}
	}
	return tokens
}
