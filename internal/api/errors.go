package api

import (
	"fmt"
	"net/http"
	"strings"
)

// WriteError answers with {"error": {"code", "message"}}. The message should
// name the cause and the fix.
func WriteError(w http.ResponseWriter, status int, code, message string) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="tollhouse"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	WriteJSON(w, status, map[string]map[string]string{"error": {"code": code, "message": message}})
}

// A refusal is an error that knows its HTTP answer.
type refusal struct {
	status        int
	code, message string
}

func (e *refusal) Error() string { return e.message }

func (e *refusal) write(w http.ResponseWriter) { WriteError(w, e.status, e.code, e.message) }

func invalid(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, "invalid_request", fmt.Sprintf(format, args...)}
}

// writeResult answers with what a firewall returned, which fails only for bad
// input or a cancelled request.
func writeResult(w http.ResponseWriter, r *http.Request, answer any, err error) {
	switch {
	case err == nil:
		WriteJSON(w, http.StatusOK, answer)
	case r.Context().Err() != nil:
		WriteError(w, http.StatusServiceUnavailable, "unavailable", "the request was cancelled before an answer: send it again")
	default:
		invalid("%v", err).write(w)
	}
}

// noRoute puts the mux's plain-text 404 or 405 into JSON.
func noRoute(w http.ResponseWriter, r *http.Request, fallback http.Handler) {
	probe := headerProbe{}
	fallback.ServeHTTP(probe, r)
	if allow := probe.Header().Get("Allow"); allow != "" {
		w.Header().Set("Allow", allow)
		WriteError(w, http.StatusMethodNotAllowed, "method_not_allowed",
			fmt.Sprintf("this route does not take %.20s: use %s", r.Method, allow))
		return
	}
	fix := "check the path, and percent-encode any id in it"
	switch strings.TrimPrefix(r.URL.Path, "/v1") {
	case "/chat/completions", "/responses":
		fix = "for the gateway, end the client's base URL with /openai/v1"
	case "/messages":
		fix = "the gateway has it at /anthropic/v1/messages, so add /anthropic to the client's base URL"
	}
	WriteError(w, http.StatusNotFound, "not_found", fmt.Sprintf("there is no route %.100q: %s", r.URL.EscapedPath(), fix))
}

// A headerProbe keeps a response's header and drops the rest.
type headerProbe http.Header

func (p headerProbe) Header() http.Header       { return http.Header(p) }
func (headerProbe) Write(b []byte) (int, error) { return len(b), nil }
func (headerProbe) WriteHeader(int)             {}
