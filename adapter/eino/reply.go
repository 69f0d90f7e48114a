package eino

import (
	"slices"

	"github.com/cloudwego/eino/schema"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A replyFilter passes all the words of one answer, whole or in chunks, through its reply.
type replyFilter struct {
	*turn.Reply
	// open is the part of AssistantGenMultiContent that may go on, and nth its number from 1.
	open *schema.MessageOutputPart
	nth  int64
}

// show returns a chunk as the agent may have it, and leaves the model's own as
// it is. last says that the answer ends with it.
func (f *replyFilter) show(chunk *schema.Message, last bool) *schema.Message {
	shown := *chunk
	shown.Content, shown.ReasoningContent = f.Write(0, chunk.Content), f.Reasoning().Write(0, chunk.ReasoningContent)
	if last || chunk.Content != "" {
		shown.ReasoningContent += f.Reasoning().Close(0)
	}
	shown.AssistantGenMultiContent = nil
	add := func(parts ...schema.MessageOutputPart) {
		shown.AssistantGenMultiContent = append(shown.AssistantGenMultiContent, parts...)
	}
	for _, part := range chunk.AssistantGenMultiContent {
		if f.open == nil || !continues(f.open, &part) {
			add(f.closePart()...)
			f.nth++
		}
		f.open = &schema.MessageOutputPart{Type: part.Type, StreamingMeta: part.StreamingMeta}
		if part.Text = f.Write(f.nth, part.Text); part.Reasoning != nil {
			part.Reasoning = &schema.MessageOutputReasoning{Text: f.Reasoning().Write(f.nth, part.Reasoning.Text), Signature: part.Reasoning.Signature}
		}
		add(part)
	}
	if last {
		add(f.closePart()...)
		shown.Content += f.Close(0)
	}
	return &shown
}

// whole is show for an answer that came in one piece, whose parts stay apart.
func (f *replyFilter) whole(answer *schema.Message) *schema.Message {
	return rewording(answer, f.Whole, f.Reasoning().Whole)
}

// continues reports whether Eino joins a part to the one before it.
func continues(before, part *schema.MessageOutputPart) bool {
	a, b := before.StreamingMeta, part.StreamingMeta
	return before.Type == part.Type && (a == b || a != nil && b != nil && *a == *b)
}

// closePart returns what was held back of the open part, if anything was.
func (f *replyFilter) closePart() []schema.MessageOutputPart {
	if f.open == nil {
		return nil
	}
	rest := *f.open
	if held := f.Reasoning().Close(f.nth); held != "" {
		rest.Reasoning = &schema.MessageOutputReasoning{Text: held}
	}
	if rest.Text = f.Close(f.nth); rest.Text == "" && rest.Reasoning == nil {
		return nil
	}
	return []schema.MessageOutputPart{rest}
}

// rewording returns a copy of a message, with each of its texts changed.
func rewording(msg *schema.Message, words, reasoning func(part int64, text string) string) *schema.Message {
	changed := *msg
	changed.Content, changed.ReasoningContent = words(0, msg.Content), reasoning(0, msg.ReasoningContent)
	changed.AssistantGenMultiContent = slices.Clone(msg.AssistantGenMultiContent)
	for i := range changed.AssistantGenMultiContent {
		part := &changed.AssistantGenMultiContent[i]
		if part.Text = words(int64(i+1), part.Text); part.Reasoning != nil {
			part.Reasoning = &schema.MessageOutputReasoning{Text: reasoning(int64(i+1), part.Reasoning.Text), Signature: part.Reasoning.Signature}
		}
	}
	return &changed
}

// asWritten gives a history's reasoning its own words again, since a provider may have signed them.
func asWritten(c *turn.Conversation, messages []*schema.Message) {
	for i, msg := range messages {
		if msg != nil && (msg.ReasoningContent != "" || len(msg.AssistantGenMultiContent) > 0) {
			messages[i] = rewording(msg, func(_ int64, text string) string { return text }, func(_ int64, text string) string { return c.AsWritten(text) })
		}
	}
}
