package tollhouse

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/internal/state"
)

const (
	sessionVersion = 1
	maxCount       = 1 << 30
)

// MarshalJSON adds the format's version and the posture.
func (s Session) MarshalJSON() ([]byte, error) {
	posture := "normal"
	if s.Elevated() {
		posture = "elevated"
	}
	s = s.add()
	return json.Marshal(struct {
		V             int            `json:"v"`
		Run           int            `json:"run"`
		PinnedRequest string         `json:"pinned_request"`
		Counts        Counts         `json:"counts"`
		Recent        []SessionEvent `json:"recent"`
		Posture       string         `json:"posture"`
		LastSeen      string         `json:"last_seen"`
	}{sessionVersion, s.Run, s.PinnedRequest, s.Counts, append([]SessionEvent{}, s.Recent...), posture, s.LastSeen})
}

// UnmarshalJSON reads a session. It refuses a newer version, and negative
// counts, which would keep the posture from rising.
func (s *Session) UnmarshalJSON(data []byte) error {
	// Apart from the rest, which a newer version may shape differently.
	var header struct{ V, Posture any }
	if err := json.Unmarshal(data, &header); err != nil {
		return errors.New("not a session: pass back the object from the last decision unchanged")
	}
	if v, _ := header.V.(float64); v > sessionVersion {
		return fmt.Errorf("%w: it has version %v, and this one reads %d: upgrade, or start a new session", state.ErrNewer, v, sessionVersion)
	}
	type fields Session
	var read fields
	if err := json.Unmarshal(data, &read); err != nil {
		return fmt.Errorf("not a session: %w", err)
	}
	c := read.Counts
	if min(read.Run, c.Evaluations, c.Blocks, c.Escalations) < 0 || max(read.Run, c.Evaluations, c.Blocks, c.Escalations) > maxCount {
		return errors.New("not a session: a count is out of range; pass back the session from the last decision unchanged")
	}
	read.wary = header.Posture == "elevated" && c.Blocks == 0
	*s = Session(read).add()
	return nil
}

// A sessionChange is what happens to a session in one step. Its JSON may wait
// on disk, so a later release must still read it.
type sessionChange struct {
	Reset   bool         `json:"reset,omitempty"`
	Run     runStart     `json:"run,omitzero"`
	Verdict SessionEvent `json:"verdict,omitzero"`
	At      time.Time    `json:"at,omitzero"` // of the verdict
}

type runStart struct {
	Started bool      `json:"started"`
	Request string    `json:"request,omitempty"`
	At      time.Time `json:"at"`
}

func (c sessionChange) Apply(s Session) Session {
	if c.Reset {
		s.Counts, s.Recent, s.wary = Counts{}, nil, false
	}
	if c.Run.Started {
		s = s.startRun(c.Run.Request, c.Run.At)
	}
	if c.Verdict.ID != "" {
		s = s.record(c.Verdict, c.At)
	}
	return s
}

// sessionForm keeps the pinned request out of the ledger and its spool, unless excerpts are asked for.
func sessionForm(excerpts bool) state.Form[Session] {
	return state.Form[Session]{
		Copy: func(s Session) Session { return s.add() },
		Wary: func(s Session) Session {
			s.wary = true
			return s
		},
		Encode: func(s Session) (data []byte, read Session, err error) {
			// A hash would let the ledger's reader confirm a guess at a short text.
			s.Recent = slices.Clone(s.Recent)
			for i := range s.Recent {
				s.Recent[i].Hash = ""
			}
			if read = s; !excerpts {
				s.PinnedRequest = ""
			}
			data, err = s.MarshalJSON()
			return data, read, err
		},
		Decode: func(data []byte, last Session) (s Session, err error) {
			if err = s.UnmarshalJSON(data); last.Run == s.Run && last.PinnedRequest != "" {
				s.PinnedRequest = last.PinnedRequest
			}
			return s, err
		},
		Note: func(change state.Change[Session]) any {
			c := change.(sessionChange)
			if c.Verdict.Hash = ""; !excerpts {
				c.Run.Request = ""
			}
			return c
		},
		Replay: func(s Session, note []byte) (Session, error) {
			var c sessionChange
			err := json.Unmarshal(note, &c)
			return c.Apply(s), err
		},
	}
}
