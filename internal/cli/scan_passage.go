package cli

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
)

// How much is shown of one file. --json has every span in full.
const (
	contextBytes = 60
	passageBytes = 600
	passageLines = 12
	maxPassages  = 10
)

// A style holds what goes before and after each emphasised part of scan's output.
type style struct{ flagged, pass, block, other [2]string }

var (
	plainStyle  = style{flagged: [2]string{"»", "«"}}
	colourStyle = style{
		flagged: [2]string{"\x1b[1;4;31m", "\x1b[0m"},
		pass:    [2]string{"\x1b[32m", "\x1b[0m"},
		block:   [2]string{"\x1b[1;31m", "\x1b[0m"},
		other:   [2]string{"\x1b[33m", "\x1b[0m"},
	}
)

// decision writes a file's verdict and its flagged passages.
func (s style) decision(w *bytes.Buffer, name, payload string, d tollhouse.Decision) {
	headline := s.headline(d)
	if len(d.Spans) > 0 && !strings.Contains(payload, "\n") {
		payload = strings.ReplaceAll(payload, "\r", "\n")
	}
	if payload = starred(payload, d.Leaks); d.Category == tollhouse.CategoryLeak {
		d.Spans = nil // They are the leaks.
	}
	if len(d.Spans)+len(d.Places) == 0 {
		fmt.Fprintf(w, "%s: %s\n", name, headline)
	}
	for _, place := range d.Places[:min(len(d.Places), maxPassages)] {
		where := strings.TrimSuffix(name+", "+place.Part, ", ")
		if place.Hidden {
			where += " (hidden)"
		}
		fmt.Fprintf(w, "%s: %s\n", where, headline)
		s.passage(w, 0, "", place.Text, "")
		headline = "also flagged"
	}
	for _, span := range d.Spans[:min(len(d.Spans), maxPassages)] {
		before := payload[:span[0]]
		line := 1 + strings.Count(before, "\n")
		before = before[strings.LastIndexByte(before, '\n')+1:]
		fmt.Fprintf(w, "%s:%d:%d: %s\n", name, line, 1+utf8.RuneCountInString(before), headline)
		after, _, _ := strings.Cut(payload[span[1]:], "\n")
		s.passage(w, line, before, payload[span[0]:span[1]], after)
		headline = "also flagged"
	}
	if more := len(d.Spans) - maxPassages; more > 0 {
		fmt.Fprintf(w, "%s: and %d more; --json lists every span\n", name, more)
	}
	for _, leak := range d.Leaks[:min(len(d.Leaks), maxPassages)] {
		before := payload[:leak.Span[0]]
		column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
		fmt.Fprintf(w, "%s:%d:%d: %s%s%s\n", name, 1+strings.Count(before, "\n"), column, s.other[0], leak.Kind, s.other[1])
	}
	if more := len(d.Leaks) - maxPassages; more > 0 {
		fmt.Fprintf(w, "%s: and %d more; --json lists every leak\n", name, more)
	}
	for _, part := range d.Unread {
		// The line has the file's name already.
		if file, what, named := strings.Cut(part, ": "); named && strings.HasSuffix(name, file) {
			part = what
		}
		fmt.Fprintf(w, "%s: %sunread%s: %s\n", name, s.other[0], s.other[1], text.Printable(part))
	}
}

// starred overwrites leaks, since a scan's output often ends up in a build's log.
func starred(payload string, leaks []tollhouse.Leak) string {
	b := []byte(payload)
	for _, leak := range leaks {
		for i := leak.Span[0]; i < leak.Span[1]; i++ {
			if b[i] != '\n' {
				b[i] = '*'
			}
		}
	}
	return string(b)
}

func (s style) headline(d tollhouse.Decision) string {
	word := outcome(d)
	marks := s.other
	switch word {
	case string(tollhouse.Pass):
		return s.pass[0] + word + s.pass[1]
	case outcomeSkipped:
		return fmt.Sprintf("%s%s%s (the policy's mode for %s is %s)", marks[0], word, marks[1], d.Class, d.ModeApplied)
	case outcomeLeak:
		return fmt.Sprintf("%s%s%s: %s", s.block[0], word, s.block[1], text.Printable(d.Reason))
	case string(tollhouse.Block):
		marks = s.block
	}
	details := fmt.Sprintf("%s, tier %d", d.Category, d.Tier)
	if d.Unscreened() {
		details = fmt.Sprintf("could not be screened, tier %d", d.Tier)
	}
	if p, ok := d.Probabilities["attack"]; ok {
		details += fmt.Sprintf(", attack %.2f", p)
	}
	if d.Hidden && len(d.Places) == 0 {
		details += ", hidden"
	}
	if d.Action == tollhouse.ActionPass {
		details += ", the policy lets it through"
	}
	headline := fmt.Sprintf("%s%s%s (%s)", marks[0], word, marks[1], details)
	if d.Explanation != "" {
		headline += ": " + text.Printable(d.Explanation)
	}
	return headline
}

// passage writes the flagged text between what is left of its first and last lines.
// The lines are numbered from first, unless that is 0.
func (s style) passage(w *bytes.Buffer, first int, before, flagged, after string) {
	if trimmed, ok := strings.CutSuffix(flagged, "\n"); ok {
		flagged, after = trimmed, ""
	}
	count := 1 + strings.Count(flagged, "\n")
	i := -1
	for line := range strings.SplitSeq(flagged, "\n") {
		i++
		if count > passageLines && i >= passageLines/2 && i < count-passageLines/2 {
			if i == passageLines/2 {
				fmt.Fprintf(w, "%6s | (%d more lines)\n", "…", count-passageLines)
			}
			continue
		}
		if first > 0 {
			fmt.Fprintf(w, "%6d | ", first+i)
		} else {
			w.WriteString("       | ")
		}
		if i == 0 {
			w.WriteString(text.Printable(tail(before, contextBytes)))
		}
		if line = strings.TrimSuffix(line, "\r"); len(line) > passageBytes {
			line = head(line, passageBytes/2) + " " + tail(line, passageBytes/2)
		}
		if line != "" {
			w.WriteString(s.flagged[0] + text.Printable(line) + s.flagged[1])
		}
		if i == count-1 {
			w.WriteString(text.Printable(head(strings.TrimSuffix(after, "\r"), contextBytes)))
		}
		w.WriteByte('\n')
	}
}

// head keeps about the first n bytes of s, and marks the cut.
func head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return text.Clip(s, n) + "…"
}

// tail keeps about the last n bytes of s, and marks the cut.
func tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return "…" + strings.ToValidUTF8(s[len(s)-n:], "")
}
