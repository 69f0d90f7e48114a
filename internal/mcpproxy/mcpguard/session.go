// Package mcpguard puts the MCP messages of one session before a firewall. It
// works on their JSON, so fields and methods that it does not know are screened
// and otherwise left alone. The proxy and the middleware are both built on it.
package mcpguard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
	"github.com/tollhouse/tollhouse/ledger"
)

// A Guard is what the sessions behind one firewall share.
type Guard struct {
	fw  *tollhouse.Firewall
	log *slog.Logger
	// tasks holds the call behind each task that a server began, by session and task id.
	tasks *lru.Cache[[2]string, turn.Piece]
}

// New returns a guard. A nil log means the default.
func New(fw *tollhouse.Firewall, log *slog.Logger) *Guard {
	tasks, _ := lru.New[[2]string, turn.Piece](4096) // It fails only for a size below one.
	return &Guard{fw, cmp.Or(log, slog.Default()), tasks}
}

// A Session guards one client's connection to one server.
type Session struct {
	*Guard
	id      string
	pins    *Pins
	visited atomic.Bool // the task named id has a visit

	mu     sync.Mutex
	tools  map[string]tool
	listed bool // tools is up to date
}

// NewSession returns a session whose conversation and task are id, or a new id
// if that is empty, wherever a request's context names no other. It hides a tool
// that differs from its pin.
func (g *Guard) NewSession(id string, pins *Pins) *Session {
	return &Session{Guard: g, id: cmp.Or(id, "mcp-"+rand.Text()[:16]), pins: pins, tools: map[string]tool{}}
}

// Close ends the session's own task, if it has one.
func (s *Session) Close(ctx context.Context, status string) {
	if l := s.fw.Ledger(); l != nil && s.visited.Load() {
		l.CloseTask(ctx, ledger.End{ThreadID: s.id, Status: status})
	}
}

func (s *Session) conversation(ctx context.Context) string {
	return cmp.Or(tollhouse.ConversationFrom(ctx), s.id)
}

func (s *Session) turn(ctx context.Context) *turn.Conversation {
	c := turn.Of(s.fw, s.conversation(ctx))
	c.NoHistory = true
	return c
}

func outside(method string) turn.Piece { return turn.Piece{Role: turn.Outside, Tool: method} }

func serverInformation(text string) turn.Standing {
	return turn.Standing{Name: "server information", Text: text, Instructions: true}
}

func (s *Session) visit(ctx context.Context, phase, note string) (context.Context, func(string)) {
	id := s.conversation(ctx)
	if thread, _ := ledger.VisitFrom(ctx); thread == "" && id == s.id {
		s.visited.Store(true)
	}
	return turn.Visit(ctx, s.fw, ledger.Entry{ThreadID: id, ToPhase: phase, Note: note})
}

// A Link is how one request reaches the server, and a person.
type Link struct {
	// Send makes a request of the server: the one in hand, or tools/list.
	Send func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// Approve asks a person. It is nil if that cannot be done during the request.
	Approve func(context.Context, tollhouse.Call, tollhouse.Decision) bool
	// Progress sends the client a notification of progress. It may be nil.
	Progress func(context.Context, *mcp.ProgressNotificationParams)
	// Rounds says that an input_required result would reach the client.
	Rounds bool
}

// Request carries a client's request to the server, and returns the answer
// that the client may have.
func (s *Session) Request(ctx context.Context, method string, params json.RawMessage, link Link) (result json.RawMessage, err error) {
	if forModel(method) {
		phase := method
		if method == "tools/call" {
			phase = cmp.Or(gjson.GetBytes(params, "name").Str, method)
		}
		var end func(string)
		ctx, end = s.visit(ctx, phase, "")
		defer func() {
			if err != nil {
				end(ledger.Failed)
			} else {
				end("")
			}
		}()
	}
	switch method {
	case "tools/call":
		return s.callTool(ctx, params, link)
	case "tasks/result":
		return s.taskResult(ctx, params, link)
	}
	if result, err = link.Send(ctx, method, params); err != nil {
		return nil, s.screenError(ctx, method, err)
	}
	if method == "tasks/get" {
		return s.TaskState(ctx, result)
	}
	if _, ok := listings[method]; ok || method == "initialize" || method == "server/discover" {
		return s.screenListing(ctx, method, result)
	}
	return s.screenResult(ctx, method, gjson.ParseBytes(params), result, outside(method))
}

// FromServer screens a request or a notification that the server sent. On an
// error the client must not see it, and the error answers a request.
func (s *Session) FromServer(ctx context.Context, method string, params json.RawMessage) error {
	if method == "notifications/tools/list_changed" {
		s.toolsChanged()
	}
	var c content
	c.walk("", gjson.ParseBytes(params), 0)
	var blocked bool
	var err error
	if method == "sampling/createMessage" || method == "elicitation/create" || len(c.files) > 0 {
		p := outside(method)
		p.Text, p.Files = c.prose(), c.files
		var change *turn.Change
		change, err = s.screen(ctx, p)
		blocked = change != nil
	} else {
		var ruling turn.Ruling
		ruling, err = s.turn(ctx).Standing(ctx, turn.Standing{Name: method, Text: c.prose()})
		blocked = ruling.Stopped
	}
	if err != nil || !blocked {
		return err
	}
	s.log.Warn("a message from the server was withheld", "method", method)
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: notice.ServerRequest}
}

// screen returns what replaces a piece, or nil.
func (s *Session) screen(ctx context.Context, p turn.Piece) (*turn.Change, error) {
	got, err := s.turn(ctx).Result(ctx, p)
	if len(got.Changes) == 0 {
		return nil, err
	}
	return &got.Changes[0], nil
}

func (s *Session) screenError(ctx context.Context, method string, failure error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	payload, code := readError(failure)
	ruling, err := s.turn(ctx).Standing(ctx, turn.Standing{Name: method, Text: payload})
	if err != nil || !ruling.Stopped {
		return cmp.Or(err, failure)
	}
	return &jsonrpc.Error{Code: code, Message: notice.ErrorText}
}

func readError(err error) (payload string, code int64) {
	var c content
	c.add(err.Error())
	code = jsonrpc.CodeInternalError
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		code = wire.Code
		c.walk("", gjson.ParseBytes(wire.Data), 0)
	}
	return c.prose(), code
}

// encode is for values that are known to have a JSON form.
func encode(v any) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}

type object = map[string]any
