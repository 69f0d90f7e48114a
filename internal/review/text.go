package review

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse/internal/leak"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

const (
	// maxText is how much of a text is kept. Of a longer one, that is its passages and what surrounds them.
	maxText  = 256 << 10
	maxSpans = 32
	gap      = "\n[…]\n"
)

// A Part is a text that went through the tiers: a payload, or what was read of its documents.
type Part struct {
	Class, Text string
	Spans       []text.Span
	// Flagged says that it was blocked for what it says, so that others like it could be cleared.
	Flagged bool
}

// A Text is an input that was stopped.
type Text struct {
	// Identity is the same for the same input, files included, and for no other.
	Identity                            string
	Parts                               []Part
	Places                              []string
	Content, Explanation, Args, Request string
}

// HoldText keeps a text for a reviewer, and returns the review's id, or "" if it cannot.
func (d *Desk) HoldText(ctx context.Context, row *ledger.Decision, t Text) string {
	contents := Contents{
		Content: t.Content, Explanation: d.brief(t.Explanation, maxRequest), Request: d.brief(t.Request, maxRequest), Args: asJSON(d.brief(t.Args, maxRequest)),
	}
	for _, place := range t.Places {
		contents.Places = append(contents.Places, d.brief(place, 256))
	}
	var likeness []string
	if p, ok := d.printer(ctx, row.Class, row.Boundary); ok {
		contents.Prints = []string{p.print("exactly", t.Identity)}
		for _, part := range t.Parts {
			if p.class = part.Class; part.Flagged {
				whole, flagged := p.read(part.Text, part.Spans)
				known := len(likeness)
				for _, s := range flagged {
					if contents.Prints = append(contents.Prints, s.print); !s.slight {
						likeness = append(likeness, s.print)
					}
				}
				if contents.Prints = append(contents.Prints, whole...); len(likeness) == known {
					likeness = append(likeness, whole...)
				}
			}
		}
	}
	for _, part := range t.Parts {
		d.addPart(&contents, part)
	}
	r := d.about(row, KindText, Pending)
	if len(likeness) > 0 {
		r.Likeness, _ = d.Ledger.Inbox().Name(slices.Compact(slices.Sorted(slices.Values(likeness)))...) // hold reports a missing key.
	}
	return d.hold(ctx, r, contents, t.Identity)
}

func (d *Desk) addPart(c *Contents, part Part) {
	if strings.TrimSpace(part.Text) == "" {
		return
	}
	spans := text.Merge(part.Spans)
	spans = spans[:min(len(spans), maxSpans)]
	for _, s := range spans {
		if plain := decoded(part.Text[s[0]:s[1]]); plain != "" {
			c.Decoded = append(c.Decoded, d.brief(plain, maxRequest))
		}
	}
	found, err := d.Secrets.FindIn(part.Text)
	if err != nil {
		c.Text, c.Clipped = c.Text+d.Secrets.Hide(part.Text), true
		return
	}
	masked := leak.Mask(part.Text, found)
	for i, s := range spans {
		spans[i] = text.Span{afterMasking(part.Text, found, s[0], false), afterMasking(part.Text, found, s[1], true)}
	}
	segments := Segments(masked, spans, maxText)
	if len(masked) > maxText {
		segments, c.Clipped = Segments(masked, spans, maxText/4/max(len(spans), 1)), true
	}
	var b strings.Builder
	if b.WriteString(c.Text); c.Text != "" {
		b.WriteString("\n\n")
	}
	for _, s := range segments {
		if len(masked) > maxText && s.Flagged {
			s.Text = text.Clip(s.Text, maxText/2/len(spans))
		}
		// JSON would swap each invalid byte for three, and so move the spans.
		if s.Text = strings.ToValidUTF8(s.Text, "\ufffd"); s.Flagged {
			c.Spans = append(c.Spans, [2]int{b.Len(), b.Len() + len(s.Text)})
		}
		b.WriteString(s.Text)
	}
	c.Text = b.String()
}

// afterMasking moves an offset into s to the masked text. One inside a find goes to its start, or its end.
func afterMasking(s string, found []leak.Find, at int, end bool) int {
	n := 0
	for ; n < len(found) && found[n].Span[0] < at; n++ {
		if span := found[n].Span; at < span[1] && !end {
			at = span[0]
			break
		} else if at < span[1] {
			at = span[1]
		}
	}
	return len(leak.Mask(s[:at], found[:n]))
}

var commonEscapes = strings.NewReplacer(`\n`, "", `\r`, "", `\t`, "")

// decoded returns what a model reads in a passage, if a person would not.
func decoded(passage string) string {
	views, _, err := text.Views(text.Clip(passage, 64<<10))
	if err != nil {
		return ""
	}
	letters := func(s string) string {
		return strings.Join(strings.FieldsFunc(commonEscapes.Replace(s), func(r rune) bool { return !unicode.IsLetter(r) }), "")
	}
	var plain []string
	for i, v := range views {
		if i > 0 || letters(v.Text) != letters(passage) {
			plain = append(plain, strings.TrimSpace(v.Text))
		}
	}
	return strings.Join(plain, "\n")
}

// A Segment is a stretch of a text.
type Segment struct {
	Text    string
	Flagged bool
}

// Segments cuts a text at its spans, and keeps about reach bytes on either side of each, or at its start.
func Segments(s string, spans [][2]int, reach int) (all []Segment) {
	boundary := func(i int) int {
		for i < len(s) && !utf8.RuneStart(s[i]) {
			i++
		}
		return i
	}
	between := func(from, to, head, tail int) {
		if to-from > head+tail+len(gap) {
			all = append(all, Segment{Text: s[from:boundary(from+head)] + gap + s[min(boundary(to-tail), to):to]})
		} else if from < to {
			all = append(all, Segment{Text: s[from:to]})
		}
	}
	at, head := 0, 0
	for _, span := range spans {
		from, to := max(span[0], at), min(span[1], len(s))
		if from < to {
			between(at, from, head, reach)
			all, at, head = append(all, Segment{s[from:to], true}), to, reach
		}
	}
	if at == 0 {
		head = 2 * reach
	}
	between(at, len(s), head, 0)
	return all
}
