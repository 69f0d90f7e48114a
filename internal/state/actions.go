package state

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/ledger"
)

// Actions is what action rules know. It is safe for concurrent use.
type Actions struct {
	guard  *action.Guard
	ledger *ledger.Ledger // nil without one
	log    *slog.Logger
	// calls holds the arguments of recent calls, for a result that comes without them.
	calls *lru.Cache[callKey, string]
	// unclean holds conversations that the ledger is known not to hold as clean.
	unclean            *lru.Cache[string, bool]
	ruled, heedsIngest bool

	*losses
}

type losses struct {
	mu   sync.Mutex
	lost action.Filter // conversations with a note that never arrived
}

// glance is how long a call with no rules waits for the ledger.
const glance = 250 * time.Millisecond

type callKey struct{ conversation, tool, id string }

// NewActions returns the state for rules, by tool. If l is nil, it knows size conversations.
func NewActions(rules map[string]*action.Rule, size int, agent string, l *ledger.Ledger, log *slog.Logger) *Actions {
	s := &Actions{losses: new(losses), ledger: l, log: log, ruled: len(rules) > 0}
	s.calls, _ = lru.New[callKey, string](1024) // It fails only for a size below one.
	s.unclean, _ = lru.New[string, bool](4096)
	if l != nil {
		s.guard = action.New(rules, ledgerStore{l.Shared().Of(agent), s.lose})
	} else {
		s.guard = action.New(rules, action.NewMemory(size))
	}
	s.heedsIngest = s.guard.HeedsIngest()
	return s
}

// Inherit makes s, which is not yet in use, share what old knows beside its ledger.
func (s *Actions) Inherit(old *Actions) { s.calls, s.losses = old.calls, old.losses }

// Note records that something is about to enter a conversation. It returns an
// error if another replica could still find the conversation clean, and pass a
// call that it should stop.
func (s *Actions) Note(ctx context.Context, id string, e action.Event, boundary string) error {
	soils := e == action.Ingest || e == action.Unseen
	if e == action.Opening {
		s.unclean.Remove(id) // It may have been pruned, and begun again.
	}
	if !s.ruled {
		// A later policy may have rules, and must not take the conversation for new.
		if soils && s.ledger != nil && !s.unclean.Contains(id) {
			s.unclean.Add(strings.Clone(id), true)
			s.guard.Note(id, e, boundary)
		}
		return nil
	}
	s.guard.Note(id, e, boundary)
	if !soils || !s.heedsIngest || s.unclean.Contains(id) {
		return nil
	}
	lost, err := s.catchUp(ctx, id)
	if lost {
		return errors.New("the ledger lost a note on this conversation")
	} else if err == nil {
		s.unclean.Add(strings.Clone(id), true)
	}
	return err
}

// RememberArgs keeps a call's arguments for Learn.
func (s *Actions) RememberArgs(conversation, tool, callID, args string) {
	s.calls.Add(callKey{conversation, tool, callID}, args)
}

// Learn makes the values of a request, or of a call's result, trusted.
func (s *Actions) Learn(ctx context.Context, source action.Source, tool, callID string) {
	if source.Args == "" && !source.Request {
		source.Args, _ = s.calls.Peek(callKey{source.Conversation, tool, callID})
	}
	// Values that were not learnt stay untrusted. Another replica may get the next call.
	if s.guard.Learn(ctx, source) == nil && s.ruled && s.ledger != nil && s.ledger.Stats().Err == nil {
		_, _ = s.catchUp(ctx, source.Conversation)
	}
}

// Authorize decides on a call that has rules, once its conversation's notes are stored.
func (s *Actions) Authorize(ctx context.Context, c action.Call) (_ action.Answer, err error) {
	if c.Tainted, err = s.catchUp(ctx, c.Conversation); err != nil {
		return action.Unavailable(c.Tool, err), ctx.Err()
	}
	return s.guard.Authorize(ctx, c), nil
}

// Release gives back what a call was given.
func (s *Actions) Release(ctx context.Context, c action.Call) error { return s.guard.Release(ctx, c) }

// Unruled passes a call. It looks up what was read only for the journey, so it
// does not wait long for that.
func (s *Actions) Unruled(ctx context.Context, c action.Call) action.Answer {
	if !s.ruled || s.ledger == nil || s.ledger.Stats().Err != nil {
		return action.Answer{}
	}
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	return s.guard.Authorize(ctx, c)
}
