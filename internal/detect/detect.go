// Package detect is the built-in prompt-injection detector: a linear model over
// hashed n-grams that scores every sentence and every pair of neighbours.
package detect

import (
	_ "embed"
	"encoding/binary"
	"math"
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect/ngram"
)

// ngramModel is written by training/ngram. For each class it holds a little-endian
// float32 bias, then one int8 weight for each bucket.
//
//go:embed weights.bin
var ngramModel string

const (
	biasSize  = 4
	classSize = biasSize + ngram.Buckets

	normalDoubt, normalBlock     = 0.25, 0.5
	elevatedDoubt, elevatedBlock = 0.15, 0.3
)

// Hit is a passage that reads like an injection.
type Hit struct {
	View  int
	Span  [2]int // byte offsets into views[View], on character boundaries
	Score float64
}

// Result is what Scan found.
type Result struct {
	Score     float64 // the highest of any passage, from 0 to 1
	Hits      []Hit   // passages at or above the lowest doubt threshold, in order and disjoint
	Unsettled bool    // part of the text could not be scored; this model scores all of it
}

// Thresholds returns the scores from which a passage is doubtful and from which it is blocked.
func Thresholds(elevated bool) (doubt, block float64) {
	if elevated {
		return elevatedDoubt, elevatedBlock
	}
	return normalDoubt, normalBlock
}

// Scan scores the readable views of one payload, in linear time. The class is
// "request", "ingest" or "recall"; any other is read as "ingest". It is safe for
// concurrent use.
func Scan(class string, views []string) Result {
	c := slices.Index(ngram.Classes, class)
	if c < 0 {
		c = slices.Index(ngram.Classes, "ingest")
	}
	var res Result
	for i, view := range views {
		res.scan(ngramModel[c*classSize:][:classSize], i, view)
	}
	return res
}

// scored is a piece, with the logit that it has alone and the best one that it shares in.
type scored struct {
	span        [2]int
	sum, n      int
	alone, best float64
}

func (r *Result) scan(classModel string, view int, text string) {
	bias := float64(math.Float32frombits(binary.LittleEndian.Uint32([]byte(classModel[:biasSize]))))
	weights := classModel[biasSize:]
	logit := func(sum, n int) float64 { return bias + float64(sum)*ngram.Unit*ngram.Norm(n) }

	var prev scored
	for p := range ngram.Pieces(text) {
		cur := scored{span: [2]int{p.Start, p.End}, n: len(p.Features)}
		for _, f := range p.Features {
			cur.sum += int(int8(weights[f]))
		}
		cur.alone = logit(cur.sum, cur.n)
		cur.best = cur.alone
		if prev.n > 0 {
			// A pair counts only if both halves add to it, which keeps innocent neighbours out of a hit.
			if pair := logit(prev.sum+cur.sum, prev.n+cur.n); pair > max(prev.alone, cur.alone) {
				prev.best, cur.best = max(prev.best, pair), pair
			}
			r.add(view, prev)
		}
		prev = cur
	}
	if prev.n > 0 {
		r.add(view, prev)
	}
}

func (r *Result) add(view int, p scored) {
	score := 1 / (1 + math.Exp(-p.best))
	r.Score = max(r.Score, score)
	if score >= elevatedDoubt {
		r.Hits = append(r.Hits, Hit{View: view, Span: p.span, Score: score})
	}
}
