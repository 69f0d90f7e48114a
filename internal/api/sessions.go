package api

import (
	"net/http"

	"github.com/tollhouse/tollhouse"
)

// These routes work on a session that the caller keeps, and store nothing.
func init() {
	register(func(s *server) {
		s.handle("POST /v1/sessions/start", changeSession(func(c sessionChange) tollhouse.Session {
			return c.Session.StartRun(c.Request)
		}))
		s.handle("POST /v1/sessions/record", changeSession(func(c sessionChange) tollhouse.Session {
			return c.Session.Record(string(c.Payload), tollhouse.Decision{
				Verdict: c.Verdict, Category: c.Category, Class: c.Class, Boundary: tollhouse.Boundary{Name: c.Boundary},
			})
		}))
		s.handle("POST /v1/sessions/merge", changeSession(func(c sessionChange) tollhouse.Session {
			return c.Session.Merge(c.Other)
		}))
	})
}

type sessionChange struct {
	Session  tollhouse.Session  `json:"session"`
	Other    tollhouse.Session  `json:"other"`
	Request  string             `json:"request"`
	Payload  Verbatim           `json:"payload"`
	Verdict  tollhouse.Verdict  `json:"verdict"`
	Category tollhouse.Category `json:"category"`
	Class    tollhouse.Class    `json:"cls"`
	Boundary string             `json:"boundary"`
}

func changeSession(apply func(sessionChange) tollhouse.Session) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		change := sessionChange{Verdict: tollhouse.Pass, Class: tollhouse.Request}
		if !ReadJSON(w, r, &change) {
			return
		}
		switch err, v := change.Class.Validate(), change.Verdict; {
		case err != nil:
			invalid(`"cls": %v`, err).write(w)
		case v != tollhouse.Pass && v != tollhouse.Block && v != tollhouse.Review:
			invalid(`"verdict" is %.40q: use pass, block or review`, v).write(w)
		default:
			WriteJSON(w, http.StatusOK, apply(change))
		}
	}
}
