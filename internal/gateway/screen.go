package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
)

const (
	windowMessages = 12
	windowBytes    = 2000
	windowReach    = 200 // pieces that are looked through for those messages
	sideBySide     = 8   // crossings that are judged at once, since a judge takes its time
)

// screen gives each piece its outcome and edits the request to match. If the
// last prompt is rejected, it returns the words with which to answer it.
func (c *conversation) screen(r *request) (rejection *piece, err error) {
	done, err := c.takeTurn(c.ctx, c.id)
	if err != nil {
		return nil, err
	}
	defer done()

	fresh, keys, err := c.sift(r)
	if err != nil {
		return nil, err
	}
	prompt := r.lastPrompt()
	for len(fresh) > 0 {
		n := 1
		for n < len(fresh) && fresh[n] == fresh[0]+n && r.pieces[fresh[0]].origin == fromTool && r.pieces[fresh[n]].origin == fromTool {
			n++
		}
		earlier := window(r.pieces[:fresh[0]])
		err := each(fresh[:n], func(i int) error {
			p := r.pieces[i]
			in := c.crossing(p)
			in.Window, in.StartRun = earlier, p == prompt
			return c.decide(p, keys[i], in)
		})
		if err != nil {
			return nil, err
		}
		fresh = fresh[n:]
	}
	if prompt != nil && prompt.replaced {
		c.wrote(prompt.replacement)
		return prompt, nil
	}
	for _, p := range r.pieces {
		if p.replaced {
			p.rewrite(r.doc)
		}
	}
	return nil, cmp.Or(c.screenTools(r), r.doc.err)
}

// sift fills in the outcomes that are known, lists the pieces that are new, and
// tells action rules how much of the history is accounted for.
func (c *conversation) sift(r *request) (fresh []int, keys []digest, err error) {
	keys = make([]digest, len(r.pieces))
	repeats := make(map[digest]int, len(r.pieces))
	unseen, resumed := r.unseen, r.previous != ""
	for i, p := range r.pieces {
		if p.origin == fromToolCall {
			_, known := c.calls.get(c.key("call", p.id))
			unseen, resumed = unseen || !known, true
		}
		if p.origin == fromApp || len(p.texts)+len(p.unread) == 0 {
			continue
		}
		// A second "yes" is a second prompt.
		place := ""
		if p.origin != fromModel {
			place = strconv.Itoa(repeats[p.digest]) + " " + r.previous
			repeats[p.digest]++
		}
		keys[i] = c.key(place, string(p.digest[:]))
		var known bool
		if p.outcome, known = c.screened.get(keys[i]); known {
			resumed = true
		} else {
			fresh = append(fresh, i)
			unseen = unseen || p.origin == fromModel
		}
	}
	if unseen {
		err = c.taint()
	}
	if err == nil && resumed && len(fresh) > 0 {
		err = c.fw.Conversation(c.id).Resume(c.ctx)
	}
	return fresh, keys, err
}

// lastPrompt returns the user's words that the model is asked to answer, if any.
func (r *request) lastPrompt() *piece {
	for _, p := range slices.Backward(r.pieces) {
		switch {
		case p.origin == fromUser && len(p.texts)+len(p.unread) > 0:
			return p
		case p.origin == fromModel, p.origin == fromTool, p.origin == fromToolCall:
			return nil
		}
	}
	return nil
}

func (c *conversation) crossing(p *piece) tollhouse.Input {
	in := tollhouse.Input{Payload: p.text(), Unread: p.unread, Class: tollhouse.Ingest}
	in.Boundary = tollhouse.Boundary{Name: cmp.Or(p.tool, "message history"), Kind: "tools"}
	switch p.origin {
	case fromUser:
		in.Class, in.Boundary = tollhouse.Request, tollhouse.Boundary{Name: "human turn", Kind: "request"}
		if p.relayed {
			in.Boundary.Kind = "inter_agent"
		}
	case fromTool:
		k := p.call
		if k.args == "" {
			// The call is in a response that the provider keeps, or was trimmed away.
			if made, ok := c.calls.get(c.key("call", p.id)); ok && (k.tool == "" || k.tool == made.tool) {
				k = made
			}
		}
		if k.tool != "" {
			in.Class = c.fw.Policy().ClassOf(k.tool)
		}
		in.Boundary.Name, in.Boundary.ToolCallID = cmp.Or(k.tool, "unknown tool"), strings.Clone(p.id)
		if in.Boundary.Args = json.RawMessage(k.args); k.args != "" && !json.Valid(in.Boundary.Args) {
			in.Boundary.Args = json.RawMessage(quote(k.args))
		}
	}
	in.Boundary.Name = strings.Clone(in.Boundary.Name) // Sessions keep it.
	return in
}

// decide screens a piece on the conversation's record, and remembers the outcome.
func (c *conversation) decide(p *piece, key digest, in tollhouse.Input) error {
	in.Thread, in.Visit = c.thread, c.visit
	in.Boundary.Hook, in.Boundary.Class, in.Boundary.Mode = "gateway", in.Class, c.fw.ModeFor(in.Class)
	if in.StartRun || in.Boundary.Mode == tollhouse.ModeLog {
		in.Payload = strings.Clone(in.Payload) // It outlives the request, and the body should not.
	}
	d, err := c.fw.Conversation(c.id).Screen(c.ctx, in)
	if err != nil {
		return err
	}
	if d.Action != tollhouse.ActionPass && in.Payload != "" {
		p.outcome = outcome{true, d.Action == tollhouse.ActionRedact, d.Replacement}
		if p.origin != fromUser && p.origin != fromTool {
			p.replacement = adapt.Instead(d)
		}
	}
	c.screened.put(key, p.outcome, len(p.replacement))
	return nil
}

// window returns the last of the earlier messages, as the model reads them.
func window(earlier []*piece) (messages []tollhouse.Message) {
	for _, p := range slices.Backward(earlier[max(0, len(earlier)-windowReach):]) {
		if p.origin == fromApp || len(p.texts) == 0 {
			continue
		}
		m := tollhouse.Message{Role: string(p.origin), Content: p.replacement}
		if p.origin == fromOutside {
			m.Role = string(fromTool)
		}
		if !p.replaced {
			m.Content = p.text()
		}
		m.Content = strings.Clone(strings.ToValidUTF8(m.Content[:min(len(m.Content), windowBytes)], ""))
		if messages = append(messages, m); len(messages) == windowMessages {
			break
		}
	}
	slices.Reverse(messages)
	return messages
}

func each[T any](items []T, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, item := range items {
		group.Go(func() (err error) {
			// net/http recovers only on a request's own goroutine.
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("screening failed with a %T: please report it", cause)
				}
			}()
			return do(item)
		})
	}
	return group.Wait()
}
