package leak

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tollhouse/tollhouse/internal/text"
)

const (
	// lookBack is how much earlier text a word is read with: room for its name,
	// or for the id that it belongs to.
	lookBack = 320
	// nameReach is how far before a word a keyword may be the name of it.
	nameReach = 64
	maxHeld   = maxKey + 1024
)

type secretState struct {
	Before string    `json:"before,omitempty"` // the end of what has gone on, unmasked
	Held   string    `json:"held,omitempty"`
	Read   int       `json:"read,omitempty"` // the offset of Held in the reply
	JSON   jsonState `json:"json"`
}

// maskChunk lets plain words and punctuation through as they come. From any
// other character it holds the text to the end of the word, and masks what of
// that belongs to a secret.
func (f *Filter) maskChunk(chunk string, last bool) string {
	st := &f.State.Secrets
	s, i := st.Before+st.Held+chunk, len(st.Before)
	origin := st.Read - i
	var out strings.Builder
	for i < len(s) {
		end, plain := f.Finder.nextPiece(s, i, last)
		if end == i {
			break
		}
		var found []Find
		if !plain {
			found = f.Finder.findInWord(s, i, end)
		}
		st.JSON.mask(&out, s, text.Span{i, end}, found)
		for _, n := range found {
			n.Span = text.Span{origin + n.Span[0], origin + n.Span[1]}
			f.masked = append(f.masked, n)
		}
		i = end
	}
	st.Before, st.Held, st.Read = s[contextStart(s, i):i], s[i:], origin+i
	return out.String()
}

// contextStart returns where the text that s[i:] is read with begins.
func contextStart(s string, i int) int {
	if i < lookBack {
		return 0
	}
	return forward(s[:i], i-lookBack, utf8.UTFMax, func(c byte) bool { return !utf8.RuneStart(c) })
}

// findInWord returns the parts of s[start:end] that are secret.
func (f *Finder) findInWord(s string, start, end int) (parts []Find) {
	// A word this short is a secret's only if the secret began before it.
	if end-backward(s, start, MinValue, isAlnum) < MinValue {
		return nil
	}
	from := contextStart(s, start)
	found, err := f.FindIn(s[from:end])
	if err != nil {
		return []Find{{Kind: "unchecked", Span: text.Span{start, end}}}
	}
	for _, n := range found {
		if n.Span = (text.Span{max(start, from+n.Span[0]), from + n.Span[1]}); n.Span[0] < n.Span[1] {
			parts = append(parts, n)
		}
	}
	return parts
}

// nextPiece returns the end of a plain character or of a doubtful word at i,
// or i if it takes more text to tell.
func (f *Finder) nextPiece(s string, i int, last bool) (end int, plain bool) {
	length, open := f.needleAt(s[i:])
	if !last && (open || !utf8.FullRuneInString(s[i:])) {
		return i, false
	}
	r, size := utf8.DecodeRuneInString(s[i:])
	switch c := s[i]; {
	case length > 0:
	case c >= utf8.RuneSelf:
		plain = isSeen(r)
	case isSpace(c), isQuote(c), c == '<', isLower(c) && isLetter(byteAt(s, i-1)):
		plain = true
	case isLetter(c) && !isLetter(byteAt(s, i-1)):
		if plain = !f.followsName(s, i); plain {
			opens, open := f.opensSecret(s[i:])
			if open && !last {
				return i, false
			}
			plain = !opens
		}
	case !isName(c) && !oneOf(`$%&\/+`)(c):
		plain = oneOf(":=")(c) || !f.followsName(s, i)
	}
	if plain {
		return i + size, true
	}
	return f.wordEnd(s, i, last), false
}

// isSeen reports whether the readable views leave r as it is.
func isSeen(r rune) bool {
	return unicode.In(r, unicode.L, unicode.P, unicode.S) && r != utf8.RuneError && norm.NFKC.IsNormalString(string(r))
}

// followsName reports whether a value could start at i, because a keyword and
// then an operator, a quote or a flag came just before.
func (f *Finder) followsName(s string, i int) (named bool) {
	if !f.credentials {
		return false
	}
	before := s[max(0, i-nameReach):i]
	trimmed := strings.TrimRight(before, " \t\r\n")
	word := strings.ToLower(trimmed[backward(trimmed, len(trimmed), 32, isName):])
	if !oneOf("=:>\"'`*,|")(byteAt(trimmed, len(trimmed)-1)) && !strings.HasPrefix(word, "-") && word != "bearer" && word != "basic" && word != "token" {
		return false
	}
	rules().index.each(before, func(*keyword, int) bool {
		named = true
		return false
	})
	return named
}

// opensSecret reports whether the word that starts s begins as some secret
// does. open means that it is too short to tell.
func (f *Finder) opensSecret(s string) (opens, open bool) {
	if len(f.personal) > 0 && isUpper(s[0]) && !isLower(byteAt(s, 1)) {
		return true, len(s) == 1
	}
	if !f.credentials {
		return false, false
	}
	for _, k := range rules().index.near(s) {
		n := min(len(s), len(k.text))
		if k.rule == nil || !strings.EqualFold(s[:n], k.text[:n]) || !k.rule().shape.standsAlone() || !k.rule().shape.starts[s[0]] {
			continue
		}
		if n == len(k.text) {
			return true, false
		}
		open = true
	}
	return false, open
}

// wordEnd returns where the doubtful word at start ends, or start if it takes
// more text to tell. A private key, a value and a number in groups are one word.
func (f *Finder) wordEnd(s string, start int, last bool) int {
	whole := start // the word does not end before this
	for i := start; i < len(s); {
		length, open := f.needleAt(s[i:])
		if f.credentials && s[i] == '-' {
			end, more := 0, hasPrefixFold(pemStart, s[i:])
			if hasPrefixFold(s[i:], pemStart) {
				end, more = keyEnd(s, i)
			}
			length, open = max(length, end-i), open || more
		}
		if !last && (open || !utf8.FullRuneInString(s[i:])) {
			return start
		}
		whole = max(whole, i+length)
		r, size := utf8.DecodeRuneInString(s[i:])
		ends := isSpace(s[i]) || oneOf("\"`<")(s[i]) || r >= 0x2e80 && isSeen(r) || i-start >= maxHeld
		if s[i] == ' ' && len(f.personal) > 0 && i-start < maxHeader {
			if i+1 == len(s) && !last {
				return start
			}
			ends = !isDigit(byteAt(s, i+1)) && !isUpper(byteAt(s, i+1))
		}
		if ends && i >= whole && i > start {
			return i
		}
		if s[i] == '\\' && oneOf(`"\`)(byteAt(s, i+1)) {
			size++
		}
		i += size
	}
	if last {
		return len(s)
	}
	return start
}
