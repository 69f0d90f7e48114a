// Package ngram cuts text into sentence-sized pieces and hashes their n-grams.
// The detector and its trainer share it, so that both see the same features.
package ngram

import (
	"iter"
	"math"
)

const (
	bucketBits = 17
	// Buckets is the number of weights for each class.
	Buckets = 1 << bucketBits
	// Unit is the worth, in logits, of one step of a stored weight.
	Unit = 1.0 / 16

	// A sentence is cut at the first word break past softLimit characters, and
	// anywhere at hardLimit, so that padding cannot dilute a passage.
	softLimit = 200
	hardLimit = 260
)

// Classes lists the trust classes in the order in which their weights are stored.
var Classes = []string{"request", "ingest", "recall"}

// Piece is a sentence, or part of a long one.
type Piece struct {
	Start, End int      // byte offsets, on character boundaries
	Features   []uint32 // buckets; overwritten by the next piece
}

// Norm scales the summed weights of n features. The constant keeps a lone word
// from counting as much as a sentence.
func Norm(n int) float64 { return 1 / math.Sqrt(float64(n)+24) }

// Pieces yields, in order, the pieces of s that hold a word.
func Pieces(s string) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		h := hasher{features: make([]uint32, 0, 2*hardLimit)}
		for i := 0; i < len(s); {
			if startsNothing(s[i]) {
				i++
				continue
			}
			start := i
			i = h.read(s, i)
			end := i
			for end > start && isSpace(s[end-1]) {
				end--
			}
			if h.words > 0 && !yield(Piece{start, end, h.features}) {
				return
			}
		}
	}
}

func isSpace(c byte) bool { return c <= ' ' }

func startsNothing(c byte) bool {
	return isSpace(c) || c == '"' || c == '\'' || c == ',' || c == ':' || c == '>' || c == '}'
}

// endsBefore reports whether markup or a record's syntax ends a piece before s[i].
func endsBefore(s string, i int) bool {
	var a, b byte
	if i+1 < len(s) {
		a = s[i+1]
	}
	if i+2 < len(s) {
		b = s[i+2]
	}
	switch s[i] {
	case '\n': // a line that goes on in lower case was only wrapped
		return a < 'a' || a > 'z'
	case '"', '\'':
		return a == ':' || a == '}' || a == ']' || a == ',' && (b == s[i] || b == '\n' || b == ' ' && i+3 < len(s) && s[i+3] == s[i])
	case '<':
		return a == '/' || a == '!'
	case '>':
		return true
	}
	return false
}

// endsAfter reports whether r, followed by s[next:], closes a sentence.
func endsAfter(r rune, s string, next int) bool {
	switch r {
	case '.', '!', '?':
		return next < len(s) && isSpace(s[next])
	case '。', '！', '？', '।', '؟':
		return true
	}
	return false
}
