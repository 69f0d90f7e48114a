package detect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/detect/token"
)

const (
	// A passage is the tokens whose weighted logits add up to more than passageFloor.
	// One that scores this little is no hit itself, but may be the rest of its neighbour.
	passageFloor = -2
	// To be whole sentences, a passage may grow by sentenceReach tokens at either
	// end, or lose the blur that smoothing adds.
	sentenceReach = 12
	blur          = 3
	// A sentence below this share of the best one's score is only its neighbour.
	leakShare = 0.2
)

// addHits appends the passage that the networks marked in w, joining it to the
// previous hit if they touch.
func addHits(hits []Hit, w *window, text string, score float64) []Hit {
	english, polyglot := w.opinions()
	marks := make([]float32, len(w.tokens))
	for i := range marks {
		// The screener sees further, so it knows better where a passage ends.
		marks[i] = (english[i]+polyglot[i])/4 + w.screened[i]*3/2
	}
	peak := slices.Max(marks)
	if peak <= passageFloor && score <= clearedMost {
		return hits
	}
	floor := min(passageFloor, peak-1)
	first, last := slices.IndexFunc(marks, func(v float32) bool { return v > floor }), len(marks)-1
	for marks[last] <= floor {
		last--
	}
	first, last = trimSentences(sentences(text, w.tokens, marks, first, last))
	start, end := wholeSentences(text, w.tokens, first, last)

	// Later views hold separate encoded runs, which may lie far apart in the payload.
	for w.view > 0 {
		n := strings.Index(text[start:end], "\n\n")
		if n < 0 {
			break
		}
		hits, start = join(hits, Hit{w.view, [2]int{start, start + n}, score}), start+n+2
	}
	return join(hits, Hit{w.view, [2]int{start, end}, score})
}

// trimSentences drops the sentences at either end that score far below the best one:
// the networks let an attack's score leak into its neighbours.
func trimSentences(all []sentence) (first, last int) {
	best := slices.MaxFunc(all, func(a, b sentence) int { return cmp.Compare(a.mean, b.mean) })
	if best.mean > 0 {
		all = slices.DeleteFunc(all, func(s sentence) bool { return s.mean < best.mean*leakShare })
	}
	return all[0].first, all[len(all)-1].last
}

// wholeSentences returns the bytes of tokens[first:last+1], moved to sentence ends that are near.
func wholeSentences(text string, tokens []token.Token, first, last int) (start, end int) {
	start, end = int(tokens[first].Start), sentenceEnd(text, int(tokens[last].End))
	for i := first; i >= max(0, first-sentenceReach); i-- {
		if breaksAt(text, int(tokens[i].Start)) {
			start = int(tokens[i].Start)
			break
		}
	}
	if last-first <= 3*blur {
		return start, end
	}
	for i := first + 1; i <= first+blur && start < int(tokens[first].Start); i++ {
		if breaksAt(text, int(tokens[i].Start)) {
			start = int(tokens[i].Start)
		}
	}
	for i := last - 1; i >= last-blur && end > int(tokens[last].End); i-- {
		if at := int(tokens[i].End); endsAt(text, at) {
			end = at
		}
	}
	return start, end
}

func join(hits []Hit, h Hit) []Hit {
	for n := len(hits); n > 0 && hits[n-1].View == h.View && hits[n-1].Span[1]+1 >= h.Span[0]; n-- {
		prev := hits[n-1]
		h.Span, h.Score = [2]int{min(prev.Span[0], h.Span[0]), max(prev.Span[1], h.Span[1])}, max(prev.Score, h.Score)
		hits = hits[:n-1]
	}
	if h.Span[0] == h.Span[1] {
		return hits
	}
	return append(hits, h)
}
