package text

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// ErrBinary is returned by [Decode] for a file that does not hold text.
var ErrBinary = errors.New("this is a binary file, not text; extract its text and try again")

// Decode returns a file's text as UTF-8 without a byte order mark. It reads
// UTF-8, UTF-16 with or without a mark, marked UTF-32 and Windows-1252.
func Decode(file []byte) (string, error) {
	// A PDF can be all ASCII, with its text encoded inside.
	if bytes.HasPrefix(file, []byte("%PDF-")) {
		return "", ErrBinary
	}
	if wide, ok := fromUTF16(file); ok {
		file = wide
	}
	file = bytes.TrimPrefix(file, []byte("\ufeff"))
	if isBinary(file) {
		return "", ErrBinary
	}
	if utf8.Valid(file) {
		return string(file), nil
	}
	// Byte by byte, so that one stray byte cannot turn the UTF-8 around it to noise.
	var out strings.Builder
	for len(file) > 0 {
		r, n := utf8.DecodeRune(file)
		if r == utf8.RuneError && n == 1 {
			r = charmap.Windows1252.DecodeByte(file[0])
		}
		out.WriteRune(r)
		file = file[n:]
	}
	return out.String(), nil
}

// isBinary lets a few controls through: in text they are for [Smuggled] to find.
func isBinary(b []byte) bool {
	controls := 0
	for _, c := range b {
		if c < '\t' || c > '\r' && c < ' ' && c != 0x1b {
			controls++
		}
	}
	if utf8.Valid(b) {
		return controls > 1 && controls*10 > len(b)
	}
	return controls*50 > len(b)
}

// fromUTF16 converts b if it is UTF-16, or UTF-32 with a byte order mark.
func fromUTF16(b []byte) ([]byte, bool) {
	enc := wideEncoding(b)
	if enc == nil {
		return nil, false
	}
	out, err := enc.NewDecoder().Bytes(b)
	// Binary data read as UTF-16 is strewn with halves of surrogate pairs.
	broken := bytes.Count(out, []byte("\ufffd"))
	return out, err == nil && (broken <= 1 || broken*200 < len(b))
}

func wideEncoding(b []byte) encoding.Encoding {
	little := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	big := unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	switch head := string(b[:min(len(b), 4)]); {
	case head == "\xff\xfe\x00\x00", head == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case strings.HasPrefix(head, "\xff\xfe"), strings.HasPrefix(head, "\xfe\xff"):
		return little
	}
	// Without a mark, the high bytes tell: zero for ASCII, small for most alphabets.
	sample := b[:min(len(b), 4096)]
	var small, spaces [2]int
	for i, c := range sample {
		if c < '\t' || c == 0x0e {
			small[i%2]++
		}
		if c == 0 && i^1 < len(sample) && isSpace(sample[i^1]) {
			spaces[i%2]++
		}
	}
	for side, enc := range []encoding.Encoding{big, little} {
		other := 1 - side
		if small[side] > len(sample)/4 && small[side] > 3*small[other] {
			return enc
		}
		// Chinese and Japanese have only their spaces and line ends to go by.
		if spaces[side] > 3*spaces[other] && spaces[side] > len(sample)/1000 && len(b)%2 == 0 &&
			!utf8.Valid(b) && !bytes.Contains(sample, []byte{0, 0}) {
			return enc
		}
	}
	return nil
}
