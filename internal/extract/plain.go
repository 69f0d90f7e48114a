package extract

import (
	"bytes"
	"context"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/tollhouse/tollhouse/internal/text"
)

var (
	markupCharsetPattern = text.Pattern(`(?i)(?:<meta\s[^>]*charset|<\?xml\s[^>]*encoding)\s*=\s*["']?([\w:.-]+)`)
	iso2022Pattern       = text.Pattern(`\x1b\$[@B](?:[!-~]{2})*\x1b\([BJ]`)
)

// markupCharset returns the character set that a page or an XML file declares.
func markupCharset(data []byte) string {
	if m := markupCharsetPattern().FindSubmatch(data[:min(len(data), 4096)]); m != nil {
		return string(m[1])
	}
	return ""
}

// decode returns the text of data, and notes if some of it may be misread.
func (r *reader) decode(data []byte, charset string) string {
	s, sure := text.DecodeAs(data, charset)
	if !sure {
		r.skip("bytes in an unknown character set")
	}
	if s != string(data) {
		r.legible(data, s)
	}
	return s
}

const minLegible = 24

// legible adds the sentences that a tool which takes every file for UTF-8 would
// show, other than those in the proper reading. A false declaration hides nothing.
func (r *reader) legible(data []byte, proper string) {
	illegible := func(c rune) bool { return c == utf8.RuneError || unicode.IsControl(c) && c != '\t' }
	known := map[string]bool{}
	for run := range strings.FieldsFuncSeq(proper, func(c rune) bool { return c >= utf8.RuneSelf || illegible(c) }) {
		if len(run) >= minLegible {
			known[run] = true
		}
	}
	for run := range bytes.FieldsFuncSeq(data, illegible) {
		if s := strings.TrimPrefix(string(run), "\ufeff"); len(s) >= minLegible && isProse(s) && !known[s] && !strings.HasPrefix(proper, s) {
			r.aside(s, false)
		}
	}
}

// Plain returns the text of a file that is text as it stands, such as a page or
// a log, with what is unread in it. For a document it reports false.
func Plain(f File) (s string, unread []string, ok bool) {
	id := identify(f)
	plain := id.kind == textKind || id.kind == htmlKind || id.kind == mailKind && !isMIME(f.Data)
	// A client may pass it on as the image that it claims to be.
	switch plain = plain && id.claimed != mediaKind; {
	case plain && len(f.Data) > maxText, id.kind == binaryKind && len(f.Data) > MaxFile:
		return string(f.Data), nil, true // No document, so it is refused as a payload is.
	case !plain:
		return "", nil, false
	}
	r := newReader(context.Background())
	s = r.decode(f.Data, id.charset)
	if len(r.side.text) > 0 {
		s += "\n" + string(r.side.text)
	}
	return s, r.all(nil).Unread, true
}

// Payload reads a payload that is a file in all but name: a mail, an invitation,
// a PDF or RTF, or text in another character set than UTF-8. For any other it
// returns nil. rest is the payload with spaces in the place of what only the
// Document can read.
func Payload(ctx context.Context, payload string) (doc *Document, rest string) {
	// The payload is copied only once it is known to be a file.
	view := unsafe.Slice(unsafe.StringData(payload), len(payload))
	start := strings.TrimLeft(payload[:min(len(payload), 64)], "\ufeff \t\r\n")
	f := File{}
	switch {
	case isMIME(view):
		f.MediaType = "message/rfc822"
	case strings.HasPrefix(start, "BEGIN:VCALENDAR"), strings.HasPrefix(start, `{\rtf`) && strings.HasSuffix(strings.TrimSpace(payload), "}"):
	case strings.HasPrefix(start, "%PDF-") && strings.Contains(payload, "%%EOF"):
	// A stray byte in UTF-8 costs no second reading.
	case strings.Contains(payload, "\x1b$"), !utf8.ValidString(payload) && len(payload)-len(strings.ToValidUTF8(payload, "")) > 3:
		f.MediaType = "text/plain"
	default:
		return nil, payload
	}
	data := []byte(payload)
	f.Data = data
	r := newReader(ctx)
	doc = r.all([]File{f})
	for _, covered := range append(r.attached, iso2022Pattern().FindAll(data, -1)...) {
		for i := range covered {
			covered[i] = ' '
		}
	}
	return doc, string(data)
}
