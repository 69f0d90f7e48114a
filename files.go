package tollhouse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/extract"
	"github.com/tollhouse/tollhouse/internal/text"
)

// MaxFile is the size in bytes past which a file is not screened.
const MaxFile = extract.MaxFile

// longDocument is the bytes of text in about ten pages.
const longDocument = 32 << 10

// A File is a document, an image or any other bytes that the model is handed.
// Its name and media type are optional hints: the bytes decide what it is.
type File struct {
	Name      string `json:"name,omitempty"`
	MediaType string `json:"media_type,omitempty"`
	Data      []byte `json:"data"`
}

// A Place is where in a document a flagged passage stands.
type Place struct {
	// File is the file's name, or such as "file 2" if it has none. It is empty
	// when the payload itself is the document, as a raw mail is.
	File string `json:"file"`
	// Part is such as "page 3", "sheet Costs" or, in a mail, "cv.docx, comments".
	Part string `json:"part"`
	// Hidden is set if a person who opened the document would not see the passage.
	Hidden bool `json:"hidden"`
	// Text is the passage. It is left out of JSON, which tends to reach logs.
	Text string `json:"-"`
}

// screen returns the gravest of what the tiers make of the payload, of the
// document that the payload may be, and of the files.
func (f *Firewall) screen(ctx context.Context, c *crossing, session Session) finding {
	if c.settled != nil {
		return *c.settled
	}
	if f.HasJudge() && c.hearing == nil {
		c.hearing = new(hearing)
	}
	if len(c.Files) > 0 && c.attached == nil {
		start, files := time.Now(), make([]extract.File, len(c.Files))
		for i, file := range c.Files {
			files[i] = extract.File(file)
		}
		c.attached = new(f.screenDocument(ctx, f.asAttachment(c), session, extract.Read(ctx, files...), start))
	}

	start, plain := time.Now(), *c
	doc, rest := extract.Payload(ctx, c.Payload)
	plain.Payload, plain.Files = rest, nil
	var found, within finding
	if doc != nil {
		within = f.screenDocument(ctx, &plain, session, doc, start)
	}
	if c.Payload != "" || c.attached == nil || len(c.Votes) > 0 {
		found = f.screenText(ctx, &plain, session)
		found.hidden = found.verdict == Block && extract.HiddenInPage(ctx, rest, found.spans)
		found = f.withEncoded(ctx, &plain, session, found)
	}
	if doc != nil {
		found = combined(found, within)
	}
	if c.attached != nil {
		found = combined(found, *c.attached)
	}
	if f.policy.Settings.Unread == ActionWithhold && len(c.Unread)+len(found.unread) > 0 {
		found = combined(found, unsure(0, OutcomeUnread, "Some of the content holds no text that can be screened, and settings.unread is withhold."))
	}
	return found
}

// screenDocument screens what was read of some files, all or not.
func (f *Firewall) screenDocument(ctx context.Context, c *crossing, session Session, doc *extract.Document, start time.Time) finding {
	read := finding{verdict: Pass, unread: doc.Unread}
	if ctx.Err() != nil {
		return abandoned
	} else if doc.Err != nil {
		read = unsure(0, OutcomeUnread, fmt.Sprintf("A document %v.", doc.Err))
		read.unread = doc.Unread
	}
	read.steps = []Step{read.step("files", start)}
	if doc.Text == "" {
		return read
	}
	inner := *c
	inner.Payload = doc.Text
	// A file cannot be cut, and a long one is likely to hold a borderline passage
	// by chance. One that a person can see is a doubt there, and no block.
	if len(c.Files) > 0 && len(doc.Text) >= longDocument && cmp.Or(f.policy.Tools.OnBlock[c.Boundary.Name], f.policy.Settings.OnBlock) != ActionWithhold {
		inner.forgives = func(spans []text.Span) bool {
			places := doc.Places(ctx, spans)
			return len(places) < extract.MaxPlaces && !slices.ContainsFunc(places, func(p extract.Place) bool { return p.Hidden })
		}
	}
	found := f.screenText(ctx, &inner, session)
	for _, p := range doc.Places(ctx, found.spans) {
		if p.File == "" && len(c.Files) > 0 {
			p.File = fmt.Sprintf("file %d", p.Index+1)
		}
		found.places = append(found.places, Place{p.File, p.Part, p.Hidden, p.Text})
		found.hidden = found.hidden || p.Hidden
	}
	found.spans, found.ofDocument = nil, true
	found.steps, read.steps = append(read.steps, found.steps...), nil
	if !c.decoded {
		found = f.withEncoded(ctx, c, session, found)
	} else if len(found.encoded) > 0 {
		found.unread = append(found.unread, "an encoded document inside an encoded document")
	}
	return combined(found, read)
}

// withEncoded adds to a text's finding that of the documents which it holds in
// base64. One that will not open is only unread: pages and logs quote the starts
// of such files, and no model can read more of one than we did.
func (f *Firewall) withEncoded(ctx context.Context, c *crossing, session Session, found finding) finding {
	if len(found.encoded) == 0 {
		return found
	}
	start, inner := time.Now(), *c
	inner.Files, inner.decoded = nil, true
	var files []extract.File
	for _, data := range found.encoded {
		file := File{Name: "encoded", Data: data}
		inner.Files, files = append(inner.Files, file), append(files, extract.File(file))
	}
	doc := extract.Read(ctx, files...)
	doc.Err, found.encoded = nil, nil
	return combined(found, f.screenDocument(ctx, f.asAttachment(&inner), session, doc, start))
}

// combined is the graver of two findings, with what both noted.
func combined(a, b finding) finding {
	n := gravest(a, b)
	n.parts, n.clearance = slices.Concat(a.parts, b.parts), cmp.Or(a.clearance, b.clearance)
	n.spans, n.places, n.hidden = a.spans, slices.Concat(a.places, b.places), a.hidden || b.hidden
	n.attack, n.scored = max(a.attack, b.attack), a.scored || b.scored
	n.steps, n.unread = slices.Concat(a.steps, b.steps), slices.Clone(a.unread)
	for _, part := range b.unread {
		if !slices.Contains(a.unread, part) {
			n.unread = append(n.unread, part)
		}
	}
	if n.hearing = a.hearing; n.hearing == nil {
		n.hearing = b.hearing
	}
	return n
}

// asAttachment returns the crossing of an input's files. A user hands a
// document over but seldom wrote it, so it counts as outside text.
func (f *Firewall) asAttachment(c *crossing) *crossing {
	if c.Class != Request {
		return c
	}
	outside := *c
	outside.Class = Ingest
	outside.Boundary.Content = f.policy.ContentOf(Ingest, c.Boundary)
	return &outside
}

// noteAttachments tells action rules that a request came with a document.
func (f *Firewall) noteAttachments(ctx context.Context, c *crossing) {
	if c.Class == Request && (c.linksDocument() || slices.ContainsFunc(c.Files, func(file File) bool { return !extract.IsMedia(extract.File(file)) })) {
		f.noteCrossing(ctx, f.asAttachment(c))
	}
}

// linksDocument reports whether the model is handed a document by its URL or id, which we never see.
func (c *crossing) linksDocument() bool {
	return slices.ContainsFunc(c.Unread, func(kind string) bool {
		return !strings.Contains(kind, "image") && !strings.Contains(kind, "audio") && !strings.Contains(kind, "video")
	})
}

// identity is the text whose hash stands for an input in sessions and the ledger.
func (c *crossing) identity() string {
	var sums []byte
	for _, file := range c.Files {
		sums = fmt.Appendf(sums, "\x00%x", sha256.Sum256(file.Data))
	}
	return c.Payload + string(sums)
}

func cloneFiles(files []File) []File {
	files = slices.Clone(files)
	for i := range files {
		files[i].Data = bytes.Clone(files[i].Data)
	}
	return files
}
