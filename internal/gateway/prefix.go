package gateway

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

const (
	// minPrefix is the size from which a body's start is worth knowing again.
	minPrefix = 32 << 10
	// Clients move their cache markers about in the last messages.
	unsettledMessages = 4
	maxPrefixes       = 4 // that begin alike
)

// A prefix is the start of a body that was screened, up to one of its last
// messages. A later body that starts with the same bytes is read from there on.
type prefix struct {
	// The messages are between start and end.
	start, end int
	sum        sum

	seen             string // the turn layer's digest
	parts, fileBytes int
	edits            []edit
	head             head
	offered          offer
}

// A start is where a message begins: in the document, and among the parts.
type start struct{ at, parts int }

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// A sum tells one text from all others. It is made by the chunk, so that a longer text can go on from it.
type sum struct {
	chunked      int
	chunks, rest [2]uint64
}

// extend returns the sum of a text that begins with all the chunks in s.
func (s sum) extend(text string) sum {
	if s.chunked > len(text) {
		s = sum{}
	}
	for ; len(text)-s.chunked >= minPrefix; s.chunked += minPrefix {
		for i, seed := range seeds {
			s.chunks[i] = maphash.Comparable(seed, [2]uint64{s.chunks[i], maphash.String(seed, text[s.chunked:][:minPrefix])})
		}
	}
	for i, seed := range seeds {
		s.rest[i] = maphash.String(seed, text[s.chunked:])
	}
	return s
}

func (r *request) begin(message gjson.Result) {
	r.starts = append(r.starts, start{message.Index, len(r.parts)})
}

// shift is how far the document's messages stand from their place in the body.
func (r *request) shift() int {
	if r.skipped == nil {
		return 0
	}
	return r.skipped.end - r.skipped.start
}

// cut returns where the next request may be read from, if anywhere.
func (r *request) cut() (start, bool) {
	if len(r.starts) == 0 || r.starts[0].parts > 0 || r.previous != "" || r.kept != "" {
		return start{}, false
	}
	cut := r.starts[max(0, len(r.starts)-unsettledMessages)]
	return cut, cut.at+r.shift() >= minPrefix
}

// edits returns those before a place in the document, as edits of the whole body.
func (r *request) edits(before int) (edits []edit) {
	if r.skipped != nil {
		edits = slices.Clone(r.skipped.edits)
	}
	for _, e := range r.doc.edits {
		if e.from >= before {
			continue
		} else if r.skipped != nil && e.from >= r.skipped.start {
			e.from, e.to = e.from+r.shift(), e.to+r.shift()
		}
		edits = append(edits, e)
	}
	return edits
}

func (x *exchange) prefixKey(body string) turn.Digest {
	opening := maphash.String(seeds[0], body[:minPrefix]) // The prefix's own sum is checked too.
	return turn.DigestOf(x.client.key, x.client.id, x.path, strconv.FormatUint(opening, 16))
}

// readRest reads a body without the messages that an earlier one began with too.
func (x *exchange) readRest(body string) *request {
	if len(body) < minPrefix {
		return nil
	}
	known, _ := x.prefixes.get(x.prefixKey(body))
	for _, p := range known {
		if p.end >= len(body) || (sum{}).extend(body[:p.end]) != p.sum {
			continue
		}
		rest := body[:p.start] + body[p.end:]
		r, err := x.protocol.read(x, rest)
		if err != nil || r.doc.source != rest || len(r.starts) == 0 || r.starts[0] != (start{at: p.start}) || r.previous != "" || r.kept != "" {
			return nil
		}
		r.skipped = p
		return r
	}
	return nil
}

// keepPrefix notes the start of a body that has been screened.
func (x *exchange) keepPrefix(body string) {
	r := x.request
	cut, _ := r.cut()
	if r.seen == "" || r.skipped == nil && r.doc.source != body {
		return
	}
	p := &prefix{start: r.starts[0].at, end: cut.at + r.shift(), seen: r.seen, parts: cut.parts, offered: x.offered}
	if r.skipped != nil {
		p.parts, p.head, p.sum = p.parts+r.skipped.parts, r.skipped.head, r.skipped.sum
	}
	p.sum, p.fileBytes = p.sum.extend(body[:p.end]), r.fileBytes(cut.parts)
	if x.followed {
		p.head = r.heads()[cut.parts]
	}
	p.head.underWay = p.head.underWay || slices.ContainsFunc(r.parts[:cut.parts], (*part).byModel)
	for _, e := range r.edits(cut.at) {
		if e.from >= p.start {
			p.edits = append(p.edits, edit{e.from, e.to, strings.Clone(e.text)})
		}
	}
	key := x.prefixKey(body)
	known, _ := x.prefixes.get(key)
	known = slices.DeleteFunc(append([]*prefix{p}, known...), func(old *prefix) bool { return old == r.skipped })
	known = known[:min(len(known), maxPrefixes)]
	size := 0
	for _, p := range known {
		size += 512 + 32*len(p.offered.names)
		for _, e := range p.edits {
			size += 32 + len(e.text)
		}
	}
	x.prefixes.put(key, known, size)
}

// fileBytes returns how much of the body holds files, up to a part.
func (r *request) fileBytes(parts int) (n int) {
	if r.skipped != nil {
		n = r.skipped.fileBytes
	}
	for _, p := range r.parts[:parts] {
		n += p.fileBytes()
	}
	return n
}
