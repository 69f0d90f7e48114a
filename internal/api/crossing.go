package api

import (
	"net/http"

	"github.com/tollhouse/tollhouse"
)

// ReadInput reads a body like that of /v1/inspect, for a mounted route. If it
// cannot, it writes the error and reports false.
func ReadInput(w http.ResponseWriter, r *http.Request) (tollhouse.Input, bool) {
	var req inspectRequest
	if !ReadJSON(w, r, &req) {
		return tollhouse.Input{}, false
	}
	in, refused := req.input()
	if refused != nil {
		refused.write(w)
	}
	return in, refused == nil
}
