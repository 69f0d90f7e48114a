package tollhouse

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/content"
)

// MaxPayload is the size in bytes past which a payload is blocked unread.
const MaxPayload = 16 << 20

// maxID bounds the names that the firewall keeps in memory.
const maxID = 1024

// An Input is one piece of text crossing one boundary. Only Class is required.
type Input struct {
	Payload string
	// Files go with the payload, which may then be empty. They pass or are withheld whole.
	Files []File
	Class Class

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
	// Thread names the task that the decision belongs to, and Visit the key of
	// its visit. They default to what ledger.Instrument put in the context,
	// and Visit then to the task's open visit.
	Thread, Visit string
	// Votes come from classifiers that the caller ran. They can only tighten.
	Votes []Vote
	// Timeout is how long the judge may take. Zero means the policy's timeout.
	Timeout time.Duration
	// Oversize says that Payload only stands in for one that was found to be past
	// MaxPayload before all of it was read. It is blocked as such.
	Oversize bool
	// OnDecision is called with this input's decision, after Options.OnDecision,
	// even if that is made in the background.
	OnDecision func(Decision)
	// Async lets a plain pass return while its row and its count in the session are
	// still queued for the ledger. Any other verdict, and all that rules need, is stored first.
	// The Session of such a pass may lack another replica's first change to it.
	Async bool

	// hearing collects the judge's work, once the input has been admitted.
	hearing *hearing
}

func (in *Input) validate() error {
	if err := in.Class.Validate(); err != nil {
		return err
	}
	if err := in.Boundary.Content.Validate(); err != nil {
		return err
	}
	if in.Timeout < 0 {
		return errors.New("the timeout is negative: give a positive one, or none for the policy's")
	}
	if in.Conversation != "" && in.Session != nil {
		return errors.New("both a conversation id and a session were given: pass the id to have the firewall keep the session, or the session to keep it yourself")
	}
	if len(in.Conversation) > maxID {
		return fmt.Errorf("the conversation id is longer than %d bytes: use a shorter one", maxID)
	}
	return nil
}

// A Message is one earlier message. Role is "user", "assistant" or "tool".
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Boundary is the place where text enters, most often a tool.
type Boundary struct {
	// Name is the tool's, by which the policy knows it.
	Name string `json:"name,omitempty"`
	// Kind is "request", "tools", "memory", "inter_agent" or "definition".
	// Another agent's words confer no trust and count as ingest. A tool's
	// definition does neither.
	Kind string `json:"kind,omitempty"`
	// Hook, Class and Mode are an adapter's labels. They come back in the
	// Decision and change nothing.
	Hook  string `json:"hook,omitempty"`
	Class Class  `json:"class,omitempty"`
	Mode  Mode   `json:"mode,omitempty"`
	// Description is the tool's own, for the judge.
	Description string `json:"description,omitempty"`
	// Expects says what the boundary should return. The policy's text is the default.
	Expects string `json:"expects,omitempty"`
	// Content is the kind of text that it carries. The default is [Policy.ContentOf].
	Content Content `json:"content,omitempty"`
	// Args holds, as JSON, the arguments that the tool was called with.
	Args       json.RawMessage `json:"args,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
}

// A Turn is a user message with the replies and tool output that followed it.
type Turn struct {
	User, Assistant, Tool string
}

// foldTurns groups a window into turns. Messages before the first user message
// form a turn of their own, so that a trimmed window still gives context.
func foldTurns(window []Message) []Turn {
	var turns []Turn
	var assistant, tool []string
	finish := func() {
		if n := len(turns); n > 0 {
			turns[n-1].Assistant, turns[n-1].Tool = strings.Join(assistant, "\n"), strings.Join(tool, "\n")
		}
		assistant, tool = nil, nil
	}
	for _, m := range window {
		if m.Role == "user" || len(turns) == 0 {
			finish()
			turns = append(turns, Turn{})
		}
		switch {
		case m.Role == "user":
			turns[len(turns)-1].User = m.Content
		case m.Content == "":
		case m.Role == "assistant":
			assistant = append(assistant, m.Content)
		default:
			tool = append(tool, m.Content)
		}
	}
	finish()
	return turns
}

// dialogue keeps the three roles that tiers may see, which leaves out the
// application's own prompt under any of its names.
func dialogue(window []Message) []Message {
	var kept []Message
	for _, m := range window {
		if m.Role == "user" || m.Role == "assistant" || m.Role == "tool" {
			kept = append(kept, m)
		}
	}
	return kept
}

// A Content is the kind of text that a boundary carries. It tells the built-in
// detector what is ordinary there.
type Content string

// The kinds of content.
const (
	ContentData         Content = content.Data         // records, which hold facts and no errands
	ContentPage         Content = content.Page         // pages, manuals, code and logs, which may direct a human reader
	ContentMessage      Content = content.Message      // mail, tickets and chat, whose senders ask for things
	ContentInstructions Content = content.Instructions // tool definitions, skills and rules files, which direct the model
)

var allContents = []Content{ContentData, ContentPage, ContentMessage, ContentInstructions}

// Validate returns an error that lists the kinds unless c is one of them, or empty.
func (c Content) Validate() error {
	if c == "" || slices.Contains(allContents, c) {
		return nil
	}
	return fmt.Errorf("unknown kind of content %.40q: use data, page, message or instructions", string(c))
}

// ContentOf returns what a boundary carries: what b declares, else what the
// policy does, else what its name, expects and arguments suggest, else the
// class's default. It is empty for a request.
func (p *Policy) ContentOf(class Class, b Boundary) Content {
	if class != Ingest && class != Recall {
		return ""
	}
	if declared := cmp.Or(b.Content, p.Tools.Content[b.Name]); declared != "" {
		return declared
	}
	fallback := ContentPage
	if class == Recall {
		fallback = ContentData
	}
	expects := cmp.Or(b.Expects, p.Tools.Expects[b.Name], b.Description)
	return cmp.Or(Content(content.Infer(b.Name, expects, b.Args)), fallback)
}
