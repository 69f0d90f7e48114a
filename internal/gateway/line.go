package gateway

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

const (
	conversationHeader = "Tollhouse-Conversation"
	threadHeader       = "Tollhouse-Thread"
	tagsHeader         = "Tollhouse-Tags"
	maxID              = 1024
	// A key or a call's id of this length is taken to be random.
	minRandom = 16
	// maxTraced is how many of a history's last replies and calls may lead to its task.
	maxTraced = 8
)

// A line is a conversation's identity.
type line struct {
	ID string `json:"id"`
	// Task is ID, unless the conversation goes on with the work of another.
	Task string `json:"task,omitempty"`
	// Adrift marks a history that was already under way, and whose task is unknown.
	Adrift bool `json:"adrift,omitempty"`
}

// A sender is who sent a request, and what it called it.
type sender struct {
	id, thread, tags string
	// session is the id that a coding agent gives all the calls of one sitting.
	session string
	// coder says that the request is Claude Code's or Codex's, and delegated that it is a sub-agent's.
	coder, delegated bool
	// key and user tell apart the clients that name no conversation.
	key, user string
}

var coderHeaders = []string{"X-Claude-Code-Session-Id", "X-Codex-Turn-Metadata"}

// readSender takes in the headers that name a conversation: ours, Claude Code's, Codex's and OpenCode's.
func readSender(header func(string) string, key ...string) sender {
	k := sender{id: header(conversationHeader), thread: header(threadHeader), tags: header(tagsHeader), key: strings.Join(key, "\n")}
	k.coder = slices.ContainsFunc(coderHeaders, func(name string) bool { return header(name) != "" })
	k.delegated = header("X-Claude-Code-Agent-Id") != "" || header("X-Openai-Subagent") != ""
	if k.id == "" {
		k.session = cmp.Or(header("X-Claude-Code-Session-Id"), header("Session-Id"), header("X-Session-Id"))
		if k.id = k.session; k.id != "" {
			k.id = cmp.Or(header("Thread-Id"), k.id)
		}
	}
	return k
}

// keyless reports whether the sender's key could be guessed, as that for a local server can.
func (k sender) keyless() bool { return len(strings.TrimSpace(k.key)) < minRandom }

func storedKey(id string) linkKey { return linkKey{Digest: turn.DigestOf("stored", id)} }

// identify finds the conversation that a request belongs to.
func (c *conversation) identify(r *request) error {
	id := cmp.Or(c.client.id, r.kept)
	if max(len(id), len(c.client.thread), len(c.client.session), len(r.previous)) > maxID {
		return errors.New("a conversation, thread or response id is longer than 1024 bytes: use a shorter one")
	}
	if _, err := ledger.ParseTags(c.client.tags); err != nil {
		return fmt.Errorf("%s: %w", tagsHeader, err)
	}
	c.line = line{ID: strings.Clone(id), Task: c.client.session}
	if r.previous != "" {
		if id == "" {
			c.line = r.before.line
		}
		r.unseen = r.unseen || r.before.ID == "" || r.before.ID != c.line.ID
	}
	if c.followed = c.line.ID == ""; c.followed {
		c.line = c.follow(r)
	}
	c.open()
	return nil
}

func (c *conversation) tags() ledger.Tags {
	tags, _ := ledger.ParseTags(c.client.tags) // identify has checked them.
	return tags
}

func (c *conversation) open() {
	c.turn = turn.Of(c.fw, c.line.ID)
	c.turn.Thread, c.turn.Hook = cmp.Or(c.client.thread, c.line.Task, c.line.ID), "gateway"
	if c.followed {
		caller := turn.DigestOf(c.client.key, c.client.user)
		c.turn.Caller = string(caller[:])
	}
}

// A head sums up all that a history has given the model to read, up to some piece.
type head struct {
	all, last turn.Digest
	// size is that of the text and lastSize that of its last piece.
	size, lastSize int
	underWay       bool
}

func (c *conversation) keyOf(size int, parts ...string) linkKey {
	return linkKey{turn.DigestOf(append(parts, c.client.key, c.client.user)...), size < turn.Short && c.client.keyless()}
}

func (c *conversation) headKey(h head) linkKey { return c.keyOf(h.size, "head", string(h.all[:])) }

// heads returns the head before each piece, and then the last.
func (r *request) heads() []head {
	h := head{all: turn.DigestOf(r.previous), underWay: r.previous != ""}
	if r.skipped != nil {
		h = r.skipped.head
	}
	heads := append(make([]head, 0, len(r.parts)+1), h)
	for _, p := range r.parts {
		switch {
		case p.byModel():
			h.underWay = true
		case p.Role != turn.System && (p.Text != "" || len(p.Files) > 0):
			h.last = turn.DigestOf(p.ID, p.Text)
			h.all, h.size, h.lastSize = turn.DigestOf(string(h.all[:]), string(h.last[:])), h.size+len(p.Text), len(p.Text)
		}
		heads = append(heads, h)
	}
	return heads
}

// follow names a conversation that came with no id. A request continues a line
// only if it holds the last that the line has read, so that nothing from another
// conversation, however alike its opening, is ever trusted in it.
func (c *conversation) follow(r *request) line {
	heads := r.heads()
	c.head = heads[len(heads)-1]
	l := line{ID: "gateway-" + strings.ToLower(rand.Text()), Adrift: c.head.underWay}
	if c.head.last == (turn.Digest{}) {
		return l
	}
	c.naming.Lock()
	defer c.naming.Unlock()
	from, known := c.extends(r, heads)
	if known.ID == "" && l.Adrift {
		from, known = c.trace(r, heads)
	}
	switch {
	case from != linkKey{}:
		if l = known.line; from == c.headKey(c.head) {
			return l
		}
		c.setLink(from, link{})
	case known.ID != "":
		l.Task, l.Adrift = cmp.Or(known.Task, known.ID), known.Adrift
	}
	c.setLink(c.headKey(c.head), link{line: l})
	return l
}

// extends finds the line with whose whole history the request starts.
func (c *conversation) extends(r *request, heads []head) (linkKey, link) {
	answered := false
	for i, h := range slices.Backward(heads) {
		// Another replica's line would end where the model last spoke, or here if this is a retry.
		likely := i == len(heads)-1 && h.underWay || !answered && i < len(r.parts) && r.parts[i].byModel()
		answered = answered || i < len(r.parts) && r.parts[i].byModel()
		if h.last == (turn.Digest{}) || !likely && i < len(r.parts) && heads[i+1].all == h.all {
			continue
		}
		key := c.headKey(h)
		if local, _ := c.links.get(key.Digest); likely || local.ID != "" {
			if known, ok := c.link(c.ctx, key); ok {
				return key, known
			}
		}
	}
	return linkKey{}, link{}
}

// trace finds the line of a history that was trimmed or edited, by a reply or
// call that came through here. Only the random id of the line's latest call
// shows that it is the same conversation, and then the line's head is returned too.
func (c *conversation) trace(r *request, heads []head) (linkKey, link) {
	tried := 0
	for i, p := range slices.Backward(r.parts) {
		if !p.byModel() || p.Text == "" && p.ID == "" {
			continue
		} else if tried++; tried > maxTraced {
			break
		}
		key := c.replyKey(heads[i], p.Text)
		if p.Role == turn.ToolCall {
			key = c.callKey(heads[i], p.ID)
		}
		known, ok := c.link(c.ctx, key)
		if !ok {
			continue
		}
		if len(known.Head) == len(key.Digest) {
			from := linkKey{Digest: turn.Digest(known.Head)}
			if latest, _ := c.link(c.ctx, from); latest.ID == known.ID {
				return from, known
			}
		}
		return linkKey{}, known
	}
	return linkKey{}, link{}
}

// replyKey tells a short reply by what it answered too, unless that was trimmed
// away. An example in a prompt is then not taken for one.
func (c *conversation) replyKey(after head, text string) linkKey {
	if text = strings.TrimSpace(text); len(text) >= turn.Short {
		after = head{}
	}
	return c.keyOf(len(text)+after.lastSize, "reply", string(after.last[:]), text)
}

func (c *conversation) callKey(after head, id string) linkKey {
	if len(id) < minRandom {
		return c.replyKey(after, "call "+id)
	}
	return c.keyOf(turn.Short, "call", id)
}

// leaveTrail lets a later history that holds this reply find its line.
func (c *conversation) leaveTrail(texts []string, calls []turn.Call) {
	if !c.followed {
		return
	}
	for _, after := range []head{c.head, {}} {
		for _, text := range texts {
			c.setLink(c.replyKey(after, text), link{line: c.line})
		}
		for _, k := range calls {
			l := link{line: c.line}
			if key := c.headKey(c.head); len(k.ID) >= minRandom && (!key.guessable || c.fw.Ledger() == nil) {
				l.Head = key.Digest[:]
			}
			c.setLink(c.callKey(after, k.ID), l)
		}
	}
}
