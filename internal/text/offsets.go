package text

import (
	"encoding/binary"
	"sort"
	"strings"
)

// An offsetMap records the edits of one rewrite. Hostile input has an edit
// every other byte, so they are packed as varints, with a mark to seek by.
type offsetMap struct {
	parent *offsetMap
	edits  []byte // bytes kept, bytes removed, bytes inserted
	marks  []mark
}

type mark struct{ edit, src, dst int }

const editsPerMark = 64

func (m *offsetMap) source(s Span) Span {
	start := m.origin(s[0])[0]
	if s[1] <= s[0] {
		return Span{start, start}
	}
	return Span{start, m.origin(s[1] - 1)[1]}
}

// origin returns the bytes that the rewritten byte at pos came from.
func (m *offsetMap) origin(pos int) Span {
	at := m.marks[sort.Search(len(m.marks), func(i int) bool { return m.marks[i].dst > pos })-1]
	next := func() int {
		v, n := binary.Uvarint(m.edits[at.edit:])
		at.edit += n
		return int(v)
	}
	for at.edit < len(m.edits) {
		kept, removed, inserted := next(), next(), next()
		if pos < at.dst+kept {
			break
		}
		at.src += kept + removed
		at.dst += kept + inserted
		if pos < at.dst {
			return Span{at.src - removed, at.src}
		}
	}
	pos += at.src - at.dst
	return Span{pos, pos + 1}
}

// A rewriter makes a view from another. It allocates nothing until the first edit.
type rewriter struct {
	from    View
	out     strings.Builder
	offsets *offsetMap
	done    int // bytes of from.Text consumed
	count   int
}

// replace puts with in the place of from.Text[start:end]. Edits come in order.
func (w *rewriter) replace(start, end int, with string) {
	if w.offsets == nil {
		w.offsets = &offsetMap{parent: w.from.offsets}
		w.out.Grow(len(w.from.Text) - (end - start))
	}
	m := w.offsets
	if w.count%editsPerMark == 0 {
		m.marks = append(m.marks, mark{len(m.edits), w.done, w.out.Len()})
	}
	w.count++
	for _, n := range [...]int{start - w.done, end - start, len(with)} {
		m.edits = binary.AppendUvarint(m.edits, uint64(n))
	}
	w.out.WriteString(w.from.Text[w.done:start])
	w.out.WriteString(with)
	w.done = end
}

func (w *rewriter) view() View {
	if w.offsets == nil {
		return w.from
	}
	w.out.WriteString(w.from.Text[w.done:])
	return View{w.out.String(), w.offsets}
}
