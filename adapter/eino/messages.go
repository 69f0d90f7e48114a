package eino

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cloudwego/eino/schema"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
)

const (
	windowSize = 10
	// transferPrefix starts the user message in which ADK hands one agent another's
	// words. The other's name follows in brackets, unless there is no text.
	transferPrefix = "For context:"
)

func read(msg *schema.Message) (r adapt.Reading) {
	r.Add(msg.ReasoningContent)
	r.Add(msg.Content)
	for _, part := range msg.UserInputMultiContent {
		r.Add(part.Text)
		if part.ToolSearchResult != nil {
			for _, t := range part.ToolSearchResult.Tools {
				r.Add(definition(t))
			}
		} else if file := fileOf(part); file != nil {
			r.File(cmp.Or(file.MIMEType, string(part.Type)), *cmp.Or(file.Base64Data, new("")))
		}
	}
	for _, part := range msg.MultiContent { // Deprecated, but models still read it.
		if r.Add(part.Text); part.Type != schema.ChatMessagePartTypeText {
			r.Unread = append(r.Unread, string(part.Type))
		}
	}
	for _, part := range msg.AssistantGenMultiContent {
		if r.Add(part.Text); part.Reasoning != nil {
			r.Add(part.Reasoning.Text)
		}
	}
	return r
}

func fileOf(part schema.MessageInputPart) *schema.MessagePartCommon {
	switch {
	case part.Image != nil:
		return &part.Image.MessagePartCommon
	case part.Audio != nil:
		return &part.Audio.MessagePartCommon
	case part.Video != nil:
		return &part.Video.MessagePartCommon
	case part.File != nil:
		return &part.File.MessagePartCommon
	}
	return nil
}

func (r *run) digest(role schema.RoleType, callID, text string) adapt.Digest {
	return adapt.DigestOf(r.conversation, string(role), callID, text)
}

// clear notes a text as screened, or as the model's own.
func (m *middleware) clear(r *run, role schema.RoleType, callID, text string) {
	m.screened.ContainsOrAdd(r.digest(role, callID, text), "")
}

// screenMessages returns what the model may read. Each message is screened
// once, and replaced in the same way whenever it comes again.
func (m *middleware) screenMessages(ctx context.Context, r *run, messages []*schema.Message) ([]*schema.Message, error) {
	first := !r.started.Load()
	out, tainted := slices.Clone(messages), false
	conversation := m.fw.Conversation(r.conversation)
	var window []tollhouse.Message
	for i, msg := range messages {
		if msg == nil || msg.Role == schema.System {
			continue
		}
		reading := read(msg)
		text := reading.Text()
		key := r.digest(msg.Role, msg.ToolCallID, text)
		replacement, seen := m.screened.Get(key)
		prompt := first && i == len(messages)-1 && msg.Role == schema.User
		if (prompt || !seen) && (text != "" || len(reading.Unread) > 0) {
			in := tollhouse.Input{Payload: text, Unread: reading.Unread, Window: window[max(0, len(window)-windowSize):]}
			classify(&in, msg, prompt, r.delegated || !first)
			if !prompt && !tainted && msg.Role != schema.User {
				if err := conversation.Taint(ctx); err != nil {
					return nil, err
				}
				tainted = true
			}
			d, err := conversation.Screen(ctx, in)
			if err != nil {
				return nil, err
			}
			replacement = adapt.Instead(d)
			m.screened.Add(key, replacement)
			if prompt && d.Action == tollhouse.ActionReject {
				r.rejection = replacement
			}
		}
		if replacement != "" {
			text = replacement
			out[i] = &schema.Message{Role: msg.Role, Content: text, ToolCalls: msg.ToolCalls, ToolCallID: msg.ToolCallID, ToolName: msg.ToolName}
		}
		window = append(window, tollhouse.Message{Role: string(msg.Role), Content: text})
	}
	r.started.Store(true)
	return out, nil
}

// classify says who wrote a message that has not been screened. A result or a
// reply that came with the history could be anyone's, so it confers no trust.
func classify(in *tollhouse.Input, msg *schema.Message, prompt, fromAgent bool) {
	switch {
	case msg.Role != schema.User:
		in.Class, in.Boundary = tollhouse.Ingest, tollhouse.Boundary{Name: "message history", Kind: "tools"}
	case fromAgent || msg.Content == transferPrefix || strings.HasPrefix(msg.Content, transferPrefix+" ["):
		in.Class, in.Boundary = tollhouse.Request, tollhouse.Boundary{Name: "agent turn", Kind: "inter_agent"}
	default:
		in.Class, in.Boundary, in.StartRun = tollhouse.Request, tollhouse.Boundary{Name: "human turn", Kind: "request"}, prompt
	}
}

func definition(t *schema.ToolInfo) string {
	params, _ := t.ToJSONSchema() // A schema that cannot be made cannot reach a model.
	encoded, _ := json.Marshal(params)
	return t.Name + "\n" + t.Desc + "\n" + string(encoded)
}
