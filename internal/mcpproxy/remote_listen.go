package mcpproxy

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/tollhouse/tollhouse/internal/outbound/sse"
)

// A resumption is what a stream has said about opening it again.
type resumption struct {
	lastEvent string
	retry     time.Duration
}

// startListening waits a moment for the stream, or what the next requests cause could be missed.
func (r *remote) startListening(s *session) {
	s.listening.Do(func() {
		open := make(chan struct{})
		r.readers.Go(func() { r.listen(s, sync.OnceFunc(func() { close(open) })) })
		select {
		case <-open:
		case <-time.After(time.Second):
		}
	})
}

// listen reads the stream that servers with sessions offer for their own
// messages, and opens it again when it drops.
func (r *remote) listen(s *session, opened func()) {
	defer opened()
	var from resumption
	offered := false // Some servers that offer no stream say so with a 404.
	for pause := time.Second; ; pause = min(2*pause, 30*time.Second) {
		req, _ := http.NewRequestWithContext(r.life, http.MethodGet, r.endpoint.String(), nil) // The URL was parsed.
		req.Header.Set("Accept", "text/event-stream")
		if from.lastEvent != "" {
			req.Header.Set("Last-Event-ID", from.lastEvent)
		}
		resp, err := r.client(s, nil).Do(req)
		if opened(); errors.Is(err, errSessionLost) {
			if offered {
				_, _ = r.renew(r.life, s) // If this fails, the next request tries again.
			}
			return
		} else if err == nil {
			if isStream(resp) {
				r.readEvents(resp.Body, &from)
				pause, offered = time.Second, true
			}
			_ = resp.Body.Close()
			if !isStream(resp) && resp.StatusCode < http.StatusInternalServerError {
				return
			}
		}
		select {
		case <-time.After(max(pause, from.retry)):
		case <-r.life.Done():
			return
		}
	}
}

func (r *remote) readEvents(body io.Reader, from *resumption) {
	for e, err := range sse.Read(body, maxMessage) {
		if err != nil {
			return
		}
		if e.Data != "" {
			msg, err := jsonrpc.DecodeMessage([]byte(e.Data))
			if err != nil {
				continue // If it was cut short, the server sends it again.
			}
			if !r.push(r.life, msg) {
				return
			}
		}
		if id, ok := e.Field("id"); ok {
			from.lastEvent = id
		}
		retry, _ := e.Field("retry")
		if ms, err := strconv.ParseUint(retry, 10, 31); err == nil {
			from.retry = time.Duration(ms) * time.Millisecond
		}
	}
}
