package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// maxValues bounds decoding: "{}," is three bytes to send and far more to hold.
const maxValues = 200_000

// maxInvalid bounds it too: encoding/json swaps each such byte for three.
const maxInvalid = 1 << 20

// tooLarge refuses a body that is past a limit, such as "72 MiB".
func tooLarge(format string, args ...any) *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, "too_large",
		"the body is past the limit of " + fmt.Sprintf(format, args...) + " and was not screened: treat it as blocked, or send less"}
}

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, status int, v any) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		WriteError(w, http.StatusInternalServerError, "internal", "the answer could not be encoded: "+err.Error())
		return
	}
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Content-Length", strconv.Itoa(buf.Len()))
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(buf.Bytes()) // a failure means that the client has gone
}

// ReadBody returns the whole body of a request that came through New's
// handler. If it cannot, it writes the error and reports false.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	if enc := r.Header.Get("Content-Encoding"); enc != "" && !strings.EqualFold(enc, "identity") {
		WriteError(w, http.StatusUnsupportedMediaType, "unsupported_encoding",
			fmt.Sprintf("the body is encoded as %.20q: send it uncompressed", enc))
		return nil, false
	}
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), defaultLimits.body)+bytes.MinRead))
	if _, err := buf.ReadFrom(r.Body); err != nil {
		refused := invalid("the body broke off (%v): send it again", err)
		errors.As(err, &refused)
		refused.write(w)
		return nil, false
	}
	return buf.Bytes(), true
}

// ReadJSON decodes the body into the struct v, whatever its Content-Type. An
// empty body leaves v as it is, and unknown fields are ignored. If it cannot
// decode, it writes the error and reports false.
func ReadJSON(w http.ResponseWriter, r *http.Request, v any) bool {
	body, ok := ReadBody(w, r)
	if !ok {
		return false
	}
	body = stripBOM(body)
	if len(bytes.TrimSpace(body)) == 0 {
		return true
	}
	if err := decode(body, "", v); err != nil {
		err.write(w)
		return false
	}
	return true
}

// stripBOM reads a body that was saved by a Windows editor or shell.
func stripBOM(body []byte) []byte {
	if bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff")) {
		if out, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(body); err == nil {
			return out
		}
	}
	return bytes.TrimPrefix(body, []byte("\xef\xbb\xbf"))
}

// decode unmarshals the named field, or the whole body if field is empty, and
// words any error in JSON's terms rather than Go's.
func decode(data []byte, field string, v any) *refusal {
	if tooManyValues(data) {
		return tooLarge("%d JSON values", maxValues)
	}
	if tooManyInvalid(data) {
		return tooLarge("%d MiB that is not UTF-8", maxInvalid>>20)
	}
	err := json.Unmarshal(data, v)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return &refusal{http.StatusBadRequest, "invalid_json", fmt.Sprintf(
			"%s is not valid JSON (%v, at byte %d): send one JSON object", subject(field), syntax, syntax.Offset)}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		path := strings.Trim(field+"."+wrong.Field, ".")
		return invalid("%s has a JSON %.20s where %s belongs: send %[3]s", subject(path), wrong.Value, jsonKind(wrong.Type))
	}
	return invalid("%s: %v", subject(field), err)
}

func subject(field string) string {
	if field == "" {
		return "the body"
	}
	return fmt.Sprintf("%.80q", field)
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// tooManyValues counts the commas and brackets that lie outside strings.
func tooManyValues(data []byte) bool {
	if len(data) < maxValues {
		return false
	}
	values, quoted := 0, false
	for i := 0; i < len(data) && values <= maxValues; i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return values > maxValues
}

func tooManyInvalid(data []byte) bool {
	if len(data) <= maxInvalid || utf8.Valid(data) {
		return false
	}
	invalid := 0
	for len(data) > 0 && invalid <= maxInvalid {
		r, size := utf8.DecodeRune(data)
		if data = data[size:]; r == utf8.RuneError && size == 1 {
			invalid++
		}
	}
	return invalid > maxInvalid
}
