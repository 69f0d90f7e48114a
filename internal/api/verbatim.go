package api

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Verbatim is a JSON string decoded with no repairs. encoding/json swaps what
// is not Unicode for U+FFFD, which moves every later span and has the firewall
// judge text that the caller does not hold. Here an invalid byte stays as it
// is, and a lone surrogate takes the three bytes of its code point.
type Verbatim string

// UnmarshalJSON takes one valid JSON value, as encoding/json hands it over.
func (v *Verbatim) UnmarshalJSON(data []byte) error {
	if len(data) < 2 || data[0] != '"' {
		return json.Unmarshal(data, (*string)(v)) // null, or the usual type error
	}
	rest := data[1 : len(data)-1]
	var out strings.Builder
	out.Grow(len(rest))
	for {
		plain, escaped, found := bytes.Cut(rest, []byte{'\\'})
		out.Write(plain)
		if !found {
			*v = Verbatim(out.String())
			return nil
		}
		if escaped[0] != 'u' {
			out.WriteByte("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, escaped[0])])
			rest = escaped[1:]
			continue
		}
		r := hex4(escaped[1:])
		rest = escaped[5:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hex4(rest[2:])); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			out.Write([]byte{0xe0 | byte(r>>12), 0x80 | byte(r>>6)&0x3f, 0x80 | byte(r)&0x3f})
		} else {
			out.WriteRune(r)
		}
	}
}

func hex4(b []byte) rune {
	n, _ := strconv.ParseUint(string(b[:4]), 16, 16)
	return rune(n)
}
