package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// A conversation belongs to an agent, so two agents may use one id. The first
// agent to use a ledger is its owner, whose conversations are stored under their
// ids alone, as all were before there were agents. Another's end in its name.

const agentMark = "\x1f"

// conversationScopes begin the scopes of marks that end in a conversation's id, or lead to one.
var conversationScopes = []string{"read in ", "seen in ", "links in ", "link "}

// Of returns s as one agent sees it, with sessions and conversations' marks of its own.
func (s Shared) Of(agent string) Shared { return Shared{s.l, cleanName(agent)} }

// Claim makes the agent the ledger's owner, if it has none. The owner has the
// conversations that were stored before agents were told apart.
func (s Shared) Claim() {
	if s.l.db.Writers > 0 {
		s.queue(&event{lock: "owner", fetch: func(g *group) { s.conversation(g.tx, "", true) }, apply: func(*group) {}})
	}
}

// Party returns what sets the agent's own marks apart, in a scope that all agents share. It is empty for the owner.
func (s Shared) Party(ctx context.Context) (party string, err error) {
	if owner := s.l.owner.Load(); owner != nil {
		return s.stored(*owner, ""), nil
	}
	err = s.l.transact(ctx, []string{"owner"}, func(tx *ledgerdb.Tx) error { party = s.conversation(tx, "", true); return nil })
	return party, err
}

// conversation returns the name under which the agent's conversation is stored.
func (s Shared) conversation(tx *ledgerdb.Tx, id string, claim bool) string {
	owner := s.l.owner.Load()
	if owner == nil {
		owner = s.findOwner(tx, claim)
	}
	return s.stored(*owner, id)
}

func (s Shared) stored(owner, id string) string {
	if owner == s.agent && !strings.Contains(id, agentMark) {
		return id
	}
	return id + agentMark + strings.ReplaceAll(s.agent, agentMark, "\ufffd")
}

func (s Shared) findOwner(tx *ledgerdb.Tx, claim bool) *string {
	owner, found := s.agent, false
	if claim {
		tx.Exec(`INSERT INTO tollhouse_meta VALUES ('owner', ?) ON CONFLICT DO NOTHING`, s.agent)
	}
	tx.Query(func(r ledgerdb.Row) { owner, found = r.Text(), true }, `SELECT value FROM tollhouse_meta WHERE name = 'owner'`)
	if found {
		tx.OnCommit(func() { s.l.owner.Store(&owner) })
	}
	return &owner
}

// scope is conversation for a scope of marks, which need not be a conversation's.
func (s Shared) scope(tx *ledgerdb.Tx, scope string, claim bool) string {
	if slices.ContainsFunc(conversationScopes, func(prefix string) bool { return strings.HasPrefix(scope, prefix) }) {
		return s.conversation(tx, scope, claim)
	}
	return scope
}

// withoutAgent undoes conversation and scope. Locks go by this name.
func withoutAgent(stored string) string {
	if i := strings.LastIndex(stored, agentMark); i >= 0 {
		return stored[:i]
	}
	return stored
}

// live reports whether any part of a stored conversation was used since a time,
// or has outlasted the pruning of tasks.
func live(tx *ledgerdb.Tx, conversation string, since time.Time) bool {
	id := withoutAgent(conversation)
	args := []any{id, id, conversation, since.UnixMicro(), since.UnixMicro(), doneScope + "conversation " + id}
	for _, prefix := range conversationScopes {
		args = append(args, prefix+conversation)
	}
	return tx.Int(`SELECT 1 WHERE EXISTS (SELECT 1 FROM tollhouse_decisions WHERE conversation_id = ? AND conversation_id <> '')
		OR EXISTS (SELECT 1 FROM tollhouse_tasks WHERE thread_id = ?)
		OR EXISTS (SELECT 1 FROM tollhouse_conversations WHERE conversation_id = ? AND updated_at >= ?)
		OR EXISTS (SELECT 1 FROM tollhouse_scopes WHERE updated_at >= ? AND scope IN (`+placeholders(1+len(conversationScopes))+`))`, args...) == 1
}
