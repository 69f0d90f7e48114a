package state

import (
	"context"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/ledger"
)

func readIn(conversation string) string { return "read in " + conversation }

// doneIn begins the scopes that Prune keeps.
const doneIn = "done in "

// Noted reports whether the ledger has all that this process has noted of what a conversation read.
func Noted(l *ledger.Ledger, conversation string) bool {
	return l.Shared().MarksSettled(readIn(conversation), linksIn(conversation))
}

func (s *Actions) lose(id string, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lost.Has(id) {
		s.log.Warn("action rules lost track of a conversation, which now counts as having read outside content", "cause", cause)
		s.lost.Add(id)
	}
}

// catchUp waits for a conversation's notes, and reports whether one was lost.
func (s *Actions) catchUp(ctx context.Context, id string) (lost bool, err error) {
	if s.ledger == nil {
		return false, nil
	}
	if err := s.ledger.Shared().SettleMarks(ctx, readIn(id)); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost.Has(id), nil
}

// ledgerStore keeps the rules' state in a ledger's marks.
type ledgerStore struct {
	ledger.Shared
	lose func(id string, cause error)
}

func (l ledgerStore) notes() ledger.Notes[action.Change] {
	return ledger.Notes[action.Change]{In: l.Shared, Apply: func(m ledger.Marks, c action.Change) { c.Apply(m) }}
}

func (l ledgerStore) Conversation(ctx context.Context, id string, fn func(action.Marks)) error {
	return l.notes().Read(ctx, readIn(id), func(m ledger.Marks) { fn(m) })
}

func (l ledgerStore) Change(id string, size int, c action.Change) {
	l.notes().Queue(readIn(id), size, c).OnLoss(func(cause error) { l.lose(id, cause) })
}

func (l ledgerStore) Deeds(ctx context.Context, scopes []string, fn func([]action.Marks)) error {
	names, in := make([]string, len(scopes)), make([]action.Marks, len(scopes))
	for i, scope := range scopes {
		names[i] = doneIn + scope
	}
	return l.UpdateMarks(ctx, names, func(all []ledger.Marks) error {
		for i, m := range all {
			in[i] = m
		}
		fn(in)
		return nil
	})
}

func (l ledgerStore) EarlierClaims(ctx context.Context) (map[string][]string, error) {
	return l.EmptyMarks(ctx, doneIn)
}
