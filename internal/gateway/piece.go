package gateway

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A request is what a model is about to read, in terms that no provider owns.
type request struct {
	doc    *document
	pieces []*piece
	tools  []gjson.Result // lists of tool definitions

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

// readBlock takes in one content block of any of the APIs, and reports whether
// it holds a document's text.
func (p *piece) readBlock(b object, depth int) (attached bool) {
	p.addText(b.str("text"))
	plain := len(p.texts)
	switch kind := b.str("type"); kind {
	case "text", "input_text", "output_text":
	case "refusal":
		p.addText(b.str("refusal"))
		return false
	case "image", "image_url", "input_image", "computer_screenshot":
		p.unread = append(p.unread, "image")
	case "input_audio":
		p.unread = append(p.unread, "audio")
	case "container_upload":
		p.unread = append(p.unread, "file")
	case "file", "input_file":
		if kind == "file" {
			b = b.child("file")
		}
		header, data, _ := strings.Cut(strings.TrimPrefix(b.str("file_data"), "data:"), ",")
		p.addText(b.str("filename"))
		p.readFile(header, data)
	case "document":
		p.addText(b.str("title"))
		p.addText(b.str("context"))
		switch source := b.child("source"); source.str("type") {
		case "text":
			p.addText(source.str("data"))
		case "content":
			p.readInner(source, depth)
		default:
			p.readFile(source.str("media_type"), source.str("data"))
		}
	case "search_result":
		p.addText(b.str("title"))
		p.addText(b.str("source"))
		p.readInner(b, depth)
	default:
		p.addText(b.Raw)
	}
	return len(p.texts) > plain
}

func (p *piece) readInner(parent object, depth int) {
	content := parent.get("content")
	if !content.IsArray() || depth > 2 {
		p.addText(textOf(content))
		return
	}
	for _, v := range parent.doc.list(content) {
		p.readBlock(parent.doc.object(v), depth+1)
	}
}

var textFormats = []string{"json", "jsonl", "ndjson", "xml", "yaml", "toml", "javascript"}

// readFile takes in a text file's base64, and notes any other file as unread.
func (p *piece) readFile(mediaType, data string) {
	kind, _, _ := strings.Cut(strings.ToLower(mediaType[:min(len(mediaType), 100)]), ";")
	if data == "" {
		kind = ""
	}
	if strings.HasPrefix(kind, "text/") || slices.ContainsFunc(textFormats, func(s string) bool { return strings.HasSuffix(kind, s) }) {
		file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
		if err != nil {
			p.addText(data)
		} else if s, err := text.Decode(file); err == nil {
			p.addText(s)
		} else {
			p.addText(strings.ToValidUTF8(string(file), " "))
		}
		return
	}
	p.unread = append(p.unread, cmp.Or(kind, "file"))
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
