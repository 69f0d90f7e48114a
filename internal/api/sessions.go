package api

import (
	"net/http"

	"github.com/tollhouse/tollhouse"
)

// A sessionChange works on a session that the caller keeps, and stores nothing.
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

func (c sessionChange) start() tollhouse.Session { return c.Session.StartRun(c.Request) }

func (c sessionChange) merge() tollhouse.Session { return c.Session.Merge(c.Other) }

func (c sessionChange) record() tollhouse.Session {
	return c.Session.Record(string(c.Payload), tollhouse.Decision{
		Verdict: c.Verdict, Category: c.Category, Class: c.Class, Boundary: tollhouse.Boundary{Name: c.Boundary},
	})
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
