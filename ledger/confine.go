package ledger

import (
	"context"
	"strings"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// Agents that use one task id share a journey, as when one hands over to
// another. A confined agent never joins another's task: if the id is taken, its
// own task is stored as ID@@AGENT. The writer chooses, so the choice is atomic
// and holds for events that waited out an outage.

const apartMark = "@@"

type confinedKey struct{}

// Confine returns a context in which all that is recorded or reserved stays out of other agents' tasks.
func (s Shared) Confine(ctx context.Context) context.Context {
	return context.WithValue(ctx, confinedKey{}, s.agent)
}

func confinedIn(ctx context.Context) string {
	agent, _ := ctx.Value(confinedKey{}).(string)
	return agent
}

// TaskID returns the id under which a task is stored for the agent, when it is confined.
func (s Shared) TaskID(ctx context.Context, threadID string) (id string, err error) {
	if id = cleanID(threadID); id == "" || s.agent == "" {
		return id, nil
	}
	err = s.l.readAny(ctx, func(tx *ledgerdb.Tx, ready bool) error {
		read := func(id string) (t Task) {
			tx.Query(func(r ledgerdb.Row) { t.State, t.Agent = State(r.Text()), r.Text() }, `SELECT state, agent FROM tollhouse_tasks WHERE thread_id = ?`, id)
			return t
		}
		if apart := apartID(id, s.agent); ready && keptApart(tx, s.agent, id, read(id), read(apart)) {
			id = apart
		}
		return nil
	})
	return id, err
}

func apartID(thread, agent string) string { return cleanID(thread + apartMark + agent) }

// commonID is the same for a task and for all that are kept apart from it. Locks go by it.
func commonID(thread string) string {
	id, _, _ := strings.Cut(thread[:min(len(thread), maxID/2)], apartMark)
	return strings.TrimRight(id, "@")
}

// keptApart reports whether a confined agent's rows for an id belong in its own task, and not in the common one.
func keptApart(tx *ledgerdb.Tx, agent, id string, common, own Task) bool {
	switch {
	case own.State != "":
		return true
	case common.Agent != "":
		return common.Agent != agent
	case strings.Contains(id, apartMark): // It could be where another agent is sent.
		return true
	case common.State == "":
		return false
	}
	owner := tx.Meta("owner") // It has the tasks from before there were agents.
	return owner != "" && owner != agent
}

// threads returns the ids of the tasks that a change may belong to.
func (c *change) threads() []string {
	if c.Confined == "" || c.Thread == "" {
		return []string{c.Thread}
	}
	return []string{c.Thread, apartID(c.Thread, c.Confined)}
}

func (g *group) taskOf(c *change) *task {
	ids := c.threads()
	if len(ids) > 1 && keptApart(g.tx, c.Confined, c.Thread, g.tasks[ids[0]].Task, g.tasks[ids[1]].Task) {
		return g.tasks[ids[1]]
	}
	return g.tasks[c.Thread]
}
