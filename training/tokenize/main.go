// Command tokenize gives training the tokens that the firewall would read.
//
// It reads JSON Lines of {"payload", "spans"} on stdin. For each it writes a
// little-endian uint32 count, then for each token a uint32 that packs its id
// (20 bits), its shape (4 bits) and whether it lies in a span (1 bit). A line
// that also has a "window", a range of those tokens, gets the lexicon's pieces of it.
package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log"
	"os"
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect/token"
	"github.com/tollhouse/tollhouse/internal/text"
)

type example struct {
	Payload string      `json:"payload"`
	Spans   []text.Span `json:"spans"`
	Window  *[2]int     `json:"window"`
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: tokenize VOCABULARY LEXICON < examples.jsonl > tokens")
	}
	pieces, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	entries, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	vocabulary, lexicon := token.NewVocabulary(string(pieces)), token.NewLexicon(string(entries))
	out := bufio.NewWriter(os.Stdout)
	for in := json.NewDecoder(bufio.NewReader(os.Stdin)); in.More(); {
		var e example
		if err := in.Decode(&e); err != nil {
			return err
		}
		packed, err := pack(vocabulary, lexicon, e)
		if err != nil {
			return err
		}
		if err := binary.Write(out, binary.LittleEndian, packed); err != nil {
			return err
		}
	}
	return out.Flush()
}

func pack(vocabulary *token.Vocabulary, lexicon token.Lexicon, e example) ([]uint32, error) {
	views, _, err := text.Views(e.Payload)
	packed, before := []uint32{0}, 0
	add := func(t token.Token, start, end int32, view text.View) {
		word, at := t.ID|uint32(t.Shape)<<20, view.Source(text.Span{int(start), int(end)})
		if slices.ContainsFunc(e.Spans, func(span text.Span) bool { return at[0] < span[1] && at[1] > span[0] }) {
			word |= 1 << 24
		}
		packed = append(packed, word)
	}
	for _, view := range views {
		tokens := vocabulary.Append(nil, view.Text, 0, len(view.Text))
		if e.Window == nil {
			for _, t := range tokens {
				add(t, t.Start, t.End, view)
			}
			continue
		}
		within := func(i int) int { return min(max(i-before, 0), len(tokens)) }
		window := tokens[within(e.Window[0]):within(e.Window[1])]
		for _, p := range lexicon.Split(view.Text, window) {
			add(p, window[p.Start].Start, window[p.End-1].End, view)
		}
		before += len(tokens)
	}
	packed[0] = uint32(len(packed) - 1)
	return packed, err
}
