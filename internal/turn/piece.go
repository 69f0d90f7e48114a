package turn

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tollhouse/tollhouse"
)

// A Role says who wrote a piece, as far as the way in can tell.
type Role string

// The roles.
const (
	System    Role = "system"    // the application; never screened
	User      Role = "user"      // confers trust, if it is new and no summary
	Agent     Role = "agent"     // a model or a program, in the user's place
	Outside   Role = "outside"   // anyone: an attachment, or a message of an unknown kind
	Assistant Role = "assistant" // the model
	Reasoning Role = "reasoning" // the model, on its way to a reply; never screened
	ToolCall  Role = "call"      // the model's call, which names the tool for its result
	Tool      Role = "tool"      // a call's result
)

// Validate returns an error that lists the roles unless r is one of them.
func (r Role) Validate() error {
	switch r {
	case System, User, Agent, Outside, Assistant, Reasoning, ToolCall, Tool:
		return nil
	}
	return fmt.Errorf("unknown role %.40q: use system, user, agent, outside, assistant, reasoning, call or tool", string(r))
}

// family is the same for the roles that a framework keeps as one, so that a
// piece is still known once its adapter has forgotten which it was.
func (r Role) family() Role {
	if r == Agent || r == Outside {
		return User
	}
	return r
}

// A Piece is one message, or a part of one, that gets one decision.
type Piece struct {
	Role  Role
	Text  string
	Files []File
	// ID, Tool and Args are those of the call that the piece is or answers. Args
	// is JSON. For outside text, Tool names the boundary.
	ID, Tool, Args string
	// Description is the tool's own, for the judge.
	Description string
	// New marks a prompt that was just given. Without any, the unseen user
	// pieces that end a history are taken to be new.
	New bool
	// Refused marks a result that stands in for a call that did not run.
	Refused bool
	// Oversize says that Text only stands in for one that was too large to send.
	Oversize bool
	Hook     string
	Votes    []tollhouse.Vote
}

// Add appends a paragraph to the text, unless it is empty.
func (p *Piece) Add(text string) {
	if p.Text != "" && text != "" {
		p.Text += "\n"
	}
	p.Text += text
}

func (p *Piece) empty() bool { return p.Text == "" && len(p.Files) == 0 }

// screened reports whether the piece is of a kind that gets a decision.
func (p *Piece) screened() bool {
	return p.Role != System && p.Role != Reasoning && p.Role != ToolCall && !p.empty()
}

// words is the text by which the piece is known. Clients trim a model's
// replies, and add a line break to a prompt when they join another to it.
func (p *Piece) words() string {
	if p.Role == Assistant || p.Role.family() == User {
		return strings.TrimSpace(p.Text)
	}
	return p.Text
}

func (p *Piece) digest() Digest {
	if p.Role == ToolCall {
		return DigestOf(string(ToolCall), p.ID, p.Tool)
	}
	parts := append(make([]string, 0, 8), string(p.Role.family()), p.ID, p.words())
	for _, f := range p.Files {
		parts = append(parts, f.Name, f.MediaType, f.Data)
	}
	return DigestOf(parts...)
}

// A Change is what the model reads in place of a piece.
type Change struct {
	Piece int    `json:"piece"`
	Text  string `json:"text"`
	// KeepFiles lists, by index, those of the piece's files that stay.
	KeepFiles []int `json:"keep_files,omitempty"`
	// Partial says that Text holds some of the piece's own, and is no mere notice.
	Partial bool `json:"-"`
}

// A Digest names a list of strings.
type Digest [sha256.Size]byte

// DigestOf hashes parts so that no two lists share a digest. Users' pin files
// hold its results, so they must not change.
func DigestOf(parts ...string) (d Digest) {
	h := sha256.New()
	var size [24]byte
	for _, part := range parts {
		h.Write(append(strconv.AppendInt(size[:0], int64(len(part)), 10), ':'))
		h.Write(unsafe.Slice(unsafe.StringData(part), len(part))) // It only reads, and a part can be megabytes long.
	}
	h.Sum(d[:0])
	return d
}
