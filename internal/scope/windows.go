package scope

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect"
	"github.com/tollhouse/tollhouse/internal/text"
)

// The sizes of a window, in word pieces. Models are stored for these, and for
// featuresOf: a change to either needs a new file version.
const (
	minWindow = 7
	maxWindow = 20
	stride    = maxWindow / 4
)

// windows yields every readable form of a payload, a sentence at a time, so
// that no amount of harmless text hides one sentence.
func windows(payload string) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		views, _, err := text.Views(payload)
		if err != nil {
			views = []text.View{{Text: payload}}
		}
		for _, v := range views {
			for pieces := range passages(v.Text) {
				for start := 0; ; start += stride {
					end := min(start+maxWindow, len(pieces))
					if !yield(pieces[max(0, end-maxWindow):end]) {
						return
					}
					if end == len(pieces) {
						break
					}
				}
			}
		}
	}
}

// passages yields the pieces of each sentence. One that is too short to judge
// alone joins the next, or at the end borrows from the one before.
func passages(s string) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		var last, pending []uint32
		for s != "" {
			n := sentenceLength(s)
			pending, s = append(pending, detect.Pieces(s[:n])...), s[n:]
			if len(pending) >= minWindow {
				if !yield(pending) {
					return
				}
				last, pending = pending, nil
			}
		}
		if len(pending) > 0 {
			yield(slices.Concat(last[max(0, len(last)-(minWindow-len(pending))):], pending))
		}
	}
}

func sentenceLength(s string) int {
	for i, r := range s {
		switch r {
		case '\n':
			return i + 1
		case '。', '！', '？':
			return i + len("。")
		case '.', '!', '?':
			if strings.HasPrefix(s[i+1:], " ") {
				return i + 1
			}
		}
	}
	return len(s)
}

// features describe a window twice, each at unit length: by its meaning, and by
// the pieces that it holds.
type features struct {
	meaning []float32
	pieces  []uint32 // each once
}

func featuresOf(window []uint32) features {
	pieces := slices.Clone(window)
	slices.Sort(pieces)
	return features{detect.Meaning(window), slices.Compact(pieces)}
}

// pieceValue is the value of each piece's feature.
func (x features) pieceValue() float64 { return 1 / math.Sqrt(float64(len(x.pieces))) }

func dot(a, b []float32) float64 {
	var sum float32
	for i, v := range a {
		sum += v * b[i]
	}
	return float64(sum)
}
