package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// readBlock takes in one content block of any of the APIs, and reports whether
// it holds a document.
func (p *part) readBlock(b object, depth int) (attached bool) {
	p.addText(b.str("text"))
	plain := len(p.texts)
	switch kind := b.str("type"); kind {
	case "text", "input_text", "output_text":
	case "refusal":
		p.addText(b.str("refusal"))
		return false
	case "image", "image_url", "input_image", "computer_screenshot":
		// LiteLLM and others take a PDF in an image's place.
		url := b.get("image_url")
		if url.IsObject() {
			url = b.child("image_url").get("url")
		}
		p.Files = append(p.Files, turn.Linked("", "image", textOf(url)))
	case "input_audio":
		p.addUnread("audio")
	case "container_upload":
		p.addUnread("file")
	case "file", "input_file":
		if kind == "file" {
			b = b.child("file")
		}
		file := turn.File{Name: b.str("filename"), Data: b.str("file_data")}
		if url := cmp.Or(file.Data, b.str("file_url"), b.str("file_id")); file.Data == "" || strings.HasPrefix(url, "data:") {
			file = turn.Linked(file.Name, "", url)
		}
		if file.Data == "" {
			p.addText(file.Name)
		}
		p.Files = append(p.Files, file)
	case "document":
		p.addText(b.str("title"))
		p.addText(b.str("context"))
		switch source := b.child("source"); source.str("type") {
		case "text":
			p.addText(source.str("data"))
		case "content":
			p.readInner(source, depth)
		case "url":
			p.Files = append(p.Files, turn.Linked("", "", source.str("url")))
		default:
			p.Files = append(p.Files, turn.File{MediaType: source.str("media_type"), Data: source.str("data")})
		}
	case "search_result":
		p.addText(b.str("title"))
		p.addText(b.str("source"))
		p.readInner(b, depth)
	default:
		if p.Role != turn.Assistant || kind != "thinking" && kind != "reasoning" {
			p.addText(b.Raw)
		}
	}
	return len(p.texts) > plain || slices.ContainsFunc(p.Files, func(f turn.File) bool { return f.Data != "" })
}

func (p *part) readInner(parent object, depth int) {
	content := parent.get("content")
	if !content.IsArray() || depth > 2 {
		p.addText(textOf(content))
		return
	}
	for _, v := range parent.doc.list(content) {
		p.readBlock(parent.doc.object(v), depth+1)
	}
}
