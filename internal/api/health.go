package api

import "net/http"

const healthPattern = "GET /healthz"

func init() {
	register(func(s *server) {
		s.mount(Mount{Pattern: healthPattern, Handler: http.HandlerFunc(health), Public: true})
	})
}

func health(w http.ResponseWriter, _ *http.Request) {
	WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
