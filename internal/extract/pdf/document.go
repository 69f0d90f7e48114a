package pdf

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"html"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A Document is an open file.
type Document struct {
	Count int // of pages

	*Engine
	data         []byte
	handle, form uint64
}

// An Attachment is a file inside a PDF.
type Attachment struct {
	Name string
	Data []byte
}

const (
	errPassword, errSecurity = 4, 5
	formInfoSize             = 256
	maxItems                 = 100_000 // bookmarks or tags, which can form a loop
	// attachmentRoom is how many times the text's limit may be copied out in all:
	// text comes as UTF-16, and attachments count too.
	attachmentRoom = 4
)

// Open opens a file, from which about maxText bytes of text may be read. The end
// of ctx stops whatever is then being done to it.
func (e *Engine) Open(ctx context.Context, data []byte, maxText int) (*Document, error) {
	e.ctx, e.room = ctx, attachmentRoom*maxText
	e.scratch = e.malloc(64)
	d := &Document{Engine: e, data: data, handle: e.call("FPDF_LoadMemDocument", e.put(data), uint64(len(data)), 0)}
	if d.handle == 0 {
		if code := e.call("FPDF_GetLastError"); code == errPassword || code == errSecurity {
			return nil, ErrEncrypted
		}
		e.fail(ErrDamaged)
		return nil, e.err
	}
	d.Count = int(e.count("FPDF_GetPageCount", d.handle))
	if e.call("FPDF_GetFormType", d.handle) != 0 {
		// Version 1 of FPDF_FORMFILLINFO, with no callbacks.
		d.form = e.call("FPDFDOC_InitFormFillEnvironment", d.handle, e.put(append(binary.LittleEndian.AppendUint32(nil, 1), make([]byte, formInfoSize)...)))
	}
	return d, e.err
}

func (e *Engine) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// Err returns the first error of any method.
func (d *Document) Err() error { return d.err }

// Bookmarks returns the titles in the outline.
func (d *Document) Bookmarks() (titles []string) {
	seen := map[uint64]bool{0: true}
	for todo := []uint64{d.call("FPDFBookmark_GetFirstChild", d.handle, 0)}; len(todo) > 0 && len(seen) < maxItems; {
		b := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; !seen[b] {
			seen[b] = true
			titles = append(titles, d.text("FPDFBookmark_GetTitle", b))
			todo = append(todo, d.call("FPDFBookmark_GetNextSibling", d.handle, b), d.call("FPDFBookmark_GetFirstChild", d.handle, b))
		}
	}
	return titles
}

var (
	infoPattern = text.Pattern(`/Info\s+(\d+)\s+(\d+)\s+R`)
	namePattern = text.Pattern(`/([\w.#-]+)\s*[(<]`)
	tagPattern  = text.Pattern(`<[^>]*>`)
	// An XMP property can be an attribute too.
	valuePattern = text.Pattern(`="([^"]* [^"]*)"`)
)

// Metadata returns the document's properties, its scripts and its XFA form.
func (d *Document) Metadata() (values []string) {
	for _, key := range d.propertyNames() {
		values = append(values, d.text("FPDF_GetMetaText", d.handle, d.key(key)))
	}
	// PDFium does not give XMP, which the standard has producers leave uncompressed.
	for rest := d.data; ; {
		_, after, found := bytes.Cut(rest, []byte("<rdf:RDF"))
		if !found {
			break
		}
		var packet []byte
		packet, rest, _ = bytes.Cut(after, []byte("</rdf:RDF>"))
		values = append(values, markupText("<"+string(packet))...)
	}
	for i := range d.count("FPDFDoc_GetJavaScriptActionCount", d.handle) {
		values = append(values, d.text("FPDFJavaScriptAction_GetScript", d.call("FPDFDoc_GetJavaScriptAction", d.handle, i)))
	}
	for i := range d.count("FPDF_GetXFAPacketCount", d.handle) {
		values = append(values, markupText(string(d.blob("FPDF_GetXFAPacketContent", d.handle, i)))...)
	}
	return values
}

// propertyNames adds the author's own names to the standard ones. PDFium gives
// the value for a name but does not list the names.
func (d *Document) propertyNames() []string {
	names := []string{"Title", "Author", "Subject", "Keywords", "Creator", "Producer"}
	for _, ref := range infoPattern().FindAllSubmatch(d.data, 8) {
		at := bytes.LastIndex(d.data, fmt.Appendf(nil, "\n%s %s obj", ref[1], ref[2]))
		if at < 0 {
			continue
		}
		dictionary, _, _ := bytes.Cut(d.data[at:], []byte("endobj"))
		for _, m := range namePattern().FindAllSubmatch(dictionary, 1000) {
			if name := strings.ReplaceAll(string(m[1]), "#20", " "); !slices.Contains(names, name) && !strings.HasSuffix(name, "Date") {
				names = append(names, name)
			}
		}
	}
	return names
}

// markupText returns the phrases in some XML.
func markupText(markup string) (phrases []string) {
	found := tagPattern().Split(markup, maxItems)
	for _, m := range valuePattern().FindAllStringSubmatch(markup, maxItems) {
		found = append(found, m[1])
	}
	for _, s := range found {
		if s = strings.TrimSpace(s); strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || r > 0xff }) {
			phrases = append(phrases, clean(html.UnescapeString(s)))
		}
	}
	return phrases
}

// LooseAltText returns the descriptions of tags that the pages do not
// lead to. LibreOffice writes such tags for pictures that stand in a line.
func (d *Document) LooseAltText(pages []Page) (found []string) {
	described := map[string]bool{"": true}
	for _, p := range pages {
		for _, s := range p.AltText {
			described[s] = true
		}
	}
	if int32(d.call("FPDF_GetSecurityHandlerRevision", d.handle)) >= 0 {
		return nil // The file's strings are encrypted.
	}
	for rest := d.data; len(found) < maxItems; {
		_, after, ok := bytes.Cut(rest, []byte("/Alt"))
		if !ok {
			break
		}
		var data []byte
		switch rest = bytes.TrimLeft(after, " \r\n"); {
		case bytes.HasPrefix(rest, []byte("<")):
			data, rest, _ = bytes.Cut(rest[1:], []byte(">"))
			data, _ = hex.AppendDecode(nil, data)
		case bytes.HasPrefix(rest, []byte("(")):
			data, rest, _ = bytes.Cut(rest[1:], []byte(")"))
		}
		if s := pdfString(data); !described[s] {
			found = append(found, s)
		}
	}
	return found
}

// Attachments returns the files that belong to no page.
func (d *Document) Attachments() (files []Attachment) {
	for i := range d.count("FPDFDoc_GetAttachmentCount", d.handle) {
		files = d.attach(files, d.call("FPDFDoc_GetAttachment", d.handle, i))
	}
	return files
}

func (d *Document) attach(files []Attachment, handle uint64) []Attachment {
	if handle == 0 {
		return files
	}
	files = append(files, Attachment{d.text("FPDFAttachment_GetName", handle), d.blob("FPDFAttachment_GetFile", handle)})
	if description := d.text("FPDFAttachment_GetDescription", handle); description != "" {
		files = append(files, Attachment{"description", []byte(description)})
	}
	return files
}

// A file of at least sharedPages pages and at most sharedBytes is worth opening twice.
const sharedPages, sharedBytes = 8, 16 << 20

// Pages reads every page, or as many as it can. A free sandbox takes a share of
// them, since PDFium runs at half its speed in WebAssembly.
func (d *Document) Pages() []Page {
	pages := make([]Page, d.Count)
	var next atomic.Int64
	read := func(d *Document) {
		for n := next.Add(1) - 1; n < int64(len(pages)) && d.err == nil; n = next.Add(1) - 1 {
			pages[n] = d.page(int(n))
		}
	}
	var helper sync.WaitGroup
	var failed error
	if d.Count >= sharedPages && len(d.data) <= sharedBytes && runtime.GOMAXPROCS(0) > 1 {
		room := d.room / attachmentRoom
		helper.Go(func() {
			defer func() {
				if recover() != nil {
					failed = ErrDamaged
				}
			}()
			if e := spare(d.ctx); e != nil {
				defer e.Close()
				if twin, err := e.Open(d.ctx, d.data, room); err == nil {
					read(twin)
					failed = twin.err
				}
			}
		})
	}
	read(d)
	helper.Wait()
	d.fail(failed)
	return pages
}
