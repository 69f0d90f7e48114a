package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tollhouse/tollhouse"
)

func getConversation(w http.ResponseWriter, r *http.Request) {
	if fw, ok := Firewall(w, r); ok {
		session, err := fw.Conversation(r.PathValue("id")).Session(r.Context())
		writeSession(w, r, session, err)
	}
}

func resetConversation(w http.ResponseWriter, r *http.Request) {
	if fw, ok := Firewall(w, r); ok {
		session, err := fw.Conversation(r.PathValue("id")).Reset(r.Context())
		writeSession(w, r, session, err)
	}
}

func writeSession(w http.ResponseWriter, r *http.Request, session tollhouse.Session, err error) {
	switch {
	case err == nil:
		WriteJSON(w, http.StatusOK, session)
	case errors.Is(err, tollhouse.ErrNoConversation):
		WriteError(w, http.StatusNotFound, "no_conversation", fmt.Sprintf(
			"there is no conversation %.100q: one begins when /v1/inspect is sent its conversation_id", r.PathValue("id")))
	default:
		WriteError(w, http.StatusServiceUnavailable, "unavailable", fmt.Sprintf("the session could not be reached (%v): retry shortly", err))
	}
}
