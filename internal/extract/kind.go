package extract

import (
	"bytes"
	"cmp"
	"mime"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A kind is a way to read a file.
type kind int

const (
	binaryKind kind = iota
	mediaKind
	closedKind // a document or an archive for which there is no reader
	textKind
	htmlKind
	calendarKind
	mailKind
	rtfKind
	pdfKind
	zipKind
	gzipKind
	tarKind
)

var textSuffixes = []string{"json", "jsonl", "xml", "yaml", "toml", "javascript"}

// NamesText reports whether a media type is one of plain text, for estimates made without the bytes.
func NamesText(mediaType string) bool {
	name, _, _ := mime.ParseMediaType(mediaType)
	return slices.Contains([]kind{textKind, htmlKind, calendarKind}, kindNamed(name))
}

// kindNamed goes by a media type or an extension.
func kindNamed(name string) kind {
	switch name {
	case "text/html", "application/xhtml+xml", ".html", ".htm":
		return htmlKind
	case "text/calendar", "text/vcard", ".ics":
		return calendarKind
	case "message/rfc822", "message/global", ".eml", ".mht", ".mhtml":
		return mailKind
	case "text/rtf":
		return rtfKind
	case ".txt", ".md", ".csv", ".json":
		return textKind
	case ".png", ".jpg", ".jpeg", ".gif", ".webp":
		return mediaKind
	case "application/pdf", ".pdf":
		return pdfKind
	case "application/zip", ".zip", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp":
		return zipKind
	case "application/gzip":
		return gzipKind
	case "application/x-tar":
		return tarKind
	case "application/x-ole-storage", "application/x-7z-compressed", "application/vnd.rar", "application/x-rar-compressed",
		"application/x-xz", "application/x-bzip2", "application/zstd", "application/vnd.ms-tnef", "application/ms-tnef":
		return closedKind
	case "image/svg+xml":
		return textKind
	}
	switch family, _, _ := strings.Cut(name, "/"); {
	case family == "text", family == "application" && slices.ContainsFunc(textSuffixes, func(s string) bool { return strings.HasSuffix(name, s) }):
		return textKind
	case family == "image", family == "audio", family == "video":
		return mediaKind
	case strings.Contains(name, "officedocument"), strings.Contains(name, "opendocument"):
		return zipKind
	}
	return binaryKind
}

// An identity is what a file turned out to be.
type identity struct {
	kind, claimed      kind
	mediaType, charset string
}

func (id identity) claimsText() bool { return id.claimed >= textKind && id.claimed <= mailKind }

// zipTail is how near to a zip's end its last record starts.
const zipTail = 66 << 10

// identify believes the bytes first: whoever wrote the file also named it.
func identify(f File) identity {
	declared, params, _ := mime.ParseMediaType(f.MediaType)
	id := identity{charset: params["charset"], claimed: kindNamed(declared)}
	// macOS and Office put small files of their own beside a document, under much the same name.
	if base := path.Base(f.Name); !strings.HasPrefix(base, "._") && !strings.HasPrefix(base, "~$") {
		id.claimed = cmp.Or(id.claimed, kindNamed(strings.ToLower(path.Ext(base))))
	}

	// The library takes "%PDF-" anywhere near the start for a PDF, even in an archive.
	head, _, isPDF := bytes.Cut(f.Data[:min(len(f.Data), 1024)], []byte("%PDF-"))
	if !isPDF {
		head = f.Data
	}
	found := mimetype.Detect(head)
	for m := found; m != nil && id.kind == binaryKind; m = m.Parent() {
		name, _, _ := strings.Cut(m.String(), ";")
		id.kind = kindNamed(name)
	}
	id.mediaType, _, _ = strings.Cut(found.String(), ";")
	if id.kind == htmlKind || strings.HasSuffix(id.mediaType, "xml") {
		id.charset = cmp.Or(id.charset, markupCharset(f.Data))
	}

	switch tail := f.Data[max(0, len(f.Data)-zipTail):]; {
	// Both formats are read from their end, whatever comes before them.
	case id.claimed == zipKind && bytes.Contains(tail, []byte("PK\x05\x06")):
		id.kind = zipKind
	case isPDF && (id.claimed == pdfKind && id.kind != zipKind || len(bytes.TrimSpace(head)) == 0):
		id.kind, id.mediaType = pdfKind, "application/pdf"
	case bytes.HasPrefix(f.Data, []byte(`{\rtf`)): // One NUL would make it binary to the library.
		id.kind = rtfKind
	case id.kind > textKind, id.kind == closedKind:
	case isPDF && !utf8.Valid(f.Data):
		id.kind, id.mediaType = pdfKind, "application/pdf"
	// A control character or a few letters of an image's signature hide nothing.
	case id.kind == textKind, (id.kind == binaryKind && id.claimed != mediaKind || utf8.Valid(f.Data)) && readsAsText(f.Data, id.charset):
		if id.kind = textKind; id.claimsText() {
			id.kind = id.claimed
		}
	case id.kind == binaryKind && id.claimed != mailKind:
		id.kind = id.claimed
	}
	if id.claimed == mediaKind && id.kind == textKind || id.mediaType == "application/octet-stream" && declared != "" {
		id.mediaType = cmp.Or(label(declared), "an image")
	}
	return id
}

// Half of random bytes are out of place in text. An odd byte between each two words makes far fewer.
const oddShare = 4

// readsAsText reports whether a model could read a file as it stands.
func readsAsText(data []byte, charset string) bool {
	if utf8.Valid(data) && bytes.ContainsFunc(data, unicode.IsLetter) {
		return true
	}
	s := string(data)
	if _, sure := text.DecodeAs(data[:min(len(data), 4096)], charset); sure {
		s, _ = text.DecodeAs(data, charset)
	}
	odd := 0
	for _, r := range s {
		if r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) && r != '\x1b' {
			odd++
		}
	}
	return odd <= 1 || oddShare*odd < utf8.RuneCountInString(s)
}

// IsMedia reports whether a file is an image, a sound or a video.
func IsMedia(f File) bool { return identify(f).kind == mediaKind }

func (r *reader) read(f File) error {
	id := identify(f)
	if id.claimed == mediaKind && id.kind == textKind && id.mediaType != "image/svg+xml" {
		r.skip(id.mediaType)
	}
	// Whatever it is, a client may show it as text unless it claims otherwise.
	if id.kind == binaryKind || id.kind == mediaKind && id.claimed != mediaKind || id.kind > mailKind && id.claimed == textKind {
		r.legible(f.Data, "")
	}
	switch id.kind {
	case textKind:
		r.write(r.decode(f.Data, id.charset), false, false)
	case htmlKind:
		return r.html(r.decode(f.Data, cmp.Or(id.charset, markupCharset(f.Data))))
	case calendarKind:
		return r.calendar(f.Data, id.charset)
	case mailKind:
		return r.mail(f.Data)
	case rtfKind:
		return r.rtf(f.Data)
	case pdfKind:
		return r.pdf(f.Data)
	case zipKind:
		return r.zip(f.Data)
	case gzipKind:
		return r.gzip(f)
	case tarKind:
		return r.tar(f.Data)
	case closedKind:
		if r.embeddings == 0 {
			return errFormat
		}
		r.skip("an embedded object") // Such as a macro or an equation: the document itself opened.
	case binaryKind, mediaKind:
		r.skip(id.mediaType)
	}
	return nil
}
