package api

import (
	"net/http"

	"github.com/tollhouse/tollhouse"
)

const healthPattern = "GET /healthz"

// routes are described under openapi/, and their promised part in api/http.txt.
func (s *server) routes() []Mount {
	mounts := []Mount{{Pattern: healthPattern, Handler: http.HandlerFunc(health), Public: true}}
	for pattern, handler := range map[string]http.HandlerFunc{
		"POST /v1/inspect":                   inspect,
		"POST /v1/authorize":                 authorizeCall,
		"GET /v1/conversations/{id}":         getConversation,
		"POST /v1/conversations/{id}/reset":  resetConversation,
		"POST /v1/conversations/{id}/resume": noteHistory((*tollhouse.Conversation).Resume),
		"POST /v1/conversations/{id}/taint":  noteHistory((*tollhouse.Conversation).Taint),

		"POST /v1/turns/screen": s.screenTurn,
		"POST /v1/turns/call":   s.authorizeTurn,
		"POST /v1/turns/result": s.screenResult,
		"POST /v1/turns/reply":  s.takeReply,
		"POST /v1/turns/stream": s.filterChunk,
		"POST /v1/turns/vouch":  s.vouch,

		"POST /v1/tasks/{thread_id}/entries":             recordEntry,
		"POST /v1/tasks/{thread_id}/exits":               recordExit,
		"POST /v1/tasks/{thread_id}/close":               closeTask,
		"POST /v1/tasks/{thread_id}/gaps":                recordGap,
		"POST /v1/tasks/{thread_id}/charges":             recordCharge,
		"POST /v1/tasks/{thread_id}/reservations":        reserve,
		"DELETE /v1/tasks/{thread_id}/reservations/{id}": release,
		"GET /v1/tasks":                                  s.admission.reading(listTasks),
		"GET /v1/tasks/{thread_id}":                      s.admission.reading(getTask),
		"GET /v1/costs":                                  s.admission.reading(getCosts),
		"GET /api/task/{thread_id}":                      s.admission.reading(getTask),

		"GET /v1/policy":    s.getPolicy,
		"GET /metrics":      s.metrics,
		"GET /openapi.json": serveOpenAPI,

		// Only the Python package calls these, and they are promised to nobody else.
		"POST /v1/python/screen":          screen,
		"POST /v1/python/question":        question,
		"POST /v1/python/questions":       s.questions,
		"POST /v1/python/pause":           s.pause,
		"POST /v1/python/unpause":         s.unpause,
		"POST /v1/python/policy":          parsePolicy,
		"POST /v1/python/inventory":       takeInventory,
		"POST /v1/python/sessions/start":  changeSession(sessionChange.start),
		"POST /v1/python/sessions/record": changeSession(sessionChange.record),
		"POST /v1/python/sessions/merge":  changeSession(sessionChange.merge),
	} {
		mounts = append(mounts, Mount{Pattern: pattern, Handler: handler})
	}
	return mounts
}

func health(w http.ResponseWriter, _ *http.Request) {
	WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func (s *server) metrics(w http.ResponseWriter, r *http.Request) {
	if s.Metrics == nil {
		WriteError(w, http.StatusNotFound, "not_found", "this server keeps no metrics: run tollhouse serve")
		return
	}
	if c := CallerOf(r.Context()); c.Agent != "" {
		WriteError(w, http.StatusForbidden, "forbidden_agent", "the metrics cover every agent, and this key is for one: use a viewer's key made without --agent")
		return
	}
	s.Metrics.ServeHTTP(w, r)
}
