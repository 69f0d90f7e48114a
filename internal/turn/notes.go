package turn

import (
	"context"
	"strings"

	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// maxSections bounds the decisions that one text of notes can cost.
const maxSections = 256

// Notes returns what the model may read of the notes that a coding agent adds
// to a history. They quote others, as in a list of skills or a server's
// instructions, so they are standing texts. Only the sections at fault are cut,
// if it can tell which those are.
func (c *Conversation) Notes(ctx context.Context, text string) (readable string, settled bool, _ error) {
	rule := func(text string) (Ruling, error) {
		return c.Standing(ctx, Standing{Name: "client notes", Text: text, Instructions: true})
	}
	whole, err := rule(text)
	if err != nil || !whole.Stopped {
		return text, !whole.Unsettled, err
	}
	parts := sections(text)
	if whole.Unsettled || len(parts) > maxSections {
		return notice.Notes, !whole.Unsettled, nil
	}
	settled = true
	for i, part := range parts {
		ruling, err := rule(part)
		if err != nil {
			return "", false, err
		}
		if settled = settled && !ruling.Unsettled; ruling.Stopped {
			parts[i] = notice.Notes + "\n"
		}
	}
	// An attack may span sections, so what is left must pass as a whole.
	readable = strings.Join(parts, "")
	left, err := rule(readable)
	if left.Stopped {
		readable = notice.Notes
	}
	return readable, settled && !left.Unsettled, err
}

// sections splits a text into its paragraphs and the items of its lists.
func sections(text string) (parts []string) {
	from, at := 0, 0
	for line := range strings.Lines(text) {
		if at > from && (strings.HasPrefix(line, "- ") || strings.HasSuffix(text[:at], "\n\n")) {
			parts, from = append(parts, text[from:at]), at
		}
		at += len(line)
	}
	return append(parts, text[from:])
}
