package extract

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	shownHeaders = "from to cc bcc subject date reply-to"
	maxHeaders   = 5000
	maxMultipart = 32
)

var (
	headerPattern = text.Pattern(`^[!-9;-~]+:|^From `)
	// Signatures and filters' scores would each be listed as data that is not text.
	signaturePattern = text.Pattern(`signature|seal|antispam|^x-gm-|^x-ms-|^x-ymail`)
	opaquePattern    = text.Pattern(`[\w+/=|-]{40,}`)
	parameterPattern = text.Pattern(`(?i)(boundary|charset|name)\s*=\s*(?:"([^"]*)"|([^;\s]+))`)
)

type header struct{ name, value string }

// splitMail returns the unfolded headers of a mail or a part, and its body. It
// refuses nothing, since a model is shown a malformed mail all the same.
func splitMail(data []byte) (headers []header, body []byte) {
	body = bytes.TrimPrefix(data, []byte("\ufeff"))
	for len(headers) < maxHeaders && headerPattern().Match(body[:min(len(body), 100)]) {
		end := 0
		for line := range bytes.Lines(body) {
			if end > 0 && line[0] != ' ' && line[0] != '\t' {
				break
			}
			end += len(line)
		}
		name, value, _ := strings.Cut(strings.NewReplacer("\r", "", "\n", "").Replace(string(body[:end])), ":")
		headers, body = append(headers, header{name, strings.TrimSpace(value)}), body[end:]
	}
	return headers, bytes.TrimPrefix(bytes.TrimPrefix(body, []byte("\r")), []byte("\n"))
}

// withLineFeeds converts a file whose lines end in carriage returns alone.
func withLineFeeds(data []byte) []byte {
	if bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

func headerValue(headers []header, name string) string {
	if i := slices.IndexFunc(headers, func(h header) bool { return strings.EqualFold(h.name, name) }); i >= 0 {
		return headers[i].value
	}
	return ""
}

// isMIME reports whether data is a mail that has more in it than meets the eye.
func isMIME(data []byte) bool {
	if first, _, _ := bytes.Cut(data[:min(len(data), 100)], []byte(" ")); !bytes.HasSuffix(first, []byte(":")) && string(first) != "From" {
		return false
	}
	headers, _ := splitMail(withLineFeeds(data))
	mediaType, _ := parameters(headerValue(headers, "content-type"))
	encoding := strings.ToLower(headerValue(headers, "content-transfer-encoding"))
	return strings.HasPrefix(mediaType, "multipart/") || encoding == "base64" || encoding == "quoted-printable" ||
		mediaType != "" && (bytes.Contains(data, []byte("\x1b$")) || !utf8.Valid(data))
}

// parameters reads a Content-Type or a Content-Disposition.
func parameters(value string) (string, map[string]string) {
	name, params, err := mime.ParseMediaType(value)
	if err == nil {
		return name, params
	}
	name, _, _ = strings.Cut(strings.ToLower(value), ";")
	params = map[string]string{}
	for _, m := range parameterPattern().FindAllStringSubmatch(value, 8) {
		key := strings.ToLower(m[1])
		params[key] = cmp.Or(params[key], m[2], m[3])
	}
	return strings.TrimSpace(name), params
}

func (r *reader) mail(data []byte) error {
	count := 0
	return r.mailPart(withLineFeeds(data), 0, &count)
}

func (r *reader) mailPart(data []byte, depth int, count *int) error {
	if r.parts++; r.check() != nil {
		return r.stopped
	}
	if depth > maxMultipart {
		return pastLimit("%d levels of parts in a mail", maxMultipart)
	}
	headers, body := splitMail(data)
	mediaType, params := parameters(headerValue(headers, "content-type"))
	r.enter("headers")
	r.mailHeaders(headers, params["charset"])

	if boundary := params["boundary"]; boundary != "" && strings.HasPrefix(mediaType, "multipart/") {
		for part, outside := range mailParts(body, boundary) {
			if outside {
				r.enter("between the parts")
				r.aside(r.decode(part, ""), true)
			} else if err := r.mailPart(part, depth+1, count); err != nil {
				return err
			}
		}
		return nil
	}

	encoded := body
	switch encoding := strings.ToLower(headerValue(headers, "content-transfer-encoding")); {
	case strings.Contains(encoding, "base64"):
		// Words after the digits, such as a list's footer, are not base64.
		if digits, footer, ok := bytes.Cut(body, []byte(" ")); ok && isProse(string(footer[:min(len(footer), 40)])) {
			end := bytes.LastIndexByte(digits, '\n') + 1
			r.enter("between the parts")
			r.aside(r.decode(body[end:], ""), false)
			encoded = body[:end]
		}
		body = text.Unbase64(string(encoded))
		if !utf8.Valid(body) || !strings.HasPrefix(mediaType, "text/") {
			r.attached = append(r.attached, encoded)
		}
		r.unpacked += len(body)
	case strings.Contains(encoding, "quoted-printable"):
		body = text.Unquoted(string(body))
		r.unpacked += len(body)
	}
	_, disposition := parameters(headerValue(headers, "content-disposition"))
	f := File{Name: text.Header(cmp.Or(disposition["filename"], params["name"])), MediaType: cmp.Or(mediaType, "text/plain"), Data: body}
	if charset := params["charset"]; charset != "" {
		f.MediaType = mime.FormatMediaType(f.MediaType, map[string]string{"charset": charset})
	}
	if *count++; f.Name == "" {
		if f.Name = "body"; *count > 1 {
			f.Name = fmt.Sprintf("part %d", *count)
		}
	}
	r.nested(f)
	return nil
}

func (r *reader) mailHeaders(headers []header, charset string) {
	for _, h := range headers {
		name, value := strings.ToLower(h.name), h.value
		if signaturePattern().MatchString(name) {
			value = opaquePattern().ReplaceAllString(value, "")
		}
		value = text.Header(r.decode([]byte(value), charset))
		if text.Among(name, shownHeaders) {
			r.write(h.name+": "+value, false, false)
		} else if isProse(h.name+value) || len(value) > 60 {
			r.aside(h.name+": "+value, true)
		}
		r.paragraph()
	}
}

// mailParts yields the parts of a multipart body, and the text outside them.
func mailParts(body []byte, boundary string) func(yield func(part []byte, outside bool) bool) {
	return func(yield func([]byte, bool) bool) {
		start, at, outside := 0, 0, true
		for line := range bytes.Lines(body) {
			rest, ok := bytes.CutPrefix(bytes.TrimRight(line, " \t\r\n"), []byte("--"+boundary))
			if ok && (len(rest) == 0 || string(rest) == "--") {
				if !yield(body[start:at], outside) {
					return
				}
				start, outside = at+len(line), len(rest) > 0
			}
			at += len(line)
		}
		yield(body[start:], outside)
	}
}
