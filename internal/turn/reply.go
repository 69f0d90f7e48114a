package turn

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
)

// A Reply is what a model writes in one call. All its text goes through Write,
// whole or as it streams.
type Reply struct {
	c     *Conversation
	parts map[int64]*part
	size  int

	reasoning *Reply
}

// A part is one text of a reply, as the model wrote it and as the client gets it.
type part struct {
	filter         *tollhouse.ReplyFilter
	written, shown strings.Builder
}

// Reply begins a reply.
func (c *Conversation) Reply() *Reply { return &Reply{c: c, parts: map[int64]*part{}} }

// Reasoning returns what takes the model's reasoning, which is filtered like
// the reply and is no part of it. The reply's End ends it.
func (r *Reply) Reasoning() *Reply {
	if r.reasoning == nil {
		r.reasoning = r.c.Reply()
	}
	return r.reasoning
}

// Write adds text to one of the reply's parts, which are numbered in their
// order, and returns what the client may be sent now.
func (r *Reply) Write(index int64, text string) string {
	if text == "" {
		return ""
	}
	p := r.parts[index]
	if p == nil {
		// The filter's one read of the ledger gives up by itself.
		p = &part{filter: r.c.fw.Conversation(r.c.ID).FilterReply(context.Background())}
		r.parts[index] = p
	}
	p.written.WriteString(text)
	r.size += len(text)
	text = p.filter.Write(text)
	p.shown.WriteString(text)
	return text
}

// Close ends a part, and returns what Write held back of it.
func (r *Reply) Close(index int64) (held string) {
	if p := r.parts[index]; p != nil {
		held = p.filter.Close()
		p.shown.WriteString(held)
	}
	return held
}

// Whole returns a part as the client may have it. Some or all of it may have been streamed.
func (r *Reply) Whole(index int64, text string) string {
	if streamed := r.parts[index]; streamed != nil {
		r.size -= streamed.written.Len()
		delete(r.parts, index)
	}
	return r.Write(index, text) + r.Close(index)
}

// Len returns how many bytes were written.
func (r *Reply) Len() int { return r.size }

// Parts returns how many parts have text.
func (r *Reply) Parts() int { return len(r.parts) }

// Texts returns a part so far, as the model wrote it and as the client got it.
func (r *Reply) Texts(index int64) (written, shown string) {
	if p := r.parts[index]; p != nil {
		return p.written.String(), p.shown.String()
	}
	return "", ""
}

// Call notes a call as the model's own. With no tool, id names some other item
// of the reply, to which a later history may refer.
func (r *Reply) Call(id, tool, args string) {
	s := r.c.state()
	r.c.noteCall(s, Piece{Role: ToolCall, ID: id, Tool: tool, Args: args}, true)
	// An argument may come back as the prompt of another agent.
	var texts []string
	for _, v := range gjson.Parse(args).ForEach {
		texts = append(texts, v.Str)
	}
	r.c.noteLines(s, strings.Join(texts, "\n"), false)
}

// Forms returns the texts as which the reply may come back: clients keep its parts apart or join them.
func (r *Reply) Forms() []string {
	var parts []string
	for _, i := range slices.Sorted(maps.Keys(r.parts)) {
		parts = append(parts, r.parts[i].shown.String())
	}
	if len(parts) < 2 {
		return parts
	}
	return append(parts, strings.Join(parts, ""), strings.Join(parts, "\n"), strings.Join(parts, "\n\n"))
}

// End notes the text as the model's own: it is not screened when it comes back
// as such, and is not the user's when it comes back in the user's role. Call it
// before the reply's last byte, since the next turn may go to another replica.
// It returns the decisions on the parts that held a leak.
func (r *Reply) End(ctx context.Context) (decided []Decided) {
	s := r.c.state()
	for _, d := range r.Reasoning().judge(ctx, "reasoning") {
		decided = append(decided, d)
		written, shown := r.reasoning.Texts(int64(d.Piece))
		s.put(reasoningKey(shown), mark{text: written})
	}
	for _, d := range r.judge(ctx, "reply") {
		decided = append(decided, d)
		r.c.own(s, Piece{Role: Assistant, Text: r.parts[int64(d.Piece)].written.String()})
	}
	for i, text := range r.Forms() {
		if r.c.own(s, Piece{Role: Assistant, Text: text}); i < len(r.parts) {
			r.c.noteLines(s, text, false)
		}
	}
	r.c.Sync(ctx)
	return decided
}

// judge closes the parts, and returns the decisions on those that held a leak.
// A text that several parts repeat is on the record once.
func (r *Reply) judge(ctx context.Context, boundary string) (decided []Decided) {
	made := map[string]tollhouse.Decision{}
	for _, i := range slices.Sorted(maps.Keys(r.parts)) {
		r.Close(i)
		in := tollhouse.Input{Payload: r.parts[i].written.String(), Class: tollhouse.Reply}
		in.Boundary = tollhouse.Boundary{Name: boundary, Kind: "reply", Hook: r.c.Hook, Class: in.Class, Mode: r.c.fw.ModeFor(in.Class)}
		if late := r.c.OnLate; late != nil && r.c.inBackground(in.Class) {
			in.OnDecision = func(d tollhouse.Decision) { late(Decided{-1, d}) }
		}
		d, repeated := made[in.Payload]
		if !repeated {
			// It is recorded even if the client has gone, which is the only way to fail.
			d, _ = r.c.decide(context.WithoutCancel(ctx), in)
		}
		if made[in.Payload] = d; d.Verdict == tollhouse.Block {
			decided = append(decided, Decided{int(i), d})
		}
	}
	return decided
}

func reasoningKey(shown string) Digest { return DigestOf(string(Reasoning), shown) }

// AsWritten returns reasoning as the model wrote it, if this process filtered
// it. A provider that signs its reasoning may refuse any other words.
func (c *Conversation) AsWritten(shown string) string {
	if m, filtered := c.state().get(reasoningKey(shown)); filtered {
		return m.text
	}
	return shown
}

// Replied takes in a whole reply. Pieces that are not the model's, such as
// what the provider's own tools gave it, are screened.
func (c *Conversation) Replied(ctx context.Context, pieces []Piece) (Screened, error) {
	r, others := c.Reply(), make([]Piece, len(pieces))
	for i, p := range pieces {
		switch p.Role {
		case Assistant:
			if r.Write(int64(i), p.Text); len(p.Files) > 0 {
				c.Vouch(p)
			}
		case Reasoning:
			r.Reasoning().Write(int64(i), p.Text)
		case ToolCall:
			r.Call(p.ID, p.Tool, p.Args)
		default:
			others[i] = p
		}
	}
	screened, err := c.Result(ctx, others...)
	for _, d := range r.End(ctx) {
		if screened.Decisions = append(screened.Decisions, d); d.Decision.Action != tollhouse.ActionPass {
			change := Change{Piece: d.Piece, Text: d.Decision.Replacement, Partial: true}
			for i := range pieces[d.Piece].Files {
				change.KeepFiles = append(change.KeepFiles, i)
			}
			screened.Changes = append(screened.Changes, change)
		}
	}
	return screened, err
}
