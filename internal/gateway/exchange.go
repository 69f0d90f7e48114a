package gateway

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tollhouse/tollhouse/internal/api"
)

// maxReply bounds a reply that is held whole, and the held part of a stream.
const maxReply = 64 << 20

// An exchange is one model call on its way through.
type exchange struct {
	conversation
	meter
	provider *provider
	protocol protocol
	w        http.ResponseWriter
	request  *request
	ref      string // names the call's visit and charge, and what is made up for it

	// hideUsage is set when the gateway asked for a stream's usage and the client did not.
	hideUsage       bool
	passed, refused int // tool calls
	streaming       bool
	filter          filter // once the upstream streams
	fault           string // that the upstream reported in its stream
}

// guard returns the handler for a route on which a model is called.
func (g *gateway) guard(p *provider, format protocol) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := api.ReadBody(w, r)
		if !ok {
			return
		}
		x := &exchange{conversation: conversation{gateway: g, ctx: r.Context()}, provider: p, protocol: format, w: w, ref: rand.Text()}
		err := x.run(r, string(bytes.TrimPrefix(body, []byte("\ufeff"))))
		if err == nil {
			return
		}
		f := asFailure(err)
		if r.Context().Err() != nil {
			f = &failure{code: "client_gone"}
		}
		x.finish(f.code)
		switch {
		case f.status == 0:
		case x.filter != nil:
			_ = x.emit(x.filter.failed(f))
		default:
			p.fail(w, f)
		}
	}
}

func (x *exchange) run(r *http.Request, body string) (err error) {
	if x.request, err = x.protocol.read(x, body); err != nil {
		return err
	}
	h := r.Header
	caller := strings.Join([]string{x.provider.name, h.Get("Authorization"), h.Get("X-Api-Key"), h.Get("Api-Key")}, "\n")
	if err := x.identify(h.Get(conversationHeader), h.Get(threadHeader), caller, x.request); err != nil {
		return err
	}
	x.w.Header().Set(conversationHeader, x.id)
	x.enter()
	rejected, err := x.screen(x.request)
	if err != nil {
		return err
	}
	if rejected != nil {
		return x.answer(rejected.replacement)
	}
	if err := x.reserve(); err != nil {
		return err
	}
	resp, err := x.forward(r, x.provider, x.request.body())
	if err != nil {
		x.free = !wasSent(err)
		return err
	}
	defer resp.Body.Close()
	x.request.release()

	kind := resp.Header.Get("Content-Type")
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		x.free = true
		x.finish(fmt.Sprintf("upstream answered %d", resp.StatusCode))
		return relay(x.w, resp)
	case strings.HasPrefix(kind, "text/event-stream") || x.request.stream && kind == "":
		copyHeader(x.w.Header(), resp.Header)
		return x.relayStream(resp.Body)
	case x.request.stream:
		return garbled("a stream was asked for, and this is not one")
	}
	reply, err := readReply(resp.Body)
	if err != nil {
		return err
	}
	if reply, err = x.protocol.reply(x, reply); err != nil {
		return garbled(err)
	}
	x.complete = true
	x.finish("")
	copyHeader(x.w.Header(), resp.Header)
	send(x.w, resp.StatusCode, reply)
	return nil
}

// answer replies without the model.
func (x *exchange) answer(text string) error {
	body, events := x.protocol.answer(x, text)
	x.finish("")
	if !x.request.stream {
		x.w.Header().Set("Content-Type", "application/json")
		send(x.w, http.StatusOK, body)
		return nil
	}
	return x.emit(events...)
}

// check returns the notice that stands in for a refused call, or "".
func (x *exchange) check(k call) string {
	notice := x.authorize(k, "")
	if notice == "" {
		x.passed++
	} else {
		x.refused++
	}
	return notice
}

func readReply(body io.Reader) (string, error) {
	var b strings.Builder
	if n, err := io.Copy(&b, io.LimitReader(body, maxReply+1)); err != nil || n > maxReply {
		return "", cmp.Or[error](err, garbled("it is past 64 MiB"))
	}
	return b.String(), nil
}
