package api

import "net/http"

func init() {
	register(func(s *server) {
		s.handle("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
			if s.Metrics == nil {
				WriteError(w, http.StatusNotFound, "not_found", "this server keeps no metrics: run tollhouse serve")
				return
			}
			s.Metrics.ServeHTTP(w, r)
		})
	})
}
