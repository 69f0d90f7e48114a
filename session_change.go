package tollhouse

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse/internal/state"
)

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
