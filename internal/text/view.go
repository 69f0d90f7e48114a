// Package text turns a payload into what a language model would read in it.
//
// [Views] undoes escapes, look-alikes and encodings and keeps a map back to the
// payload's bytes. [Smuggled] finds text hidden in invisible characters, and
// [Redact] cuts spans out. All take time and memory linear in the payload.
package text

import "fmt"

// maxEncodings is how many base64, hex or percent layers are opened.
const maxEncodings = 4

// A View is a readable form of a payload, or of the encoded runs in it.
type View struct {
	Text    string
	offsets *offsetMap // nil when Text is the payload
}

// Source maps a span of v.Text to the payload. The result lies on character
// boundaries and covers whole escapes and whole encoded runs.
func (v View) Source(s Span) Span {
	s = clamp(v.Text, s)
	for m := v.offsets; m != nil; m = m.parent {
		s = m.source(s)
	}
	return s
}

// Views returns the readable forms of a payload. The first is the whole payload
// with escapes undone and Unicode folded; each further one holds the text found
// under one more layer of encoding, its runs separated by blank lines. Lines with
// control characters then come again as a terminal shows them. unread
// describes, without quoting it, what could not be read. The only error is
// [ErrTooDeep].
func Views(payload string) (views []View, unread []string, err error) {
	var skipped notes
	views, err = skipped.views(payload)
	return views, skipped.list(), err
}

// ViewsAndFiles is [Views] for a caller that can open documents. The encoded
// PDFs and archives in the payload are returned, and not listed in unread.
func ViewsAndFiles(payload string) (views []View, files [][]byte, unread []string, err error) {
	skipped := notes{opens: true}
	views, err = skipped.views(payload)
	return views, skipped.files, skipped.list(), err
}

func (n *notes) views(payload string) (views []View, err error) {
	isJSON, depth := jsonShape(payload)
	if depth > MaxDepth {
		return nil, ErrTooDeep
	}
	var onTerminal []View
	for v := (View{Text: payload}); v.Text != "" || len(views) == 0; v = decodeRuns(v, n) {
		if len(views) > maxEncodings {
			n.add(fmt.Sprintf("text encoded more than %d times over", maxEncodings))
			break
		}
		if isJSON && len(views) == 0 {
			v = unescape(v, true)
		}
		plain, unescaped := unescapeAll(v)
		if other := shown(plain); other.Text != "" {
			other, _ = readable(other)
			onTerminal = append(onTerminal, other)
		}
		var complete bool
		if v, complete = readable(plain); !complete || !unescaped {
			n.add(fmt.Sprintf("escapes nested more than %d deep", maxEscapes))
		}
		views = append(views, v)
	}
	return append(views, onTerminal...), nil
}

// readable folds text whose escapes are undone. It reports whether every layer
// of escapes that this revealed was undone too.
func readable(v View) (View, bool) {
	folded, complete := fold(v), true
	if folded.offsets != v.offsets {
		// Folding can reveal escapes, and those more to fold.
		if v, complete = unescapeAll(folded); v.offsets != folded.offsets {
			folded = fold(v)
		}
	}
	return foldLookalikes(joinSplitWords(folded)), complete
}

// notes counts the kinds of things left unread, in order of first sight.
type notes struct {
	kinds  []string
	counts map[string]int
	// opens says that documents go into files instead.
	opens bool
	files [][]byte
}

func (n *notes) add(kind string) {
	if n.counts == nil {
		n.counts = map[string]int{}
	}
	if n.counts[kind]++; n.counts[kind] == 1 {
		n.kinds = append(n.kinds, kind)
	}
}

func (n *notes) list() (out []string) {
	for _, kind := range n.kinds {
		if c := n.counts[kind]; c > 1 {
			kind = fmt.Sprintf("%s (%d of them)", kind, c)
		}
		out = append(out, kind)
	}
	return out
}
