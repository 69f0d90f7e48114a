package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func readAll(w http.ResponseWriter, r *http.Request) {
	if _, ok := ReadBody(w, r); ok {
		sayOK(w, r)
	}
}

// post writes all of a raw request before it reads, as simple clients do.
func post(t *testing.T, h http.Handler, header, body string) int {
	t.Helper()
	srv := httptest.NewServer(h)
	defer srv.Close()
	conn, err := net.Dial("tcp", srv.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "POST /read HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", header, body); err != nil {
		t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestBodyLimit(t *testing.T) {
	lim := defaultLimits
	lim.body, lim.stall = 1<<20, time.Hour
	h := newServer(Config{Mounts: []Mount{route("POST /read", readAll)}}, lim)
	chunked := func(n int) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", n, strings.Repeat("a", n)) }
	for _, c := range []struct {
		header, body string
		want         int
	}{
		{"Content-Length: 1048576", strings.Repeat("a", 1<<20), 200},
		{"Content-Length: 1048577", "", 413},
		{"Content-Length: 1048577\r\nExpect: 100-continue", "", 413},
		{"Content-Length: 16777216", strings.Repeat("a", 16<<20), 413},
		{"Transfer-Encoding: chunked", chunked(1 << 20), 200},
		{"Transfer-Encoding: chunked", chunked(16 << 20), 413},
	} {
		if got := post(t, h, c.header, c.body); got != c.want {
			t.Errorf("%s, %d bytes: got %d, want %d", c.header, len(c.body), got, c.want)
		}
	}
	if !h.admission.byteRoom.TryAcquire(lim.bytes) || !h.admission.requestRoom.TryAcquire(lim.requests) {
		t.Error("room was not given back")
	}
}

func TestStalledBodyTimesOut(t *testing.T) {
	lim := defaultLimits
	lim.stall = 500 * time.Millisecond
	h := newServer(Config{Mounts: []Mount{route("POST /read", readAll)}}, lim)
	if got := post(t, h, "Content-Length: 100", "{"); got != http.StatusRequestTimeout {
		t.Errorf("got %d", got)
	}
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	lim := defaultLimits
	lim.stall = 100 * time.Millisecond
	failed := make(chan error)
	srv := httptest.NewServer(newServer(Config{Mounts: []Mount{route("GET /large", func(w http.ResponseWriter, _ *http.Request) {
		_, err := w.Write(make([]byte, 128<<20))
		failed <- err
	})}}, lim))
	defer srv.Close()
	resp, err := http.Get(srv.URL + "/large")
	if err == nil { // A loaded machine may miss the deadline for the header too.
		defer resp.Body.Close()
	}
	if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Write = %v", err)
	}
}

func TestStreamOutlivesTheTimeouts(t *testing.T) {
	lim := defaultLimits
	lim.stall = 500 * time.Millisecond
	srv := httptest.NewServer(newServer(Config{Mounts: []Mount{route("POST /stream", func(w http.ResponseWriter, r *http.Request) {
		readAll(w, r)
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(3 * lim.stall):
			sayOK(w, r)
		}
	})}}, lim))
	defer srv.Close()
	resp, err := http.Post(srv.URL+"/stream", "", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); string(got) != "okok" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAdmission(t *testing.T) {
	lim := defaultLimits
	lim.requests, lim.bytes, lim.wait = 2, 1<<20, time.Millisecond
	entered, leave, left := make(chan bool), make(chan bool), make(chan bool)
	h := newServer(Config{Mounts: []Mount{
		route("POST /read", readAll),
		route("POST /hold", func(http.ResponseWriter, *http.Request) { entered <- true; <-leave }),
	}}, lim)
	hold := func(body string) {
		go func() { call(h, "POST", "/hold", body); left <- true }()
		<-entered
	}
	want := func(method, path, body string, status int) {
		t.Helper()
		w := call(h, method, path, body)
		if w.Code != status || (w.Header().Get("Retry-After") != "") != (status == http.StatusTooManyRequests) {
			t.Errorf("%s with %d bytes: got %d %v, want %d", path, len(body), w.Code, w.Header(), status)
		}
	}
	large := strings.Repeat("a", 1<<20)
	hold(large)
	want("POST", "/read", large, 429)
	want("POST", "/read", "small", 200)
	hold("")
	want("POST", "/read", "small", 429)
	want("GET", "/healthz", "", 200)
	close(leave)
	<-left
	<-left
	want("POST", "/read", large, 200)
}

func TestSlowRequestsKeepTheirTurnsOnlyWhileTheServerIsCrowded(t *testing.T) {
	lim := defaultLimits
	lim.stall = time.Hour
	a := newAdmission(lim)
	var crowded atomic.Bool
	crowded.Store(true)
	asked := make(chan bool, 1)
	for range maxTurns {
		done, _ := a.takeTurn(t.Context(), func() bool {
			select {
			case asked <- true:
			default:
			}
			return crowded.Load()
		})
		defer done()
	}
	<-asked
	if a.turns.TryAcquire(1) {
		t.Error("a turn was passed on")
	}
	crowded.Store(false)
	if err := a.turns.Acquire(t.Context(), maxTurns); err != nil {
		t.Error(err)
	}
}

func TestPanicLogsNoText(t *testing.T) {
	var log bytes.Buffer
	h := New(Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Mounts: []Mount{
		route("POST /boom/{id}", func(w http.ResponseWriter, r *http.Request) {
			body, _ := ReadBody(w, r)
			panic(string(body))
		}),
	}})
	w := call(h, "POST", "/boom/private-id", "private-text")
	wantError(t, w, 500, "internal", "report")
	if got := log.String(); !strings.Contains(got, "/boom/{id}") || strings.Contains(got+w.Body.String(), "private-") {
		t.Errorf("logged %s", got)
	}
}

type watchedListener struct {
	net.Listener
	closed chan bool
}

func (l *watchedListener) Close() error {
	close(l.closed)
	return l.Listener.Close()
}

func TestStopDrainsThenFlushes(t *testing.T) {
	ln, err := Listen("127.0.0.1:0", "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	watched := &watchedListener{Listener: ln, closed: make(chan bool)}
	var answered, flushedLast atomic.Bool
	h := New(Config{Mounts: []Mount{route("GET /work", func(w http.ResponseWriter, r *http.Request) {
		stop()
		<-watched.closed
		if r.Context().Err() == nil {
			sayOK(w, r)
			answered.Store(true)
		}
	})}})
	served := make(chan error)
	go func() {
		served <- Serve(ctx, watched, h, func(ctx context.Context) error {
			flushedLast.Store(answered.Load())
			return ctx.Err()
		})
	}()
	resp, err := http.Get("http://" + ln.Addr().String() + "/work")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if err := <-served; err != nil || string(body) != "ok" || !flushedLast.Load() {
		t.Errorf("Serve: %v; body %q; flushed after the answer: %v", err, body, flushedLast.Load())
	}
}
