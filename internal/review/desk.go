package review

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/tollhouse/tollhouse/internal/leak"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

const maxRequest = 4 << 10

// A Desk is one agent's side of a ledger's reviews. It is safe for concurrent use.
type Desk struct {
	Ledger *ledger.Ledger
	Agent  string
	// Keep is how long contents are kept. With zero, none are.
	Keep time.Duration
	// Expires is how long a call may wait for its answer.
	Expires time.Duration
	// Secrets finds what is masked in the contents.
	Secrets *leak.Finder
	Log     *slog.Logger

	warned sync.Once
}

// about starts the review of what a decision stopped.
func (d *Desk) about(row *ledger.Decision, kind, state string) ledger.Review {
	now := time.Now().UTC()
	return ledger.Review{
		Kind: kind, State: state, At: now, Expires: now.Add(d.Keep), EraseAt: now.Add(d.Keep),
		Agent: d.Agent, ThreadID: row.ThreadID, Key: row.Key, Conversation: row.Conversation, Boundary: row.Boundary, Class: row.Class,
		ToolCallID: row.ToolCallID, Stop: row.Outcome, Action: row.Action, Mode: row.Mode, Rule: row.Rule, Reason: row.Reason,
	}
}

// seal returns nil if there is no key, and never a text in the clear.
func (d *Desk) seal(label string, v any) []byte {
	plain, err := json.Marshal(v)
	var sealed []byte
	if err == nil {
		sealed, err = d.Ledger.Inbox().Seal(label, plain)
	}
	d.warn(err)
	return sealed
}

func (d *Desk) warn(err error) {
	if err != nil {
		d.warned.Do(func() { d.Log.Error("what is stopped cannot be held for review", "cause", err) })
	}
}

// hold keeps a review under a name made of parts, so that the same thing is held once. It returns the id.
func (d *Desk) hold(ctx context.Context, r ledger.Review, contents Contents, parts ...string) string {
	id, err := d.Ledger.Inbox().Name(append([]string{d.Agent, r.Kind, r.Class, r.Boundary, r.Stop}, parts...)...)
	if d.warn(err); err != nil {
		return ""
	}
	r.ID, r.Sealed = id, d.seal(id, contents)
	d.Ledger.Inbox().Hold(ctx, r)
	return id
}

// brief masks a text before it shortens it, since half a credential would not be found.
func (d *Desk) brief(s string, limit int) string {
	if s = d.Secrets.Hide(text.Clip(s, limit+64<<10)); len(s) > limit {
		return text.Clip(s, limit) + "…"
	}
	return s
}

// asJSON returns arguments as they are, or as a string if they are not JSON.
func asJSON(args string) json.RawMessage {
	if args == "" {
		return nil
	} else if json.Valid([]byte(args)) {
		return json.RawMessage(args)
	}
	quoted, _ := json.Marshal(args) // A string always can be.
	return quoted
}
