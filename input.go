package tollhouse

import "encoding/json"

// MaxPayload is the size in bytes past which a payload is blocked unread.
const MaxPayload = 16 << 20

// An Input is one piece of text crossing one boundary. Only Class is required.
type Input struct {
	Payload string
	Class   Class

	// Conversation names a session that the firewall keeps. Session is one
	// that the caller keeps, taking the next from each Decision. Set at most one.
	Conversation string
	Session      *Session
	// StartRun advances the session's run and pins Payload as its request.
	StartRun bool

	// Window holds recent messages, oldest first. System messages are dropped.
	Window   []Message
	Boundary Boundary
	// Unread describes the parts that the caller could not turn into text.
	Unread []string
	// Thread names the task that the decision belongs to.
	Thread string
}

// A Message is one earlier message. Role is "user", "assistant" or "tool".
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Boundary is the place where text enters, most often a tool.
type Boundary struct {
	Name        string `json:"name,omitempty"`
	Kind        string `json:"kind,omitempty"`
	Hook        string `json:"hook,omitempty"`
	Class       Class  `json:"class,omitempty"`
	Mode        Mode   `json:"mode,omitempty"`
	Description string `json:"description,omitempty"`
	// Expects says what the boundary should return. The policy's text is the default.
	Expects string `json:"expects,omitempty"`
	// Args holds, as JSON, the arguments that the tool was called with.
	Args       json.RawMessage `json:"args,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
}
