package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
)

// A TurnDecision is a decision as the turn routes send it. Piece is -1 for a definition.
type TurnDecision struct {
	Piece    int `json:"piece"`
	Decision any `json:"decision"`
}

// turnRequest is what every turn route takes.
type turnRequest struct {
	Conversation Verbatim `json:"conversation_id"`
	Thread       Verbatim `json:"thread_id"`
	Visit        Verbatim `json:"key"`
	Hook         string   `json:"hook"`
	Timeout      float64  `json:"timeout"`
	Wait         bool     `json:"wait"`

	Pieces []pieceJSON `json:"pieces"`
	Piece  *pieceJSON  `json:"piece"`
}

func (req *turnRequest) common() *turnRequest { return req }

type pieceJSON struct {
	Role        turn.Role        `json:"role"`
	Text        Verbatim         `json:"text"`
	Files       []turn.File      `json:"files"`
	ID          Verbatim         `json:"id"`
	Tool        string           `json:"tool"`
	Args        json.RawMessage  `json:"args"`
	Description string           `json:"description"`
	New         bool             `json:"new"`
	Refused     bool             `json:"refused"`
	Oversize    bool             `json:"oversize"`
	Hook        string           `json:"hook"`
	Votes       []tollhouse.Vote `json:"votes"`
}

// readTurn decodes the body into req, which is or embeds a turnRequest. If it
// cannot, it writes the error and returns no conversation.
func (s *server) readTurn(w http.ResponseWriter, r *http.Request, into interface{ common() *turnRequest }) (*turn.Conversation, []turn.Piece) {
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, into) {
		return nil, nil
	}
	req := into.common()
	pieces, refused := req.pieces()
	if req.Conversation == "" || len(req.Conversation) > 1024 {
		refused = invalid(`"conversation_id" is missing or longer than 1024 bytes: give each conversation a name, and send it with every turn`)
	}
	if refused != nil {
		refused.write(w)
		return nil, nil
	}
	c := turn.Of(fw, string(req.Conversation))
	c.Thread, c.Visit, c.Hook, c.Wait = string(req.Thread), string(req.Visit), req.Hook, req.Wait
	c.Timeout = time.Duration(min(req.Timeout, 86400) * float64(time.Second))
	if s.OnLate != nil {
		ctx := r.Context()
		c.OnLate = func(d turn.Decided) { s.OnLate(ctx, d.Piece, d.Decision) }
	}
	return c, pieces
}

func (req *turnRequest) pieces() ([]turn.Piece, *refusal) {
	if req.Piece != nil {
		req.Piece.Role = cmp.Or(req.Piece.Role, turn.Tool)
		req.Pieces = append(req.Pieces, *req.Piece)
	}
	pieces := make([]turn.Piece, len(req.Pieces))
	for i, p := range req.Pieces {
		if err := p.Role.Validate(); err != nil {
			return nil, invalid("piece %d: %v", i, err)
		}
		args, refused := readArgs(p.Args)
		if refused != nil {
			return nil, refused
		}
		pieces[i] = turn.Piece{
			Role: p.Role, Text: string(p.Text), Files: p.Files, ID: string(p.ID), Tool: p.Tool, Args: args, Description: p.Description,
			New: p.New, Refused: p.Refused, Oversize: p.Oversize, Hook: p.Hook, Votes: p.Votes,
		}
	}
	return pieces, nil
}

type screenedJSON struct {
	Changes   []turn.Change  `json:"changes"`
	Decisions []TurnDecision `json:"decisions"`
	Pending   []int          `json:"pending"`
}

func (s *server) screened(got turn.Screened) screenedJSON {
	out := screenedJSON{append([]turn.Change{}, got.Changes...), []TurnDecision{}, append([]int{}, got.Pending...)}
	for _, d := range got.Decisions {
		shown := TurnDecision{d.Piece, d.Decision}
		if s.Present != nil {
			shown.Decision = s.Present(d.Decision)
		}
		out.Decisions = append(out.Decisions, shown)
	}
	return out
}

func writeTurn(w http.ResponseWriter, r *http.Request, answer any, err error) {
	if errors.Is(err, turn.ErrUnknownDigest) {
		WriteError(w, http.StatusConflict, "unknown_digest", err.Error())
		return
	}
	if errors.Is(err, turn.ErrUnavailable) {
		WriteError(w, http.StatusServiceUnavailable, "unavailable", err.Error())
		return
	}
	writeResult(w, r, answer, err)
}

type historyRequest struct {
	turnRequest
	After            string                   `json:"after"`
	Window           *turn.Window             `json:"window"`
	Definitions      []json.RawMessage        `json:"definitions"`
	DefinitionsAfter string                   `json:"definitions_after"`
	DefinitionVotes  map[int][]tollhouse.Vote `json:"definition_votes"`
	Reserve          *turn.Estimate           `json:"reserve"`
}

func (req *historyRequest) read(pieces []turn.Piece) (turn.Request, []turn.Definition, error) {
	if w := req.Window; w != nil && (min(w.Messages, w.Bytes) < 0 || w.Messages > 1000) {
		return turn.Request{}, nil, errors.New(`"window" is out of range: give 0 to 1000 "messages", and 0 or more "bytes"`)
	}
	tools := make([]turn.Definition, len(req.Definitions))
	for i, raw := range req.Definitions {
		if raw[0] != '{' {
			return turn.Request{}, nil, invalid(`definition %d is not an object: send {"name", "description", "parameters"}`, i)
		}
		tools[i] = turn.Definition{JSON: string(raw), Votes: req.DefinitionVotes[i]}
	}
	return turn.Request{After: req.After, Pieces: pieces, Window: req.Window}, tools, nil
}

type redefinitionJSON struct {
	Index      int             `json:"index"`
	Definition json.RawMessage `json:"definition"`
}

type historyAnswer struct {
	Seen            string `json:"seen"`
	DefinitionsSeen string `json:"definitions_seen"`
	Rejection       string `json:"rejection"`
	screenedJSON
	Definitions []redefinitionJSON `json:"definitions"`
	Grant       *tollhouse.Grant   `json:"grant,omitempty"`
}

func (s *server) screenTurn(w http.ResponseWriter, r *http.Request) {
	var req historyRequest
	if c, pieces := s.readTurn(w, r, &req); c != nil {
		answer, err := s.screenHistory(r, c, &req, pieces)
		writeTurn(w, r, answer, err)
	}
}

func (s *server) screenHistory(r *http.Request, c *turn.Conversation, req *historyRequest, pieces []turn.Piece) (*historyAnswer, error) {
	history, tools, err := req.read(pieces)
	var defined turn.Defined
	// Both digests are checked before anything is screened, since the request is then sent again.
	if err == nil && req.DefinitionsAfter != "" {
		defined, err = c.DefinedBefore(r.Context(), req.DefinitionsAfter)
	}
	if err != nil {
		return nil, err
	}
	got, err := c.Screen(r.Context(), history)
	if err == nil && got.Rejection == "" && req.DefinitionsAfter == "" {
		defined, err = c.Definitions(r.Context(), tools)
	}
	if err != nil {
		return nil, err
	}
	got.Decisions = append(got.Decisions, defined.Decisions...)
	answer := &historyAnswer{got.Seen, defined.Seen, got.Rejection, s.screened(got), []redefinitionJSON{}, nil}
	for _, change := range defined.Changes {
		answer.Definitions = append(answer.Definitions, redefinitionJSON{change.Index, json.RawMessage(cmp.Or(change.JSON, "null"))})
	}
	if req.Reserve != nil && got.Rejection == "" {
		got.Size.Bytes += defined.Size.Bytes
		grant, err := c.Reserve(r.Context(), *req.Reserve, got.Size)
		answer.Grant = &grant
		return answer, err
	}
	return answer, nil
}

func (s *server) screenResult(w http.ResponseWriter, r *http.Request) {
	c, pieces := s.readTurn(w, r, new(turnRequest))
	if c == nil {
		return
	} else if len(pieces) == 0 {
		invalid(`"piece" is missing: send the result, as in {"piece": {"id": "call_1", "tool": "fetch_url", "text": "..."}}`).write(w)
		return
	}
	got, err := c.Result(r.Context(), pieces...)
	writeTurn(w, r, s.screened(got), err)
}

func (s *server) vouch(w http.ResponseWriter, r *http.Request) {
	if c, pieces := s.readTurn(w, r, new(turnRequest)); c != nil {
		c.Vouch(pieces...)
		c.Sync(r.Context())
		WriteJSON(w, http.StatusOK, struct{}{})
	}
}

func (s *server) takeReply(w http.ResponseWriter, r *http.Request) {
	var req struct {
		turnRequest
		Charge *chargeRequest `json:"charge"`
	}
	c, pieces := s.readTurn(w, r, &req)
	if c == nil {
		return
	}
	var answer struct {
		screenedJSON
		Receipt *tollhouse.Receipt `json:"receipt,omitempty"`
	}
	if req.Charge != nil {
		c.Visit = cmp.Or(string(req.Charge.Key), c.Visit)
		receipt, _ := c.Charge(r.Context(), req.Charge.charge()) // Its cost is then null.
		answer.Receipt = &receipt
	}
	got, err := c.Replied(r.Context(), pieces)
	answer.screenedJSON = s.screened(got)
	writeTurn(w, r, answer, err)
}

func (s *server) readCall(w http.ResponseWriter, r *http.Request) (*turn.Conversation, turn.Call) {
	var req struct {
		turnRequest
		callFields
	}
	c, _ := s.readTurn(w, r, &req)
	args, refused := readArgs(req.Args)
	if c != nil && refused != nil {
		refused.write(w)
		c = nil
	}
	return c, turn.Call{
		ID: string(req.ToolCallID), Tool: req.Tool, Args: args, Dir: req.Dir, RequestID: string(req.RequestID),
		Approval: req.Approval, Unattended: req.Unattended, Rejected: req.Rejected, Approver: req.Approver,
	}
}

func (s *server) authorizeTurn(w http.ResponseWriter, r *http.Request) {
	c, call := s.readCall(w, r)
	if c == nil {
		return
	}
	var answer struct {
		tollhouse.Decision
		Question string `json:"question,omitempty"`
	}
	var err error
	call.Quiet = true // An adapter asks about every call, and a journey need not list them all.
	if answer.Decision, err = c.Authorize(r.Context(), call); answer.Action == tollhouse.ActionAsk {
		answer.Question = turn.Question(call, answer.Decision)
	}
	writeTurn(w, r, answer, err)
}

// questions says what a client's own classifier should be asked before a turn is sent.
func (s *server) questions(w http.ResponseWriter, r *http.Request) {
	var req struct {
		historyRequest
		SupportsClass bool `json:"supports_class"`
	}
	c, pieces := s.readTurn(w, r, &req)
	if c == nil {
		return
	}
	type asked struct {
		Piece      int       `json:"piece"`
		Definition int       `json:"definition"`
		Question   *Question `json:"question"`
	}
	all := []asked{}
	fw, _ := Firewall(w, r)
	history, tools, err := req.read(pieces)
	var inputs map[int]tollhouse.Input
	if err == nil {
		inputs, err = c.Preview(r.Context(), history, req.Piece != nil)
	}
	for kind, inputs := range []map[int]tollhouse.Input{inputs, c.PreviewDefinitions(tools)} {
		for _, i := range slices.Sorted(maps.Keys(inputs)) {
			q, failed := rehearse(r.Context(), fw, inputs[i], req.SupportsClass)
			if err = cmp.Or(err, failed); q != nil && kind == 0 {
				all = append(all, asked{i, -1, q})
			} else if q != nil {
				all = append(all, asked{-1, i, q})
			}
		}
	}
	writeTurn(w, r, map[string]any{"questions": all}, err)
}
