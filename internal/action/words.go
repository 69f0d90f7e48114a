package action

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A word is a range of a text, without the punctuation around it.
type word struct{ start, end int }

// endsURL reports whether r is never part of a URL in prose.
func endsURL(r rune) bool {
	if r < utf8.RuneSelf {
		return r <= ' ' || r == '<' || r == '>' || r == '"' || r == '`' || r == '|'
	}
	return unicode.IsSpace(r) || strings.ContainsRune("“”„«»‹›—…、。，；：！？（）「」『』【】《》،؛؟।\u200e\u200f\ufeff", r)
}

func opens(r rune) bool {
	return strings.ContainsRune("'‘’‚*#¿¡([{", r) || unicode.Is(unicode.Sc, r)
}

func closes(r rune) bool {
	return strings.ContainsRune("'‘’*.,;:!?)]}", r) || unicode.Is(unicode.Sc, r)
}

// trimEnd drops closing punctuation, but for a bracket that s itself opened.
func trimEnd(s string) string {
	core := strings.TrimRightFunc(s, closes)
	for open := strings.Count(core, "(") - strings.Count(core, ")"); open > 0 && strings.HasPrefix(s[len(core):], ")"); open-- {
		core = s[:len(core)+1]
	}
	return core
}

// words splits prose. It never cuts into an address, a URL, a path or a
// number, since a part of one is another value.
func words(s string) iter.Seq[word] {
	return func(yield func(word) bool) {
		for i := 0; i < len(s); {
			r, size := utf8.DecodeRuneInString(s[i:])
			n := 0
			switch {
			case text.Unspaced(r):
				n = size
			case !endsURL(r) && !opens(r):
				n = wordLength(s[i:])
			}
			core := trimEnd(s[i : i+n])
			w := word{i, i + len(core)}
			if bare := strings.Trim(core, "_"); !strings.HasPrefix(core, "__") && len(core) == len(bare)+2 && core[0] == '_' {
				w = word{w.start + 1, w.end - 1} // Markdown's emphasis
			}
			if strings.ContainsFunc(core, alnum) && !yield(w) {
				return
			}
			i += max(n, size)
		}
	}
}

func wordLength(s string) int {
	if schemeLength(s) > 0 {
		return urlLength(s)
	}
	if n := strings.IndexFunc(s, func(r rune) bool { return notHostRune(r) || text.Unspaced(r) }); n > 0 && s[n] == '/' && isHost(s[:n]) {
		return urlLength(s)
	}
	digit := func(i int) bool { return 0 <= i && i < len(s) && '0' <= s[i] && s[i] <= '9' }
	for i, r := range s {
		switch {
		case (r == ',' || r == ':') && digit(i-1) && digit(i+1):
		case r == ':' && strings.HasPrefix(s[i+1:], `\`):
		case endsURL(r), text.Unspaced(r), strings.ContainsRune(",;:=()[]{}", r):
			return i
		}
	}
	return len(s)
}

func urlLength(s string) int {
	depth, inPath := 0, false
	host := schemeLength(s)
	for i, r := range s {
		inPath = inPath || i > host && r == '/'
		switch {
		case endsURL(r), text.Unspaced(r) && !inPath && i > host && s[i-1] != '.' && s[i-1] < utf8.RuneSelf:
			return i
		case r == '(' || r == '[':
			depth++
		case r == ')' || r == ']':
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return len(s)
}
