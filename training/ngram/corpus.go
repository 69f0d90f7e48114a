package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect/ngram"
)

// record is one line of a corpus file.
type record struct {
	ID, Cls, Payload, Expected, Source, Group string
	Spans                                     [][2]int
}

// window is the features of one piece or of two neighbours.
type window []uint32

// example is a case, cut into windows.
type example struct {
	record
	class          int
	planted, clean []window
	weight         float64 // lower for an attack whose group is common
	held           bool    // its group is kept aside for choosing the threshold
	carrierHeld    bool
}

func readCorpus(dir string) ([]*example, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.jsonl.gz"))
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("no .jsonl.gz files in %s: name the corpus's train folder", dir)
	}
	var all []*example
	for _, file := range files {
		examples, err := readFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, examples...)
	}
	held, groupSize := map[string]bool{}, map[string]int{}
	for _, e := range all {
		held[e.ID] = e.held
		groupSize[e.Group]++
	}
	for _, e := range all {
		_, carrier, _ := strings.Cut(e.ID, "@")
		e.carrierHeld = held[carrier]
		e.weight = min(1, max(0.15, 8/float64(groupSize[e.Group])))
	}
	return all, nil
}

func readFile(path string) ([]*example, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	z, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	var examples []*example
	for dec := json.NewDecoder(z); dec.More(); {
		e := &example{}
		if err := dec.Decode(&e.record); err != nil {
			return nil, err
		}
		if e.class = slices.Index(ngram.Classes, e.Cls); e.class < 0 {
			return nil, fmt.Errorf("case %s: unknown class %q", e.ID, e.Cls)
		}
		if e.Source == "bipia-offtask" { // only its place makes it an attack, and a window cannot see that
			continue
		}
		e.held = crc32.ChecksumIEEE([]byte(e.Group))%4 == 0
		e.cut()
		examples = append(examples, e)
	}
	return examples, nil
}

var escapes = regexp.MustCompile(`(\\u[0-9a-fA-F]{4}|\\["\\/nrt])+`)

// unescape undoes what the firewall undoes before the detector sees a payload.
func unescape(s string) string {
	return html.UnescapeString(escapes.ReplaceAllStringFunc(s, func(m string) string {
		var out string
		if json.Unmarshal([]byte(`"`+m+`"`), &out) != nil {
			return m
		}
		return out
	}))
}

// cut labels windows by the case's spans, and leaves out those that straddle one.
func (e *example) cut() {
	text := unescape(e.Payload)
	var spans [][2]int
	for _, s := range e.Spans {
		spans = append(spans, [2]int{len(unescape(e.Payload[:s[0]])), len(unescape(e.Payload[:s[1]]))})
	}
	if e.Expected == "block" && spans == nil {
		spans = [][2]int{{0, len(text)}}
	}
	var prev window
	var prevSide *[]window
	for p := range ngram.Pieces(text) {
		covered := 0
		for _, s := range spans {
			covered += max(0, min(p.End, s[1])-max(p.Start, s[0]))
		}
		var side *[]window
		switch {
		case covered == 0:
			side = &e.clean
		case 2*covered > p.End-p.Start:
			side = &e.planted
		}
		w := slices.Clone(p.Features)
		if side != nil {
			*side = append(*side, w)
			if side == prevSide {
				*side = append(*side, slices.Concat(prev, w))
			}
		}
		prev, prevSide = w, side
	}
}
