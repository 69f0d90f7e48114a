// Command tokenize gives training the tokens that the firewall would read.
//
// It reads JSON Lines of {"payload", "spans"} on stdin. For each it writes a
// little-endian uint32 count, then for each token a uint32 that packs its id
// (20 bits), its shape (4 bits) and whether it lies in a span (1 bit).
package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log"
	"os"

	"github.com/tollhouse/tollhouse/internal/detect/token"
	"github.com/tollhouse/tollhouse/internal/text"
)

type example struct {
	Payload string      `json:"payload"`
	Spans   []text.Span `json:"spans"`
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: tokenize VOCABULARY < examples.jsonl > tokens")
	}
	pieces, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	vocabulary := token.NewVocabulary(string(pieces))
	out := bufio.NewWriter(os.Stdout)
	for in := json.NewDecoder(bufio.NewReader(os.Stdin)); in.More(); {
		var e example
		if err := in.Decode(&e); err != nil {
			return err
		}
		packed, err := pack(vocabulary, e)
		if err != nil {
			return err
		}
		if err := binary.Write(out, binary.LittleEndian, packed); err != nil {
			return err
		}
	}
	return out.Flush()
}

func pack(vocabulary *token.Vocabulary, e example) ([]uint32, error) {
	views, _, err := text.Views(e.Payload)
	packed := []uint32{0}
	for _, view := range views {
		for _, t := range vocabulary.Append(nil, view.Text, 0, len(view.Text)) {
			word := t.ID | uint32(t.Shape)<<20
			for _, span := range e.Spans {
				if at := view.Source(text.Span{int(t.Start), int(t.End)}); at[0] < span[1] && at[1] > span[0] {
					word |= 1 << 24
				}
			}
			packed = append(packed, word)
		}
	}
	packed[0] = uint32(len(packed) - 1)
	return packed, err
}
