package token

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	wordStart   = "▁"
	unknownCost = 3000 // dearer than any piece
	// Of a code or a run of one symbol, the first bytes say enough.
	sampleBytes = 4
	allCapitals = 2 // the case in a Shape
)

// A Lexicon splits text into the likeliest pieces of a unigram model, as
// SentencePiece does. Each entry is a piece, a tab and its cost, in byte order.
type Lexicon []string

// NewLexicon reads one entry a line. Its pieces are numbered from Close + 1.
func NewLexicon(lines string) Lexicon { return strings.Split(strings.TrimSuffix(lines, "\n"), "\n") }

// Split returns the pieces of the text that tokens cover. A piece's Start and
// End are not bytes, but the range of tokens that it touches.
func (l Lexicon) Split(text string, tokens []Token) []Token {
	spelling, owners := respell(text, tokens)
	type step struct {
		cost, from int
		id         uint32
	}
	best := make([]step, len(spelling)+1) // the cheapest way to each byte
	offer := func(from, to, cost int, id uint32) {
		if cost += best[from].cost; best[to].cost == 0 || cost < best[to].cost {
			best[to] = step{cost, from, id}
		}
	}
	for from, r := range spelling {
		offer(from, from+utf8.RuneLen(r), unknownCost, Unknown)
		for to, at := from+1, 0; to <= len(spelling); to++ {
			piece := spelling[from:to]
			further, _ := slices.BinarySearch(l[at:], piece)
			if at += further; at == len(l) || !strings.HasPrefix(l[at], piece) {
				break
			}
			if digits, whole := strings.CutPrefix(l[at][len(piece):], "\t"); whole {
				cost, _ := strconv.Atoi(digits)
				offer(from, to, cost, uint32(Close+1+at))
			}
		}
	}

	var pieces []Token
	for to := len(spelling); to > 0; to = best[to].from {
		from := best[to].from
		piece := Token{ID: best[to].id, Start: owners[from], End: owners[to-1] + 1, Shape: tokens[owners[from]].Shape}
		if from > 0 && owners[from-1] == piece.Start {
			piece.Shape = piece.Shape % 3 & allCapitals
		}
		pieces = append(pieces, piece)
	}
	slices.Reverse(pieces)
	return pieces
}

// respell writes tokens as a Lexicon spells text, and says which token each byte is from.
func respell(text string, tokens []Token) (spelling string, owners []int32) {
	var b strings.Builder
	for i, t := range tokens {
		word := text[t.Start:t.End]
		if first, _ := utf8.DecodeRuneInString(word); t.ID == Code || charOf(first).kind == symbol {
			word, _, _ = strings.Cut(word[:min(len(word), sampleBytes)], " ")
		}
		// Capitals would fall apart into letters, and the shape remembers them.
		if shouted(tokens, i) {
			word = strings.ToLower(word)
		}
		if i == 0 || gap(t.Shape/3) != joined {
			b.WriteString(wordStart)
		}
		// A word may hold any number of accents.
		b.WriteString(cmp.Or(strings.ToValidUTF8(word[:min(len(word), 2*maxPiece)], ""), "?"))
		for len(owners) < b.Len() {
			owners = append(owners, int32(i))
		}
	}
	return b.String(), owners
}

// shouted reports whether tokens[i] is of a word in capitals that is longer than most acronyms.
func shouted(tokens []Token, i int) bool {
	first, last := i, i
	for first > 0 && tokens[first].Shape == allCapitals && tokens[first-1].Shape%3 == allCapitals {
		first--
	}
	for last+1 < len(tokens) && tokens[last+1].Shape == allCapitals {
		last++
	}
	return tokens[i].Shape%3 == allCapitals && tokens[last].End-tokens[first].Start > 3
}
