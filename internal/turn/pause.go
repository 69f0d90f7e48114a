package turn

import (
	"context"
	"strings"

	"github.com/tollhouse/tollhouse/ledger"
)

// Pause notes that a call passed and that its tool then stopped to wait. state
// tells this pause from any other of the same call, and memo comes back with it.
func (c *Conversation) Pause(ctx context.Context, k Call, state, memo string) {
	key := c.pauseKey(k, state)
	if !c.storesPauses(k) {
		c.memory.paused.Add(key, strings.Clone(memo))
		return
	}
	name, value := c.name(slot{key: key}), []byte(memo)
	c.notes().In.QueueMarks(c.scope(), len(value), func(m ledger.Marks) { m.Put(name, value) })
	c.Sync(ctx)
}

// Resumes reports whether a call is one that paused, and so is authorized
// already. It says so once, among all who share the ledger.
func (c *Conversation) Resumes(ctx context.Context, k Call, state string) (memo string, ok bool) {
	key := c.pauseKey(k, state)
	if memo, _ = c.memory.paused.Peek(key); c.memory.paused.Remove(key) {
		return memo, true
	} else if !c.storesPauses(k) {
		return "", false
	}
	shared, name := c.notes().In, c.name(slot{key: key})
	// Few calls have paused, and a read takes no lock.
	if shared.ReadMarks(ctx, c.scope(), func(m ledger.Marks) { _, ok = m.Get(name) }) != nil || !ok {
		return "", false
	}
	var value []byte
	err := shared.UpdateMarks(ctx, []string{c.scope()}, func(m []ledger.Marks) error {
		value, ok = m[0].Get(name)
		m[0].Put(name, nil) // so that the removal waits for the disk
		m[0].Delete(name)
		return nil
	})
	return string(value), ok && err == nil
}

func (c *Conversation) pauseKey(k Call, state string) Digest {
	return DigestOf("paused", c.ID, k.ID, k.Tool, k.Args, state)
}

// storesPauses is true where another process would otherwise take the rest of a call for a repeat.
func (c *Conversation) storesPauses(k Call) bool {
	return c.fw.Ledger() != nil && c.fw.Policy().HasRules(k.Tool)
}
