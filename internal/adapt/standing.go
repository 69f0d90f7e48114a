package adapt

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

// Standing screens text that is sent again and again, such as a tool's
// definition. The first look is outside any conversation, so harmless text adds
// nothing to a session. Blocked text counts once in each conversation.
type Standing struct {
	fw      *tollhouse.Firewall
	blocked *lru.Cache[Digest, bool]
}

// NewStanding returns a Standing that remembers the newest verdicts.
func NewStanding(fw *tollhouse.Firewall) *Standing {
	cache, _ := lru.New[Digest, bool](1 << 14) // It fails only for a size below one.
	return &Standing{fw, cache}
}

// Blocked reports whether the model must not read payload.
func (s *Standing) Blocked(ctx context.Context, conversation, boundary, payload string) (bool, error) {
	if payload == "" {
		return false, nil
	}
	in := tollhouse.Input{Payload: payload, Class: tollhouse.Ingest, Boundary: tollhouse.Boundary{
		Name: boundary, Kind: "tools", Expects: "what a tool or its server says of itself",
	}}
	if suspect, err := s.look(ledger.WithVisit(ctx, "", ""), "", in); err != nil || !suspect {
		return false, err
	}
	return s.look(ctx, conversation, in)
}

func (s *Standing) look(ctx context.Context, conversation string, in tollhouse.Input) (bool, error) {
	key := DigestOf(conversation, in.Boundary.Name, in.Payload)
	if blocked, ok := s.blocked.Get(key); ok {
		return blocked, nil
	}
	d, err := s.fw.Conversation(conversation).Screen(ctx, in)
	if err != nil {
		return false, err
	}
	blocked := d.Action != tollhouse.ActionPass
	if d.Cause != tollhouse.OutcomeOutage {
		s.blocked.Add(key, blocked)
	}
	return blocked, nil
}
