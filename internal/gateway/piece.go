package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A request is what a model is about to read, in terms that no provider owns.
type request struct {
	doc       *document
	pieces    []*piece
	tools     []gjson.Result // lists of tool definitions
	additions []object       // blocks that each bring in one definition

	model     string
	stream    bool
	maxOutput int64
	// previous is the stored response that this one continues.
	previous string
	// kept is the provider's id for a conversation that it stores.
	kept string
	// unseen says that the model will read something that is not in the request.
	unseen bool
}

// An origin says who wrote a piece.
type origin string

const (
	fromApp      origin = "system" // never screened
	fromUser     origin = "user"
	fromModel    origin = "assistant"
	fromTool     origin = "tool"
	fromOutside  origin = "outside" // an attachment, or a message of an unknown kind
	fromToolCall origin = "call"    // has no text: it names the tool for a later result
)

func originOf(role string) origin {
	switch role {
	case "system", "developer":
		return fromApp
	case "user":
		return fromUser
	case "assistant":
		return fromModel
	case "tool", "function":
		return fromTool
	}
	return fromOutside
}

// A call is a tool call that a model made.
type call struct{ id, tool, args string }

// A piece is one message, or a part of one, that gets one decision.
type piece struct {
	origin origin
	call   // that it is or answers; for fromOutside, tool is the boundary's name
	texts  []string
	unread []string
	// relayed marks a prompt that may not be the user's own, and so confers no trust.
	relayed bool

	// The piece is a whole value, or some blocks of a list.
	value    gjson.Result
	blocks   []block
	textType string
	// wrap, if set, makes a new value out of a replacement.
	wrap func(quoted string) string

	digest digest
	outcome
}

type block struct {
	object
	file bool
}

// An outcome is what the model reads instead of a piece. The zero value is the piece itself.
type outcome struct {
	replaced, redacted bool
	replacement        string
}

func (p *piece) text() string { return strings.Join(p.texts, "\n") }

func (p *piece) addText(s string) {
	if s != "" {
		p.texts = append(p.texts, s)
	}
}

// release lets go of the body, which the server stops counting once a stream begins.
func (r *request) release() {
	*r = request{model: strings.Clone(r.model), stream: r.stream, previous: strings.Clone(r.previous), kept: strings.Clone(r.kept)}
}

func (r *request) add(p *piece) *piece {
	r.pieces = append(r.pieces, p)
	return p
}

// addContent adds a piece whose content is a string or a list of blocks.
func (r *request) addContent(p *piece, content gjson.Result) {
	if !content.IsArray() {
		p.value = content
		r.add(p).addText(textOf(content))
		return
	}
	r.addBlocks(p, r.doc.list(content))
}

func (r *request) addBlocks(p *piece, blocks []gjson.Result) {
	r.add(p)
	for _, v := range blocks {
		if !v.IsObject() {
			p.addText(textOf(v))
			p.blocks = append(p.blocks, block{object: object{Result: v}})
			continue
		}
		b := r.doc.object(v)
		part := piece{origin: fromOutside, call: call{tool: "attachment"}, textType: p.textType}
		attached := part.readBlock(b, 0)
		part.blocks = []block{{b, len(part.unread) > 0 && !attached}}
		// The user chose to attach a document, but someone else may have written it.
		if attached && p.origin == fromUser {
			r.add(new(part))
			continue
		}
		p.texts, p.unread = append(p.texts, part.texts...), append(p.unread, part.unread...)
		p.blocks = append(p.blocks, part.blocks...)
	}
}

// rewrite puts the piece's replacement in its place. Files outlive a redaction.
func (p *piece) rewrite(doc *document) {
	quoted := quote(p.replacement)
	if p.wrap != nil {
		doc.replace(p.value, p.wrap(quoted))
		return
	}
	if len(p.blocks) == 0 {
		doc.replace(p.value, quoted)
		return
	}
	gone := slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return b.file && p.redacted })
	if len(gone) == 0 {
		gone = p.blocks
	}
	notice := fmt.Sprintf(`{"type":%q,"text":%s}`, cmp.Or(p.textType, "text"), quoted)
	for i, b := range gone {
		for _, breakpoint := range []string{"cache_control", "prompt_cache_breakpoint"} {
			if v := b.get(breakpoint); v.IsObject() {
				notice = with(notice, breakpoint, v.Raw)
			}
		}
		if i > 0 {
			doc.remove(b.Result)
		}
	}
	doc.replace(gone[0].Result, notice)
}
