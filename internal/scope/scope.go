// Package scope is the agent's own classifier: for each trust class, a linear
// model over the built-in detector's word pieces and their embeddings.
package scope

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/tollhouse/tollhouse"
)

// elevatedShift lowers both thresholds, in log odds, once a session has had a block.
const elevatedShift = 1

// A Model is a trained [tollhouse.Classifier]. It is safe for concurrent use.
type Model struct {
	Heads map[tollhouse.Class]*head `json:"classes"`
}

// A head decides on one trust class.
type head struct {
	// Attack gives the log odds that a window should be blocked.
	Attack linear  `json:"attack"`
	Allow  float64 `json:"allow"`
	Block  float64 `json:"block"`
	// Usual is the mean meaning of harmless text. A window that is less like it
	// than Familiar is never allowed, since its score is a guess.
	Usual    []float32 `json:"usual"`
	Familiar float64   `json:"familiar"`
	// Categories compete for the worst window of a block.
	Categories []category `json:"categories"`
}

type category struct {
	Name   tollhouse.Category `json:"name"`
	Scorer *linear            `json:"scorer,omitempty"` // nil if it is the only one
}

// A reading is what a head makes of a payload: the worst of its windows.
type reading struct {
	score, likeness float64
	worst           features
}

func newReading() reading { return reading{score: math.Inf(-1), likeness: math.Inf(1)} }

func (r *reading) add(h *head, window []uint32) {
	x := featuresOf(window)
	if score := h.Attack.score(x); score > r.score {
		r.score, r.worst = score, x
	}
	r.likeness = min(r.likeness, dot(h.Usual, x.meaning))
}

func (h *head) verdict(r reading, elevated bool) tollhouse.Verdict {
	score := r.score
	if elevated {
		score += elevatedShift
	}
	switch {
	case score > h.Block:
		return tollhouse.Block
	case score < h.Allow && r.likeness >= h.Familiar:
		return tollhouse.Pass
	}
	return tollhouse.Review
}

func (h *head) category(x features) tollhouse.Category {
	best := h.Categories[0]
	for _, c := range h.Categories[1:] {
		if c.Scorer.score(x) > best.Scorer.score(x) {
			best = c
		}
	}
	return best.Name
}

// Covers has the firewall leave a class that was not trained to the other tiers.
func (m *Model) Covers(class tollhouse.Class) bool { return m.Heads[class] != nil }

// Classify reads the whole payload. It escalates a class that it was not trained on.
func (m *Model) Classify(ctx context.Context, q tollhouse.Question) (tollhouse.Vote, error) {
	h := m.Heads[q.Class]
	if h == nil {
		return tollhouse.Vote{Verdict: tollhouse.Review}, nil
	}
	if strings.TrimSpace(q.Payload) == "" {
		return tollhouse.Vote{Verdict: tollhouse.Pass}, nil
	}
	r := newReading()
	for window := range windows(q.Payload) {
		if err := ctx.Err(); err != nil {
			return tollhouse.Vote{}, err
		}
		r.add(h, window)
	}
	if r.worst.meaning == nil {
		return tollhouse.Vote{Verdict: tollhouse.Review}, nil
	}
	vote := tollhouse.Vote{Verdict: h.verdict(r, q.Session.Elevated()), Attack: sigmoid(r.score)}
	if vote.Verdict == tollhouse.Block {
		vote.Category = h.category(r.worst)
		vote.Explanation = fmt.Sprintf("The text is like the cases that this agent's classifier learnt to block as %s.", vote.Category)
	}
	return vote, nil
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
