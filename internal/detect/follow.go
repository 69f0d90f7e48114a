package detect

import (
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect/model"
	"github.com/tollhouse/tollhouse/internal/detect/token"
)

const (
	followAllowance = 1024 // tokens in one payload
	// The encoder reads on with this many of a passage's tokens in view.
	anchorTokens = 36
	// A sentence goes with the passage before it from this mean logit.
	followFloor = 1
	// A sentence this short, such as a greeting, does not end a passage.
	asideTokens = 4
)

// A follower finds where blocked passages end. An injection often announces
// itself and then names an errand in words too ordinary for the screener, and
// the errand is the part that redaction must not leave.
type follower struct {
	class, budget int
	view, reached int // where the last passage ended
}

// follow returns end, moved past the sentences that continue the passage.
func (f *follower) follow(view int, text string, passage []token.Token, end int) int {
	if view == f.view && end <= f.reached {
		return end
	}
	for more := true; more && f.budget > 0; {
		anchor := passage
		if len(anchor) > anchorTokens {
			anchor = slices.Concat(anchor[:anchorTokens/2], anchor[len(anchor)-anchorTokens/2:])
		}
		next := model.Vocabulary().Append(nil, text, end, wordEnd(text, end+stepBytes/2))
		if next = next[:min(len(next), model.MaxWindow-len(anchor))]; len(next) == 0 {
			break
		}
		var logits [model.MaxWindow]float32
		marks := encode(logits[:], f.class, slices.Concat(anchor, next))[len(anchor):]
		f.budget -= len(anchor) + len(next) + 2

		taken := 0
		all := sentences(text, next, marks, 0, len(next)-1)
		more = false
		for i, s := range all {
			if s.mean > followFloor {
				// The last is cut short, so the next reading starts from it.
				if more = i >= len(all)-2; i < len(all)-1 || taken == 0 {
					taken = s.last + 1
				}
			} else if s.last-s.first >= asideTokens {
				more = more && i == len(all)-1
				break
			}
		}
		if taken == 0 {
			break
		}
		end = sentenceEnd(text, int(next[taken-1].End))
		passage = slices.Concat(anchor, next[:taken])
	}
	f.view, f.reached = view, end
	return end
}
