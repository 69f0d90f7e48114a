package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

var errSilent = errors.New("the upstream is silent")

// A lostCall is a request that was sent and got no answer, so it may be billed.
type lostCall struct{ *failure }

func (e lostCall) Unwrap() error { return e.failure }

func wasSent(err error) bool {
	_, ok := errors.AsType[lostCall](err)
	return ok
}

// pass returns the handler for a route whose text no model acts on.
func (g *gateway) pass(p *provider) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, ok := api.ReadBody(w, r); ok {
			g.send(w, r, p, senderOf(r.Header).unseal(string(body)))
		}
	}
}

// send forwards a request, and relays its answer.
func (g *gateway) send(w http.ResponseWriter, r *http.Request, p *provider, body string) {
	resp, err := g.forward(r, p, body)
	if err == nil {
		defer resp.Body.Close()
		err = relay(w, resp)
	}
	if err != nil {
		p.fail(w, asFailure(err))
	}
}

// forward sends r upstream with another body. Its errors, and those of the response's body, are failures.
func (g *gateway) forward(r *http.Request, p *provider, body string) (*http.Response, error) {
	target := p.base.JoinPath(strings.TrimPrefix(r.URL.EscapedPath(), p.prefix))
	target.RawQuery = strings.Trim(p.base.RawQuery+"&"+r.URL.RawQuery, "&")

	var sent atomic.Bool
	ctx, cancel := context.WithCancelCause(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}))
	out, err := http.NewRequestWithContext(ctx, r.Method, target.String(), nil)
	if err != nil {
		cancel(nil)
		return nil, errors.New("the request's URL cannot be forwarded: percent-encode its query")
	}
	if body != "" {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(&spentReader{body}), nil }
		out.Body, out.ContentLength = io.NopCloser(&spentReader{body}), int64(len(body))
		defer func() { body = "" }() // The response keeps its request, and with it GetBody.
	}
	copyHeader(out.Header, r.Header)
	// Without Accept-Encoding the transport asks for what it can decode itself.
	for _, name := range []string{"Accept-Encoding", "Cookie", "Expect"} {
		out.Header.Del(name)
	}
	watch := &watchedBody{ctx: ctx, cancel: cancel, limit: g.timeout, timer: time.AfterFunc(g.timeout, func() { cancel(errSilent) })}
	resp, err := outbound.Client().Do(out)
	if err != nil {
		f := watch.failure("upstream_unreachable", outbound.Scrub(outbound.Unreachable(p.base, err), outbound.Secrets(p.base)...))
		watch.stop()
		if sent.Load() {
			return nil, lostCall{f}
		}
		return nil, f
	}
	watch.ReadCloser, resp.Body = resp.Body, watch
	return resp, nil
}

// A spentReader lets go of its text once that has been read.
type spentReader struct{ rest string }

func (r *spentReader) Read(p []byte) (int, error) {
	n := copy(p, r.rest)
	if n < len(r.rest) {
		r.rest = r.rest[n:]
		return n, nil
	}
	r.rest = ""
	return n, io.EOF
}

// A watchedBody ends a call whose upstream stays silent for too long.
type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	limit  time.Duration
	timer  *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.failure(errCut.code, errCut.message)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}

func (b *watchedBody) failure(code, message string) *failure {
	if errors.Is(context.Cause(b.ctx), errSilent) {
		return &failure{http.StatusGatewayTimeout, "upstream_timeout",
			fmt.Sprintf("the upstream sent nothing for %v: retry, or raise --upstream-timeout", b.limit)}
	}
	return &failure{http.StatusBadGateway, code, message}
}

// drain reads to the end of a finished stream, so that its connection can be used again.
func drain(body io.Reader) {
	if b, ok := body.(*watchedBody); ok {
		b.limit = 100 * time.Millisecond
		_, _ = io.CopyN(io.Discard, b, 1<<10)
	}
}

// relay passes a response on unchanged. If it fails, nothing was written.
func relay(w http.ResponseWriter, resp *http.Response) error {
	// A client would follow a redirect with the body that it sent, unscreened.
	if resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified {
		return &failure{http.StatusBadGateway, "upstream_redirect", "the upstream answered with a redirect: give its final URL as the upstream"}
	}
	body, err := readReply(resp.Body)
	if err != nil {
		return err
	}
	copyHeader(w.Header(), resp.Header)
	send(w, resp.StatusCode, body)
	return nil
}

// perHop are the headers that describe one connection, or a body that may change.
var perHop = []string{
	"Alt-Svc", "Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Proxy-Connection", "Set-Cookie", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func copyHeader(to, from http.Header) {
	for name, values := range from {
		if !strings.HasPrefix(name, "Tollhouse-") && !slices.Contains(perHop, name) {
			to[name] = values
		}
	}
	for name := range strings.SplitSeq(from.Get("Connection"), ",") {
		to.Del(strings.TrimSpace(name))
	}
}
