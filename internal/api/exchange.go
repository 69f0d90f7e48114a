package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// minRate is the slowest transfer that is kept up, in bytes a second.
const minRate = 128 << 10

var errSlowBody = &refusal{http.StatusRequestTimeout, "timeout",
	"the body arrived too slowly: send it without pauses, and check Content-Length"}

// An exchange is one request's ResponseWriter. Its deadlines are on each read
// and write, never on the whole, so a slow client is dropped and a stream is not.
type exchange struct {
	http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
	status  int
	linger  bool // take in the rest of a refused body

	body     io.ReadCloser
	size     int64       // declared, or -1
	consumed atomic.Bool // the body was read to its end
	slow     atomic.Bool

	// A reverse proxy reads the body on a goroutine of its own.
	mu       sync.Mutex
	ticket   ticket
	finished bool
}

func (s *server) begin(rw http.ResponseWriter, r *http.Request) *exchange {
	w := &exchange{
		ResponseWriter: rw,
		control:        http.NewResponseController(rw),
		stall:          s.limits.stall,
		body:           r.Body,
		size:           r.ContentLength,
		ticket:         ticket{admission: s.admission, ctx: r.Context()},
	}
	if r.ContentLength == 0 {
		w.consumed.Store(true)
	} else {
		// This also bounds net/http's own read of a body that the route ignores.
		_ = w.control.SetReadDeadline(time.Now().Add(w.stall))
		r.Body = &meteredBody{w: w}
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	return w
}

// finish must be deferred: it recovers from a route's panic.
func (s *server) finish(w *exchange, pattern string) {
	cause := recover()
	w.mu.Lock()
	w.finished = true
	w.ticket.release()
	w.mu.Unlock()

	if cause != nil {
		if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
			panic(http.ErrAbortHandler)
		}
		// A panic's value and the request's path can both hold users' text.
		what := fmt.Sprintf("%T", cause)
		if err, ok := cause.(runtime.Error); ok {
			what = err.Error()
		}
		s.Logger.Error("a route panicked", "route", pattern, "panic", what, "stack", string(debug.Stack()))
		if w.status != 0 {
			panic(http.ErrAbortHandler) // half an answer must not look whole
		}
		WriteError(w, http.StatusInternalServerError, "internal",
			"the server failed on this request: please report it, with the stack in the server's log")
	}

	if s.Metrics != nil {
		s.Metrics.Answered(pattern, cmp.Or(w.status, http.StatusOK))
	}
	w.allowWrite()
	// Many clients send the whole body before they read, and would see a
	// broken connection instead of the refusal.
	if w.linger && w.control.Flush() == nil && w.control.SetReadDeadline(time.Now().Add(w.stall/5)) == nil {
		_, _ = io.Copy(io.Discard, w.body)
	}
}

func (w *exchange) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
		if status >= http.StatusBadRequest && !w.consumed.Load() && (w.size < 0 || w.size > freeBytes) {
			w.Header().Set("Connection", "close")
			w.linger = !w.slow.Load()
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

// Write goes piece by piece, or a large answer would buy a stalled client minutes.
func (w *exchange) Write(p []byte) (written int, err error) {
	if w.status == 0 {
		w.status = http.StatusOK
	}
	piece := int(w.stall * minRate / time.Second)
	for more := true; more; more = err == nil && written < len(p) {
		var n int
		w.allowWrite()
		n, err = w.ResponseWriter.Write(p[written:][:min(piece, len(p)-written)])
		written += n
	}
	return written, err
}

// FlushError marks a stream, which has done with its body and may run for long.
func (w *exchange) FlushError() error {
	if w.status == 0 {
		w.status = http.StatusOK
	}
	if w.consumed.Load() {
		w.mu.Lock()
		w.ticket.releaseBytes()
		w.mu.Unlock()
	}
	w.allowWrite()
	return w.control.Flush()
}

func (w *exchange) Flush() { _ = w.FlushError() }

func (w *exchange) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *exchange) allowWrite() {
	// The allowance covers net/http's read of an ignored body, which comes first.
	_ = w.control.SetWriteDeadline(time.Now().Add(2 * w.stall))
}

func transferTime(n int64) time.Duration { return time.Duration(n) * time.Second / minRate }

// A meteredBody holds a request's body to the size limit, the server's room
// and the minimum rate.
type meteredBody struct {
	w       *exchange
	read    int64
	waiting time.Duration // on the client, so far
	err     error
}

func (b *meteredBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	w := b.w
	start := time.Now()
	w.mu.Lock()
	finished := w.finished
	if !finished {
		_ = w.control.SetReadDeadline(start.Add(min(w.stall, w.stall+transferTime(b.read)-b.waiting)))
	}
	w.mu.Unlock()
	if finished {
		return 0, http.ErrBodyReadAfterClose
	}

	n, b.err = w.body.Read(p)
	b.waiting += time.Since(start)
	b.read += int64(n)

	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.finished {
		if err := w.ticket.cover(b.read); err != nil {
			n, b.err = 0, err
		}
	}
	switch {
	case b.err == io.EOF: //nolint:errorlint // a Reader returns it bare
		w.consumed.Store(true)
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		w.slow.Store(true)
		b.err = errSlowBody
	}
	return n, b.err
}

// Close leaves the body to net/http, which closes it after the answer.
func (*meteredBody) Close() error { return nil }
