package detect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/detect/model"
	"github.com/tollhouse/tollhouse/internal/detect/token"
)

const (
	// A view is screened in chunks of about this many tokens. Neighbours share
	// two margins, each wider than the context that is studied, so no seam shows.
	chunkTokens = 1536
	margin      = 64
	stepBytes   = 1024

	// The screener's second half studies this many tokens on either side of what the first doubts.
	studyContext = 40

	// A run is tokens that score above runFloor, with gaps of at most runGap.
	// Windows cover it with some context on both sides.
	runFloor      = -2.5
	runGap        = 8
	leftContext   = 14
	rightContext  = 6
	windowTokens  = 64
	windowOverlap = 20

	// maxWindows bounds memory. It is far more than the allowance covers,
	// because repeats of a window are read for free.
	maxWindows = 16384

	lowest = -30
)

// A window is a stretch of tokens that the screener doubts.
type window struct {
	view     int
	tokens   []token.Token
	screener float32 // its highest logit
	wording  float32
	// nearby is how many tokens around it look injected, counting each by its probability.
	nearby float64
	// Each token's smoothed logit: the screener's, and the encoders' once they have read the window.
	screened, english, polyglot []float32
}

// A screening is one pass of the screener over a payload's views.
type screening struct {
	kind  Kind
	gates gates
	views []string
	size  int // their bytes

	mu       sync.Mutex
	view, at int           // where the next chunk starts
	carried  []token.Token // the end of the previous chunk

	windows    []*window // the most alarming first, once done
	cleared    float32   // the highest logit outside them
	overflowed bool
}

type screenerScratch struct {
	model.Screener
	tokens           []token.Token
	logits, smoothed []float32
}

func screen(ctx context.Context, kind Kind, views []string, g gates) *screening {
	s := &screening{kind: kind, gates: g, views: views, cleared: lowest}
	for _, view := range views {
		s.size += len(view)
	}
	spread(1+s.size/(4*chunkTokens), func() bool { return ctx.Err() == nil && withTurn(&screeners, s.screenChunk) })
	s.rank()
	addUpNearby(s.inOrder())
	return s
}

// nextChunk returns more tokens, of which [from, to) are this chunk's to judge.
func (s *screening) nextChunk(buffer []token.Token) (tokens []token.Token, view, from, to int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == len(s.views) {
		return buffer, -1, 0, 0
	}
	text, view := s.views[s.view], s.view
	tokens, from = append(buffer[:0], s.carried...), len(s.carried)/2
	for s.at < len(text) && len(tokens) < chunkTokens {
		end := wordEnd(text, s.at+stepBytes)
		tokens, s.at = model.Vocabulary().Append(tokens, text, s.at, end), end
	}
	if s.at == len(text) {
		s.view, s.at, s.carried = s.view+1, 0, s.carried[:0]
		return tokens, view, from, len(tokens)
	}
	s.carried = append(s.carried[:0], tokens[len(tokens)-2*margin:]...)
	return tokens, view, from, len(tokens) - margin
}

// wordEnd returns a place at or soon after i where text can be cut.
func wordEnd(text string, i int) int {
	const reach = 256
	if i+reach >= len(text) {
		return len(text)
	}
	if n := strings.IndexAny(text[i:i+reach], " \n,\""); n >= 0 {
		return i + n
	}
	for n := 0; n < utf8.UTFMax && !utf8.RuneStart(text[i]); n++ {
		i++
	}
	return i
}

// study replaces the first half's logits with the second's, around each that is above gate.
func (s *screenerScratch) study(gate float32) {
	for i, n := 0, len(s.tokens); i < n; i++ {
		if s.smoothed[i] <= gate {
			continue
		}
		first := i
		for j := i; j < n && j <= i+2*studyContext; j++ {
			if s.smoothed[j] > gate {
				i = j
			}
		}
		from, to := max(0, first-studyContext), min(n, i+1+studyContext)
		s.Study(s.logits, from, to)
		model.Smooth(s.smoothed[from:to], s.logits[from:to])
		i = to - 1
	}
}

func (s *screening) screenChunk(scratch *screenerScratch) bool {
	tokens, view, from, to := s.nextChunk(scratch.tokens)
	scratch.tokens = tokens
	if from == to {
		return view >= 0
	}
	logits, smoothed := resize(&scratch.logits, len(tokens)), resize(&scratch.smoothed, len(tokens))
	scratch.Skim(logits, int(s.kind), tokens)
	model.Smooth(smoothed, logits)
	scratch.study(s.gates.Study)

	var found []*window
	cleared, floor := float32(lowest), min(runFloor, s.gates.Read)
	for i := from; i < to; i++ {
		if smoothed[i] <= floor {
			cleared = max(cleared, smoothed[i])
			continue
		}
		first := i
		for j := i; j < to && j <= i+runGap; j++ {
			if smoothed[j] > floor {
				i = j
			}
		}
		limit := min(len(tokens), i+1+rightContext)
		if i+runGap >= to {
			limit = len(tokens) // The run may go on in the next chunk.
		}
		for start, end := max(0, first-leftContext), 0; end < limit && start <= i; start = end - windowOverlap {
			if end = start + windowTokens; limit-start <= model.MaxWindow {
				end = limit
			}
			if peak := slices.Max(smoothed[max(start, first):min(end, i+1)]); peak > s.gates.Read {
				found = append(found, &window{
					view: view, tokens: slices.Clone(tokens[start:end]), screened: slices.Clone(smoothed[start:end]),
					screener: peak, wording: model.Wording(int(s.kind), tokens[start:end]),
				})
			} else {
				cleared = max(cleared, peak)
			}
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows, s.cleared = append(s.windows, found...), max(s.cleared, cleared)
	if len(s.windows) > 2*maxWindows {
		s.rank()
	}
	return s.view < len(s.views)
}

// rank orders the windows in a way that does not depend on who found them first.
func (s *screening) rank() {
	slices.SortFunc(s.windows, func(a, b *window) int {
		return cmp.Or(cmp.Compare(b.screener, a.screener), cmp.Compare(a.view, b.view), cmp.Compare(a.tokens[0].Start, b.tokens[0].Start))
	})
	if len(s.windows) > maxWindows {
		s.windows, s.overflowed = slices.Delete(s.windows, maxWindows, len(s.windows)), true
	}
}

// inOrder returns the windows as they lie in the views.
func (s *screening) inOrder() []*window {
	return slices.SortedFunc(slices.Values(s.windows), func(a, b *window) int {
		return cmp.Or(cmp.Compare(a.view, b.view), cmp.Compare(a.tokens[0].Start, b.tokens[0].Start))
	})
}

func resize(buffer *[]float32, n int) []float32 {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}
