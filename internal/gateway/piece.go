package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A request is what a model is about to read, and where each piece of it stands in the body.
type request struct {
	doc       *document
	parts     []*part
	tools     []toolList
	additions []object // blocks that each bring in one definition

	// coder says that a coding agent sent the request.
	coder bool
	// system is the JSON of a system prompt that is no message.
	system string

	// starts has the place of each message. Those of skipped are not in doc.
	starts  []start
	skipped *prefix
	seen    string // stands for the messages before the cut
	files   int

	settings
	// before is what is known of the previous response.
	before link
	// unseen says that the model will read something that is not in the request.
	unseen bool
}

// settings are what is still needed of a request once it has gone upstream.
type settings struct {
	model, tier string
	stream      bool
	maxOutput   int64
	// previous is the stored response that this one continues.
	previous string
	// kept is the provider's id for a conversation that it stores.
	kept string
	// stored says that the provider will keep the reply, for a later request to continue.
	stored bool
	// strict says that the client cannot take a notice for an answer: it wants
	// JSON, a call or a summary to keep.
	strict bool
}

// release lets go of the body, which the server stops counting once a stream begins.
func (r *request) release() {
	s := r.settings
	for _, field := range []*string{&s.model, &s.tier, &s.previous, &s.kept} {
		*field = strings.Clone(*field)
	}
	*r = request{settings: s}
}

func roleOf(role string) turn.Role {
	switch role {
	case "system", "developer":
		return turn.System
	case "user":
		return turn.User
	case "assistant":
		return turn.Assistant
	case "tool", "function":
		return turn.Tool
	}
	return turn.Outside
}

// A call is a tool call that a model made.
type call struct {
	id, tool, args string
	// freeForm says that args is the tool's input, and not JSON.
	freeForm bool
}

// arguments returns what the action rules read.
func (k call) arguments() string {
	if k.freeForm {
		return `{"input":` + quote(k.args) + `}`
	}
	return cmp.Or(k.args, "{}")
}

// A part is a piece, and its place in the body: a whole value, or some blocks of a list.
type part struct {
	turn.Piece
	texts []string // that Text joins
	// notes marks what a coding agent added, which quotes others.
	notes bool

	value    gjson.Result
	blocks   []block
	textType string
	// wrap, if set, makes a new value out of a replacement.
	wrap func(quoted string) string

	change *turn.Change
}

type block struct {
	object
	// file is the index of the piece's file, if the block holds that alone, or -1.
	file int
}

func newPart(role turn.Role, id, tool string) *part {
	return &part{Piece: turn.Piece{Role: role, ID: id, Tool: tool}}
}

func (p *part) byModel() bool { return p.Role == turn.Assistant || p.Role == turn.ToolCall }

func (p *part) addText(s string) {
	if s != "" {
		p.texts = append(p.texts, s)
	}
}

func (p *part) addUnread(kind string) *part {
	p.Files = append(p.Files, turn.File{MediaType: kind})
	return p
}

func (r *request) add(p *part) *part {
	r.parts = append(r.parts, p)
	return p
}

func (r *request) addCall(k call) { r.add(newPart(turn.ToolCall, k.id, k.tool)).Args = k.arguments() }

// done finishes the reading of a request.
func (r *request) done() (*request, error) {
	for _, p := range r.parts {
		p.Text = strings.Join(p.texts, "\n")
	}
	return r, r.doc.err
}

// addContent adds a piece whose content is a string or a list of blocks.
func (r *request) addContent(p *part, content gjson.Result) {
	if !content.IsArray() {
		text := textOf(content)
		p = cmp.Or(r.apart(p, text), p)
		p.value = content
		r.add(p).addText(text)
		return
	}
	r.addBlocks(p, r.doc.list(content))
}

// apart returns a piece for a text in p's message, if someone else wrote it.
func (r *request) apart(p *part, text string) *part {
	if p.Role != turn.User && p.Role != turn.System || p.notes {
		return nil
	}
	author, boundary := turn.Author(text)
	switch {
	case author == turn.User, p.Role == turn.System && (author != turn.System || !r.coder):
		return nil
	case !r.coder: // Anyone can type these openings, and must not be screened more gently for it.
		return newPart(turn.Agent, "", "")
	}
	other := newPart(author, "", boundary)
	other.notes = author == turn.System
	return other
}

// addBlocks adds a piece, and ahead of it what its message holds that is someone else's.
func (r *request) addBlocks(p *part, blocks []gjson.Result) {
	for _, v := range blocks {
		if !v.IsObject() {
			p.addText(textOf(v))
			p.blocks = append(p.blocks, block{object{Result: v}, -1})
			continue
		}
		b, one := block{r.doc.object(v), -1}, newPart(p.Role, "", "")
		attached := one.readBlock(b.object, 0)
		into := r.apart(p, b.str("text"))
		if attached && p.Role == turn.User { // The user chose to attach a document, but someone else may have written it.
			into = newPart(turn.Outside, "", turn.Attachment)
		}
		switch {
		case into != nil:
			r.add(into)
		case r.coder && p.Role == turn.User && len(p.texts) > 0 && len(one.texts) > 0:
			// Claude Code sends a prompt that got no answer, such as a rejected one, in one message with the next.
			r.add(p)
			p = &part{Piece: turn.Piece{Role: p.Role}, textType: p.textType}
			fallthrough
		default:
			into = p
		}
		if len(one.Files) == 1 && len(one.texts) == 0 {
			b.file = len(into.Files)
		}
		into.texts, into.Files = append(into.texts, one.texts...), append(into.Files, one.Files...)
		into.blocks, into.textType = append(into.blocks, b), p.textType
	}
	r.add(p)
}

// fileBytes returns how much of the body holds files that count apart in an estimate.
func (p *part) fileBytes() (n int) {
	if slices.ContainsFunc(p.Files, func(f turn.File) bool { return f.Data == "" || !strings.HasPrefix(f.MediaType, "text/") }) {
		for _, b := range p.blocks {
			if b.file >= 0 || p.Role == turn.Outside {
				n += len(b.Raw)
			}
		}
	}
	return n
}

// rewrite puts the piece's replacement in its place.
func (p *part) rewrite(doc *document, change turn.Change) {
	p.change = &change
	quoted := quote(change.Text)
	if p.wrap != nil {
		doc.replace(p.value, p.wrap(quoted))
		return
	}
	if len(p.blocks) == 0 {
		doc.replace(p.value, quoted)
		return
	}
	gone := slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return slices.Contains(change.KeepFiles, b.file) })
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

// body returns the request as it goes upstream. whole is the body as it came.
func (r *request) body(whole string) string {
	edits := r.edits(len(r.doc.source) + 1)
	if r.skipped == nil {
		whole = r.doc.source
	}
	body := splice(whole, edits)
	// Providers refuse an empty list of tools, and a choice among none.
	emptied := slices.ContainsFunc(edits, func(e edit) bool { return e.text == "[]" })
	if emptied && gjson.Get(body, "tools").Raw == "[]" {
		body = without(body, "tools", "tool_choice", "parallel_tool_calls")
	}
	return body
}
