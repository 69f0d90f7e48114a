package api

import (
	"net/http"

	"github.com/tollhouse/tollhouse/internal/turn"
)

const maxMemo = 1024

// A pauseRequest names a call whose tool stops to wait, by its visit's key.
type pauseRequest struct {
	turnRequest
	Tool string `json:"tool"`
	Memo string `json:"memo"`
}

func (s *server) pause(w http.ResponseWriter, r *http.Request) {
	var req pauseRequest
	switch c, _ := s.readTurn(w, r, &req); {
	case c == nil:
	case len(req.Memo) > maxMemo:
		invalid(`"memo" is longer than 1024 bytes: send less`).write(w)
	default:
		c.Pause(r.Context(), turn.Call{ID: c.Visit, Tool: req.Tool}, "", req.Memo)
		WriteJSON(w, http.StatusOK, struct{}{})
	}
}

func (s *server) unpause(w http.ResponseWriter, r *http.Request) {
	var req pauseRequest
	if c, _ := s.readTurn(w, r, &req); c != nil {
		var answer struct {
			Memo string `json:"memo,omitempty"`
		}
		if memo, ok := c.Resumes(r.Context(), turn.Call{ID: c.Visit, Tool: req.Tool}, ""); ok {
			answer.Memo = memo
		}
		WriteJSON(w, http.StatusOK, answer)
	}
}
