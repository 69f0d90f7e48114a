package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A conversation is the turn layer as one request sees it.
type conversation struct {
	*gateway
	ctx    context.Context
	client sender
	line   line
	turn   *turn.Conversation
	// followed says that the line was found by its history, whose head this is.
	followed bool
	head     head
	offered  offer
}

// screen edits a request to hold what the model may read. If its prompt is
// rejected, it returns the words with which to answer it.
func (c *conversation) screen(r *request) (rejection string, err error) {
	req, base := turn.Request{Pieces: make([]turn.Piece, len(r.parts)), Unseen: r.unseen}, 0
	if r.skipped != nil {
		req.After, base = r.skipped.seen, r.skipped.parts
	}
	relayed := c.relayed(r)
	for i, p := range r.parts {
		piece := &req.Pieces[i]
		if *piece = p.Piece; p.Role == turn.User {
			// Each request then holds only what is new, so a second "yes" is a second prompt.
			piece.ID = r.previous
		}
		if p.Role == turn.User && relayed {
			piece.Role = turn.Agent
		}
	}
	cut, skippable := r.cut()
	if skippable {
		req.Unsettled = len(r.parts) - cut.parts
	}
	c.turn.NoteLinks(r.system)
	got, err := c.turn.Screen(c.ctx, req)
	if err != nil || got.Rejection != "" {
		return got.Rejection, err
	}
	for _, change := range got.Changes {
		if change.Piece >= base {
			r.parts[change.Piece-base].rewrite(r.doc, change)
		}
	}
	noted, err := c.screenNotes(r)
	if err != nil {
		return "", err
	}
	settled, err := c.screenTools(r)
	if r.files = got.Size.Files; skippable && settled && noted {
		r.seen = got.Seen
	}
	return "", cmp.Or(err, r.doc.err)
}

// screenNotes edits what a coding agent added, and reports whether all of it has a verdict.
func (c *conversation) screenNotes(r *request) (bool, error) {
	all := true
	for _, p := range r.parts {
		if !p.notes {
			continue
		}
		readable, settled, err := c.turn.Notes(c.ctx, p.Text)
		if err != nil {
			return false, err
		}
		if all = all && settled; readable != p.Text {
			p.rewrite(r.doc, turn.Change{Text: readable, Partial: true})
		}
	}
	return all, nil
}

// relayed reports whether a request's user messages are another agent's. Coding
// agents send what their tools ask of a model, such as to sum up a page, under
// the session's id: it comes as a new history while a call awaits its result.
func (c *conversation) relayed(r *request) bool {
	if c.client.session == "" {
		return c.client.delegated
	}
	key := turn.DigestOf(c.line.ID)
	open, _ := c.awaited.get(key)
	underWay := r.skipped != nil && r.skipped.head.underWay || r.previous != "" || slices.ContainsFunc(r.parts, (*part).byModel)
	if !underWay || len(open) == 0 {
		return c.client.delegated || len(open) > 0
	}
	open = slices.DeleteFunc(slices.Clone(open), func(id string) bool {
		return slices.ContainsFunc(r.parts, func(p *part) bool { return p.Role == turn.Tool && p.ID == id })
	})
	c.awaited.put(key, open, 64*len(open))
	return c.client.delegated
}

// await notes the calls whose results have yet to come.
func (c *conversation) await(id string) {
	if key := turn.DigestOf(c.line.ID); c.client.session != "" {
		open, _ := c.awaited.get(key)
		open = append(slices.Clone(open[max(0, len(open)-63):]), strings.Clone(id))
		c.awaited.put(key, open, 64*len(open))
	}
}
