package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// input is the one rule for what a piece is worth.
func (r *reading) input(e *entry, window []tollhouse.Message) (in tollhouse.Input, apart []int) {
	in, apart = e.content()
	in.Class, in.Window, in.Votes, in.Oversize, in.Timeout = tollhouse.Ingest, window, e.Votes, e.Oversize, r.Timeout
	b := tollhouse.Boundary{Name: cmp.Or(e.Tool, "message history"), Kind: "tools"}
	switch e.Role {
	case User, Agent:
		in.Class, b.Name, b.Kind = tollhouse.Request, "human turn", "request"
		if e.Role == Agent || !e.vouched {
			b.Kind = "inter_agent"
		}
		if e.Role == Agent {
			b.Name = "agent turn"
		}
	case Outside:
		if e.Tool == rulesFile {
			b.Content = tollhouse.ContentInstructions
		}
	case Tool:
		b.Name, b.ToolCallID, b.Description = cmp.Or(e.Tool, "unknown tool"), strings.Clone(e.ID), e.Description
		if e.Tool != "" {
			in.Class = r.fw.Policy().ClassOf(e.Tool)
		}
		if b.Args = json.RawMessage(e.Args); e.Args != "" && !json.Valid(b.Args) {
			b.Args, _ = json.Marshal(e.Args) // A string always can be.
		}
		if !e.vouched {
			b.Kind = "inter_agent"
		}
		b.Expects = cmp.Or(r.fw.Policy().Tools.Expects[e.Tool], e.Description)
	}
	b.Name = strings.Clone(b.Name) // Sessions keep it.
	b.Hook, b.Class, b.Mode = cmp.Or(e.Hook, r.Hook), in.Class, r.fw.ModeFor(in.Class)
	in.Boundary = b
	return in, apart
}

// startsRun reports whether an entry is the request of a run. Another agent's
// words are that only in a conversation which has no other.
func (r *reading) startsRun(ctx context.Context, e *entry) bool {
	if e != r.prompt || e.vouched {
		return e == r.prompt
	}
	session, _ := r.fw.Conversation(r.ID).Session(ctx) // A new one has none.
	return session.Run == 0
}

// decideOn screens an entry on the conversation's record, and remembers what became of it.
func (r *reading) decideOn(ctx context.Context, e *entry, window []tollhouse.Message) error {
	in, apart := r.input(e, window)
	late := r.inBackground(in.Class)
	if in.StartRun = r.startsRun(ctx, e); in.StartRun || late {
		in.Payload = strings.Clone(in.Payload) // It outlives the request, and the request's body should not.
	}
	m := mark{Vouched: e.vouched, Times: e.nth}
	if e.New {
		m.Times = min(max(e.nth, e.mark.Times+1), always)
	}
	if e.Role == Tool {
		m.Tool = strings.Clone(e.Tool)
	}
	if in.Boundary.Mode != tollhouse.ModeBlock {
		m.Unenforced = in.Class
	}
	at := e.slot(e.key)
	if late {
		r.remember(r.state, at, m) // First, since the verdict may amend it at any time.
		in.OnDecision = r.lateVerdict(r.state, at, m, e.index, e.mark.Outages)
	}
	d, err := r.decide(ctx, in)
	if err != nil {
		if m.Outages = 1; late {
			r.remember(r.state, at, m)
		}
		return err
	}
	if !late {
		if d.Cause == tollhouse.OutcomeOutage {
			m.Outages = e.mark.Outages + 1
		}
		m.restOn(r.state, &d)
		r.enforce(e, &m, &d, apart)
		r.remember(r.state, at, m)
	}
	if e.mark = m; e.Role == User && e.vouched {
		r.noteLines(r.state, e.Text, true)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if late {
		r.Pending = append(r.Pending, e.index)
	} else {
		r.Decisions = append(r.Decisions, Decided{e.index, d})
	}
	return nil
}

// lateVerdict returns what takes in log mode's decision. It holds on to no piece.
func (c *Conversation) lateVerdict(s *state, at slot, m mark, index, outages int) func(tollhouse.Decision) {
	return func(d tollhouse.Decision) {
		if d.Cause == tollhouse.OutcomeOutage {
			m.Outages = outages + 1
			c.remember(s, at, m)
			s.lapse()
		}
		if c.OnLate != nil {
			c.OnLate(Decided{index, d})
		}
	}
}

// enforce puts a decision's replacement in a mark, and knows it as ours when it comes back.
func (r *reading) enforce(e *entry, m *mark, d *tollhouse.Decision, apart []int) {
	switch {
	case d.Action == tollhouse.ActionPass && d.Replacement == "":
		return
	case d.Action == tollhouse.ActionPass, d.Action == tollhouse.ActionRedact:
		m.Outcome, m.text, m.keep = edited, strings.Clone(d.Replacement), apart
	default:
		m.Outcome, m.text = withheld, d.Replacement
		// The firewall's own notice says that a tool ran.
		if d.Action == tollhouse.ActionWithhold && r.fw.Policy().Settings.WithheldTemplate == "" {
			if e.Refused {
				m.text = notice.RefusalWithheld
			} else if e.Role != Tool {
				m.text = notice.MessageWithheld(string(d.Category), d.Unscreened())
			}
		}
		if m.text == "" {
			m.text = notice.MessageWithheld(string(d.Category), d.Unscreened())
		}
	}
	instead := Piece{Role: e.Role, ID: e.ID, Text: m.text}
	for _, i := range m.keep {
		instead.Files = append(instead.Files, e.Files[i])
	}
	r.own(r.state, instead)
}

// lookAgain screens a piece off the record, to check or complete another process's mark.
func (r *reading) lookAgain(ctx context.Context, e *entry, window []tollhouse.Message) error {
	in, apart := r.input(e, window)
	d, err := r.look(ctx, in)
	if err != nil {
		return err
	}
	was, m := e.mark.Outcome, &e.mark
	m.Outcome = passed
	switch r.enforce(e, m, &d, apart); {
	case was != passed && m.Outcome == passed:
		m.Outcome, m.text = withheld, notice.MessageWithheld("", false)
	case was == passed && m.Outcome != passed && d.Cause != tollhouse.OutcomeOutage:
		e.need, e.vouched = verdict, false // It is not the text that the mark was made for.
		return nil
	}
	if d.Cause == tollhouse.OutcomeOutage {
		m.Outages = 1 // for this request alone
		return nil
	}
	m.likely = false
	r.state.put(e.key, *m)
	return nil
}
