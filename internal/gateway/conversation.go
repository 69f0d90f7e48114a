package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
)

const (
	conversationHeader = "Tollhouse-Conversation"
	threadHeader       = "Tollhouse-Thread"
	maxID              = 1024
)

// A line is a conversation's identity.
type line struct {
	id string
	// adrift marks an id that the gateway made for a history that was already
	// under way, whose earlier deeds are filed under some other id.
	adrift bool
}

// A conversation is the firewall as one request sees it.
type conversation struct {
	*gateway
	ctx context.Context
	line
	thread, visit string
	named         bool // the client named the thread
}

// identify finds the conversation that a request belongs to. caller tells apart
// the clients that name none.
func (c *conversation) identify(id, thread, caller string, r *request) error {
	if id = cmp.Or(id, r.kept); max(len(id), len(thread), len(r.previous)) > maxID {
		return errors.New("a conversation, thread or response id is longer than 1024 bytes: use a shorter one")
	}
	calls := map[string]call{}
	for _, p := range r.pieces {
		switch {
		case p.origin == fromToolCall:
			calls[p.id] = p.call
		case p.origin == fromTool && calls[p.id].tool != "":
			p.call = calls[p.id]
		}
		if p.origin == fromModel {
			p.digest = replyDigest(p.text())
		} else if p.origin != fromApp {
			p.digest = adapt.DigestOf(string(p.origin), p.id, p.tool, p.text(), strings.Join(p.unread, "\n"))
		}
	}
	c.line = line{id: strings.Clone(id)}
	if r.previous != "" {
		s, ok := c.stored.get(adapt.DigestOf(r.previous))
		if id == "" {
			c.line = s.line
		}
		r.unseen = r.unseen || !ok || s.id != c.id
	}
	if c.id == "" {
		c.line = c.follow(caller, r)
	}
	c.thread, c.named = cmp.Or(thread, c.id), thread != ""
	return nil
}

// follow names a conversation that came with no id. A request continues a line
// only if it starts with everything that the line has read, so that nothing
// from another conversation, however alike its opening, is ever trusted in it.
func (g *gateway) follow(caller string, r *request) line {
	heads := []digest{adapt.DigestOf(g.salt, caller, r.previous)}
	underWay := r.previous != ""
	for _, p := range r.pieces {
		switch p.origin {
		case fromModel, fromToolCall:
			underWay = true
		case fromUser, fromTool, fromOutside:
			heads = append(heads, adapt.DigestOf(string(heads[len(heads)-1][:]), string(p.digest[:])))
		}
	}
	l := line{"gateway-" + strings.ToLower(rand.Text()), underWay}
	if len(heads) == 1 {
		return l
	}
	g.naming.Lock()
	defer g.naming.Unlock()
	for i := len(heads) - 1; i > 0; i-- {
		if known, ok := g.lines.get(heads[i]); ok {
			l = known
			g.lines.remove(heads[i])
			break
		}
	}
	g.lines.put(heads[len(heads)-1], l, len(l.id))
	return l
}

func (c *conversation) key(kind, name string) digest { return adapt.DigestOf(c.id, kind, name) }

func replyDigest(text string) digest {
	return adapt.DigestOf(string(fromModel), strings.TrimSpace(text))
}

// wrote notes a reply's blocks of text as the model's or our own, which need no
// screening when they come back. Clients keep them apart or join them.
func (c *conversation) wrote(blocks ...string) {
	forms := blocks
	if len(blocks) > 1 {
		forms = append([]string{strings.Join(blocks, ""), strings.Join(blocks, "\n"), strings.Join(blocks, "\n\n")}, blocks...)
	}
	for _, text := range forms {
		d := replyDigest(text)
		key := c.key("", string(d[:]))
		// A model that repeats a withheld message does not clear it.
		if _, known := c.screened.get(key); !known {
			c.screened.put(key, outcome{}, 0)
		}
	}
}

// taint tells action rules that the model has read what the firewall has not.
func (c *conversation) taint() error {
	key := c.key("tainted", "")
	if _, done := c.screened.get(key); done {
		return nil
	}
	if err := c.fw.Conversation(c.id).Taint(c.ctx); err != nil {
		return err
	}
	c.screened.put(key, outcome{}, 0)
	return nil
}

const (
	adriftNotice = "[Tollhouse stopped this call, so the tool did not run. It may run only once, and this history " +
		"cannot be matched to its earlier calls. The application must send the " + conversationHeader + " header.]"
	uncheckedNotice = "[Tollhouse stopped this call, so the tool did not run. It could not be checked.]"
)

// authorize returns the notice that stands in for a refused call, or "".
func (c *conversation) authorize(k call, requestID string) string {
	policy := c.fw.Policy()
	if c.adrift && !c.named && len(policy.Actions[k.tool].Once) > 0 && policy.Settings.ActionsMode != tollhouse.ModeLog {
		c.log.Warn("a call with a once rule was refused in a conversation with no id: send "+conversationHeader, "tool", k.tool)
		return adriftNotice
	}
	d, err := c.fw.Authorize(c.ctx, tollhouse.Call{
		Conversation: c.id, Thread: c.thread, Visit: c.visit,
		Tool: k.tool, Args: cmp.Or(k.args, "{}"), ToolCallID: k.id, RequestID: requestID, Unattended: true,
	})
	if err != nil {
		return uncheckedNotice
	}
	if d.Action != tollhouse.ActionPass {
		return cmp.Or(d.Replacement, uncheckedNotice)
	}
	c.calls.put(c.key("call", k.id), call{strings.Clone(k.id), strings.Clone(k.tool), strings.Clone(k.args)}, len(k.id)+len(k.tool)+len(k.args))
	return ""
}
