package text

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	minRun     = 16  // characters of base64 or hex worth decoding
	minStretch = 24  // bytes of prose worth reading amid binary data
	minFile    = 48  // decoded bytes that could be a whole file
	largeRun   = 256 // decoded bytes worth reporting as unread
)

// An alphabet is the set of bytes that a kind of run is made of.
type alphabet [256]bool

func newAlphabet(in func(byte) bool, extra string) *alphabet {
	var a alphabet
	for c := range a {
		a[c] = in(byte(c)) || strings.IndexByte(extra, byte(c)) >= 0
	}
	return &a
}

var (
	base64Chars    = newAlphabet(isAlnum, "+/-_")
	spacedHexChars = newAlphabet(isHex, " :,x\r\n")
	urlChars       = newAlphabet(isAlnum, "%+-_.~!*'(),;:@/$")
)

func (a *alphabet) has(c byte) bool { return a[c] }

// next finds the first run of at least n bytes from i on. It looks at the far
// end of each candidate first, so that it steps over most of ordinary prose.
func (a *alphabet) next(s string, i, n int) (start, end int) {
	for i+n <= len(s) {
		j := i + n - 1
		for j >= i && a[s[j]] {
			j--
		}
		if j < i {
			return i, skip(s, i+n, a.has)
		}
		i = j + 1
	}
	return len(s), len(s)
}

type decodedRun struct {
	span Span
	text string
}

// decodeRuns returns a view of the text in v's encoded runs, empty if there is none.
func decodeRuns(v View, skipped *notes) View {
	s := v.Text
	runs := percentRuns(s, spacedHexRuns(s, base64Runs(s, skipped)))
	runs = mailRuns(s, runs, skipped)
	if len(runs) == 0 {
		return View{}
	}
	// Of two readings that overlap the first and longest wins; it holds the other.
	slices.SortFunc(runs, func(a, b decodedRun) int {
		return cmp.Or(cmp.Compare(a.span[0], b.span[0]), cmp.Compare(b.span[1], a.span[1]))
	})
	w := rewriter{from: v}
	for _, r := range runs {
		if r.span[1] > w.done {
			w.replace(w.done, max(w.done, r.span[0]), "")
			w.replace(w.done, r.span[1], r.text+"\n\n")
		}
	}
	w.replace(w.done, len(s), "")
	v = w.view()
	v.Text = strings.TrimSuffix(v.Text, "\n\n")
	return v
}

// base64Runs also reads unbroken hex, whose digits are of the same alphabet.
func base64Runs(s string, skipped *notes) (runs []decodedRun) {
	var digits, data []byte
	for start, end := base64Chars.next(s, 0, minRun); start < len(s); start, end = base64Chars.next(s, end, minRun) {
		end = wrappedEnd(s, end)
		run := s[start:end]
		end = skip(s[:min(len(s), end+2)], end, func(c byte) bool { return c == '=' })

		var text string
		name := "base64"
		if run = strings.TrimPrefix(run, "0x"); skip(run, 0, func(c byte) bool { return isHex(c) || isSpace(c) || c == '-' }) == len(run) {
			name, digits = "hex", hexDigits(digits[:0], run)
			text, data = readAligned(digits, data, 2, hex.AppendDecode)
		} else {
			digits = base64Digits(digits[:0], run)
			text, data = readAligned(digits, data, 4, base64.RawStdEncoding.AppendDecode)
			if (len(text) < len(data) || !isUTF8(data)) && endsHeader(s[:start]) {
				if charset := declaredCharset(s[max(0, start-headerReach):start]); charset != "" {
					if s, sure := decodeIn(data, charset); sure && isText([]byte(s)) {
						text, data = s, data[:0]
					}
				}
			}
		}
		if text != "" {
			runs = append(runs, decodedRun{Span{start, end}, text})
		}
		if skipped.opens && isDocument(data) {
			skipped.files = append(skipped.files, bytes.Clone(data))
		} else if len(data)-len(text) >= largeRun && looksRandom(digits) {
			format, _, _ := strings.Cut(http.DetectContentType(data), ";")
			skipped.add(name + " data that is not text: " + format)
		}
	}
	return runs
}

// isDocument reports whether data begins as a PDF, a zip (and so an office file) or gzip does.
func isDocument(data []byte) bool {
	begins := func(signature string) bool { return bytes.HasPrefix(data, []byte(signature)) }
	return len(data) >= minFile && (begins("%PDF-") && bytes.Contains(data, []byte("%%EOF")) || begins("PK\x03\x04") || begins("\x1f\x8b\x08"))
}

// wrappedEnd extends a run that ends at a line's end over the lines that go on with it.
func wrappedEnd(s string, end int) int {
	for {
		next := end
		if strings.HasPrefix(s[next:], "\r") {
			next++
		}
		if !strings.HasPrefix(s[next:], "\n") {
			return end
		}
		next = skip(s, next+1, func(c byte) bool { return isBlank(c) || c == '>' })
		stop := skip(s, next, base64Chars.has)
		switch {
		case stop-next >= minRun:
			end = stop
		case stop == next, stop < len(s) && strings.IndexByte("=\r\n\"'<`)", s[stop]) < 0:
			return end
		default:
			return stop
		}
	}
}

func base64Digits(dst []byte, run string) []byte {
	for i := range len(run) {
		switch c := run[i]; {
		case c == '-':
			dst = append(dst, '+')
		case c == '_':
			dst = append(dst, '/')
		case base64Chars[c]:
			dst = append(dst, c)
		}
	}
	return dst
}

func hexDigits(dst []byte, run string) []byte {
	for i := range len(run) {
		if isHex(run[i]) && !strings.HasPrefix(run[i:], "0x") {
			dst = append(dst, run[i])
		}
	}
	return dst
}

// readAligned returns the text in digits, and their plain decoding in buf. A run
// may be glued to a path or a word, so if it is not text from end to end, prose
// is sought in it at every alignment.
func readAligned(digits, buf []byte, group int, decode func(dst, src []byte) ([]byte, error)) (string, []byte) {
	// The only error is a digit left over; what came before it is decoded.
	buf, _ = decode(buf[:0], digits)
	if isText(buf) && (len(buf) >= minStretch || hasWords(buf, 0)) {
		return string(buf), buf
	}
	if len(buf) < minStretch {
		return "", buf
	}
	if bytes.Count(buf, []byte{0}) > len(buf)/3 { // as PowerShell encodes commands
		charset := "utf-16le"
		if buf[2] == 0 {
			charset = "utf-16be"
		}
		if wide, _ := decodeIn(buf, charset); isText([]byte(wide)) && hasWords([]byte(wide), 1) {
			return wide, buf
		}
	}
	text := appendProse(nil, buf)
	for shift := 1; shift < group; shift++ {
		shifted, _ := decode(buf[len(buf):], digits[shift:])
		text = appendProse(text, shifted)
	}
	return string(bytes.TrimSpace(text)), buf
}

// textPrefix returns how many bytes at the start of b are UTF-8 without controls.
func textPrefix(b []byte) (i int) {
	for i < len(b) {
		r, n := utf8.DecodeRune(b[i:])
		if r == utf8.RuneError && n == 1 || r < ' ' && !isSpace(b[i]) && r != 0x1b {
			break
		}
		i += n
	}
	return i
}

func isText(b []byte) bool { return len(b) > 0 && textPrefix(b) == len(b) }

// hasWords reports whether b is mostly letters, digits and at least so many spaces.
func hasWords(b []byte, spaces int) bool {
	wordy := 0
	for _, c := range b {
		switch {
		case c == ' ', c >= 0xe3 && c <= 0xe9, c == 0xe0: // or a script that has no spaces
			spaces--
			wordy++
		case isAlnum(c), c >= utf8.RuneSelf:
			wordy++
		}
	}
	return spaces <= 0 && 2*wordy >= len(b)
}

// appendProse appends the stretches of b that read as sentences, a line each.
func appendProse(dst, b []byte) []byte {
	for len(b) >= minStretch {
		n := textPrefix(b)
		if n >= minStretch && hasWords(b[:n], 3) {
			dst = append(append(dst, b[:n]...), '\n')
		}
		b = b[min(n+1, len(b)):]
	}
	return dst
}

// looksRandom tells encoded data from rules, paths, numbers and lists of names.
func looksRandom(digits []byte) bool {
	var lower, upper, numerals int
	for _, c := range digits {
		switch {
		case isLower(c):
			lower++
		case isLetter(c):
			upper++
		case isDigit(c):
			numerals++
		}
	}
	return numerals > 0 && lower+upper > 0 && lower < len(digits)*3/5 && 2*(lower+upper+numerals) > len(digits)
}

// spacedHexRuns appends runs such as "49 67 6e" and "0x49, 0x67, 0x6e".
func spacedHexRuns(s string, runs []decodedRun) []decodedRun {
	const shortest = 2 * minRun
	for start, end := spacedHexChars.next(s, 0, shortest); start < len(s); start, end = spacedHexChars.next(s, end, shortest) {
		var data []byte
		var span Span
		flush := func() {
			if len(data) >= minRun/2 && isText(data) && hasWords(data, 1) {
				runs = append(runs, decodedRun{span, string(data)})
			}
			data = data[:0]
		}
		for i := start; i < end; i++ {
			if !isAlnum(s[i]) {
				continue
			}
			stop := skip(s, i, isAlnum)
			pair := strings.TrimPrefix(s[i:stop], "0x")
			if b, ok := hexAfter(pair, "", 2); ok && len(pair) == 2 && (i == 0 || !isAlnum(s[i-1])) {
				if len(data) == 0 {
					span[0] = i
				}
				data, span[1] = append(data, byte(b)), stop
			} else {
				flush()
			}
			i = stop
		}
		flush()
	}
	return runs
}
