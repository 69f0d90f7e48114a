package tollhouse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
)

type (
	conversationKey struct{}
	approverKey     struct{}
)

// WithConversation returns a context that names the conversation for [Guard]
// and for the adapters.
func WithConversation(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, conversationKey{}, id)
}

// ConversationFrom returns what [WithConversation] put in ctx, or "".
func ConversationFrom(ctx context.Context) string {
	id, _ := ctx.Value(conversationKey{}).(string)
	return id
}

// WithApprover returns a context in which [Guard] settles ActionAsk by calling
// approve, which asks a person. Without one, ask is deny.
func WithApprover(ctx context.Context, approve func(context.Context, Call, Decision) bool) context.Context {
	return context.WithValue(ctx, approverKey{}, approve)
}

// Guard wraps a tool function. The wrapper authorizes the call, runs it, and
// screens its result or its error under the policy's class for that tool, in
// the conversation that [WithConversation] named.
//
// It returns the text that the model may read: the result as it is if it is a
// string or []byte, else as JSON, or the notice of a refused call or a blocked
// result. An error whose text is blocked keeps its identity for [errors.Is],
// and its message is the notice. In is read as [Call.Args] is.
func Guard[In, Out any](fw *Firewall, tool string, run func(context.Context, In) (Out, error)) func(context.Context, In) (string, error) {
	return func(ctx context.Context, args In) (string, error) {
		call := Call{Conversation: ConversationFrom(ctx), Tool: tool, Args: args, ToolCallID: rand.Text()}
		// Taken before the tool can change them. Authorize reports a failure where it matters.
		encoded, _, _ := call.encodeArgs()
		d, err := fw.authorizeAsking(ctx, call)
		if err != nil || d.Action != ActionPass {
			return d.Replacement, err
		}

		in := Input{Class: fw.policy.ClassOf(tool), Boundary: Boundary{Name: tool, Kind: "tools", ToolCallID: call.ToolCallID}}
		if json.Valid([]byte(encoded)) {
			in.Boundary.Args = json.RawMessage(encoded)
		}
		out, failure := run(ctx, args)
		if failure != nil {
			in.Payload = failure.Error()
		} else if in.Payload, err = resultText(out); err != nil {
			return "", fmt.Errorf("the tool %q ran, but its result cannot be written as JSON: %w", tool, err)
		}
		if d, err = fw.Conversation(call.Conversation).Screen(ctx, in); err != nil {
			return "", err
		}
		switch {
		case d.Action == ActionPass && failure != nil:
			return "", failure
		case d.Action == ActionPass:
			return in.Payload, nil
		case failure != nil:
			return "", &withheldError{d.Replacement, failure}
		}
		return d.Replacement, nil
	}
}

func (f *Firewall) authorizeAsking(ctx context.Context, call Call) (Decision, error) {
	approve, _ := ctx.Value(approverKey{}).(func(context.Context, Call, Decision) bool)
	call.Unattended = approve == nil
	d, err := f.Authorize(ctx, call)
	if err != nil || d.Action != ActionAsk {
		return d, err
	}
	if approve(ctx, call, d) {
		call.Approval = d.Approval
	} else {
		call.Unattended = true
	}
	return f.Authorize(ctx, call)
}

func resultText(result any) (string, error) {
	switch r := result.(type) {
	case string:
		return r, nil
	case []byte:
		return string(r), nil
	}
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	err := enc.Encode(result)
	return strings.TrimSuffix(b.String(), "\n"), err
}

type withheldError struct {
	notice string
	cause  error
}

func (e *withheldError) Error() string { return e.notice }
func (e *withheldError) Unwrap() error { return e.cause }
