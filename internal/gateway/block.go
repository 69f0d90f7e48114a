package gateway

import (
	"strings"

	"github.com/tollhouse/tollhouse/internal/adapt"
)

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
		header, data, isURL := strings.Cut(strings.TrimPrefix(b.str("file_data"), "data:"), ",")
		if !isURL {
			header, data = "", header
		}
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

// readFile takes in a text file's base64, and notes any other file as unread.
func (p *piece) readFile(mediaType, data string) {
	var file adapt.Reading
	file.File(mediaType, data)
	p.texts, p.unread = append(p.texts, file.Texts...), append(p.unread, file.Unread...)
}
