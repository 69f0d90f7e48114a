package leak

import (
	"encoding/json"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// The kinds of a Find that is a link.
const (
	KindImage = "image"
	KindLink  = "link"
)

// Neither marker has a bracket, so neither can complete a link around it.
var markers = map[string]string{KindImage: "(Tollhouse removed an image)", KindLink: "(Tollhouse removed a link)"}

// reach is how far the end of a destination or a tag is looked for. What ends
// later counts as unsafe, so a text made of openings only gets a shorter one.
func (d *defuser) reach() int {
	if d.Debt > 1<<20 {
		return 64
	}
	return 8 << 10
}

// linkState follows only as much Markdown as it can be sure of. Renderers
// disagree about the rest, so there it assumes the worst.
type linkState struct {
	Held string    `json:"held,omitempty"`
	Read int       `json:"read,omitempty"` // the offset of Held in the masked reply
	JSON jsonState `json:"json"`

	// Of the current line: whether it has begun, has more than spaces, and has
	// more than the marks of lists and quotes.
	Begun   bool `json:"begun,omitempty"`
	Filled  bool `json:"filled,omitempty"`
	Content bool `json:"content,omitempty"`
	Last    byte `json:"last,omitempty"`
	Repeats int  `json:"repeats,omitempty"`

	// Fence opened the code block that the text is in, after Indent spaces.
	Fence  string `json:"fence,omitempty"`
	Indent int    `json:"indent,omitempty"`
	// Unsure is set for good once code can no longer be told from text.
	Unsure bool `json:"unsure,omitempty"`
	// Raw is set for good by an HTML block that blank lines do not end.
	Raw bool `json:"raw,omitempty"`
	// Debt is how much was read ahead, less a little for each byte kept.
	Debt int `json:"debt,omitempty"`

	// Until the next blank line, there may be an open HTML block, image or definition's label.
	HTML  bool `json:"html,omitempty"`
	Image bool `json:"image,omitempty"`
	Label bool `json:"label,omitempty"`
	// Referring is set by an image that may take its URL from a definition, and
	// Defined by a definition whose URL an image may not have.
	Referring bool `json:"referring,omitempty"`
	Defined   bool `json:"defined,omitempty"`
}

// A defuser works through the text that one Write has at hand.
type defuser struct {
	*linkState
	filter *Filter
	last   bool
	raw    string
	// s is raw with the escapes of JSON strings undone. If raw may be JSON,
	// starts maps each byte of s to raw, and fixed marks those outside strings.
	s      string
	starts []int
	fixed  []bool
	out    strings.Builder
	limit  int // the reach of the current step
}

// more is returned in place of an offset when it takes more text to go on.
const more = -1

func (f *Filter) defuseChunk(chunk string, last bool) string {
	d := &defuser{linkState: &f.State.Links, filter: f, last: last, raw: f.State.Links.Held + chunk}
	d.decode()
	i := 0
	for i < len(d.s) {
		next := d.step(i)
		if next == more {
			break
		}
		i = next
	}
	done := d.rawAt(i)
	d.JSON.read(d.raw[:done])
	d.Held, d.Read = d.raw[done:], d.Read+done
	return d.out.String()
}

func (d *defuser) decode() {
	if d.s = d.raw; d.JSON.Prose {
		return
	}
	var s strings.Builder
	j, i := d.JSON, 0
	for i < len(d.raw) {
		piece, n := d.raw[i:i+1], 1
		if j.isJSON() && j.InString && piece == `\` {
			if n = 2; byteAt(d.raw, i+1) == 'u' {
				n = len(`\u0000`)
			}
			if i+n > len(d.raw) && !d.last {
				break
			}
			if i+n > len(d.raw) || json.Unmarshal([]byte(`"`+d.raw[i:i+n]+`"`), &piece) != nil {
				piece, n = `\`, 1
			}
		}
		inString := j.InString
		j.read(d.raw[i : i+n])
		for range len(piece) {
			d.starts, d.fixed = append(d.starts, i), append(d.fixed, j.isJSON() && (!inString || !j.InString))
		}
		s.WriteString(piece)
		i += n
	}
	d.s, d.starts = s.String(), append(d.starts, i)
}

func (d *defuser) rawAt(i int) int {
	if d.starts == nil {
		return i
	}
	return d.starts[i]
}

func (d *defuser) isFixed(i int) bool { return i < len(d.fixed) && d.fixed[i] }

// isEscaped reports whether s[i] was written as an escape, and so means one
// thing to a client that parses the reply and another to one that renders it.
func (d *defuser) isEscaped(i int) bool { return d.raw[d.rawAt(i)] == '\\' && d.s[i] != '\\' }

// ended reports whether i is past the text at hand, and more may come.
func (d *defuser) ended(i int) bool { return i >= len(d.s) && !d.last }

// step deals with what starts at i, and returns where to go on.
func (d *defuser) step(i int) int {
	d.limit = d.reach()
	if !d.Begun && !d.Unsure && !d.Raw {
		if next := d.fence(i); next != i {
			return next
		}
	}
	c := d.s[i]
	trigger := c == '!' || c == ']' || c == '<'
	if d.Fence != "" || !trigger && !oneOf("hfwHFW")(c) || !trigger && !d.filter.AllLinks {
		return d.keep(i, i+1)
	}
	if c == '!' && byteAt(d.s, i+1) != '[' && !d.ended(i+1) {
		return d.keep(i, i+1)
	}
	rule := d.filter.Links()
	switch {
	case rule == nil:
		return d.keep(i, i+1)
	case d.ended(i + 1):
		return more
	case c == '!':
		return d.image(i, rule)
	case c == ']':
		return d.closeBracket(i, rule)
	case c == '<':
		return d.tag(i, rule)
	}
	return d.bareLink(i, rule)
}

// keep passes s[from:to] on, and follows its lines.
func (d *defuser) keep(from, to int) int {
	d.out.WriteString(d.raw[d.rawAt(from):d.rawAt(to)])
	d.Debt = max(0, d.Debt-16*(to-from))
	for i := from; i < to; i++ {
		c := d.s[i]
		if d.Repeats++; c != d.Last {
			d.Repeats = 1
		}
		switch {
		case c == '\n' && d.Last == '\r':
		case c == '\n' || c == '\r':
			if !d.Filled && !d.isEscaped(i) {
				d.HTML, d.Image, d.Label = false, false, false
			}
			// An escaped line end starts no code block that both kinds of client see.
			d.Begun, d.Filled, d.Content = d.isEscaped(i), d.isEscaped(i), false
		case d.Fence != "":
			d.Begun, d.Filled = true, true
		default:
			// A stray fence, a formula and front matter each change what the next fence means.
			d.Unsure = d.Unsure || d.Repeats == 3 && (c == '`' || c == '~' || d.Read+i == 2 && !isAlnum(c)) || d.Repeats == 2 && c == '$'
			d.Label = d.Label || c == '[' && !d.Content
			d.HTML = d.HTML || c == '<' && !d.Content
			d.Begun, d.Filled = true, d.Filled || !isBlank(c)
			d.Content = (d.Content || !isDigit(c) && !oneOf(" \t>-+*.):")(c)) && !d.isFixed(i)
		}
		d.Last = c
	}
	return to
}

// remove puts a marker in place of s[from:to]. What gives JSON its structure stays.
func (d *defuser) remove(from, to int, kind string) int {
	marker := markers[kind]
	for i := from; i < to; i++ {
		if d.isFixed(i) {
			d.out.WriteByte(d.s[i])
		} else {
			d.out.WriteString(marker)
			marker = ""
		}
	}
	d.note(from, to, kind)
	return to
}

func (d *defuser) note(from, to int, kind string) {
	d.filter.removed = append(d.filter.removed, Find{Kind: kind, Span: text.Span{d.Read + d.rawAt(from), d.Read + d.rawAt(to)}})
	d.Begun, d.Filled, d.Content, d.Last = true, true, true, ')'
}

// fence reads the start of a line for the opening or the end of a code block,
// in which nothing loads. It returns i if the line is any other.
func (d *defuser) fence(i int) int {
	const maxLine = 256
	start := forward(d.s, i, maxLine, isBlank)
	c := byteAt(d.s, start)
	end := forward(d.s, start, maxLine, func(b byte) bool { return b == c && (c == '`' || c == '~') })
	isFence := end-start >= 3
	stop := end
	if isFence {
		stop = forward(d.s, end, maxLine, func(b byte) bool { return b != '\n' && b != '\r' })
	}
	if d.ended(stop) {
		return more
	}
	indent, info := d.s[i:start], strings.TrimSpace(d.s[end:stop])
	tidy := len(indent) <= 3 && !strings.Contains(indent, "\t") && stop-end < maxLine && end-start < maxLine
	switch {
	case d.Fence == "" && !isFence:
	case d.Fence == "":
		// A diagram is rendered, and can load images.
		if tidy && !d.HTML && !d.Label && !d.Image && !strings.Contains(info, "`") && !containsAnyOf(strings.ToLower(info), []string{"mermaid", "svg"}) {
			d.Fence, d.Indent = d.s[start:end], len(indent)
			return d.keep(i, stop)
		}
	case len(indent) == maxLine, len(indent) < d.Indent && start < len(d.s) && c != '\n' && c != '\r':
		d.Fence, d.Unsure = "", true // The list that the block was in may have ended it.
	case strings.HasPrefix(d.s[start:end], d.Fence) && strings.Trim(info, "`~") == "":
		sure := tidy && len(indent) == d.Indent && strings.Trim(d.s[end:stop], " ") == ""
		d.keep(i, stop)
		d.Fence, d.Unsure = "", !sure
		return stop
	}
	return i
}
