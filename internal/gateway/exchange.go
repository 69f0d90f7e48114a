package gateway

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unsafe"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/turn"
)

const (
	// maxReply bounds a reply that is held whole, and the held part of a stream.
	maxReply = 64 << 20
	// A body is kept for a further round only within these, for one and for all.
	maxKept    = 16 << 20
	maxAllKept = 256 << 20
)

// An exchange is one request on its way through.
type exchange struct {
	conversation
	provider *provider
	protocol protocol
	w        http.ResponseWriter
	path     string
	request  *request
	ref      string // names the visit and the charges, and what is made up for the reply
	size     turn.Size
	// hideUsage is set when the gateway asked for a stream's usage and the client did not.
	hideUsage bool
	// joinsRefusal is set for Vercel's AI SDK, which adds a refusal to the reply's text.
	joinsRefusal bool

	meter
	round
	// rounds counts the model's calls after the first, and began those before the one in hand.
	rounds, began int
	body          string // as it went upstream, if there may be another round

	reply  *turn.Reply
	passed []turn.Call
	// delivered is how many of those calls may have reached the client.
	delivered int
	finished  bool

	// What the client has had of earlier rounds, or will get.
	streaming bool
	firstID   string
	carried   []string // blocks or items
	numbering

	filter filter // once the upstream streams
}

func senderOf(h http.Header) sender {
	return readSender(h.Get, h.Get("Authorization"), h.Get("X-Api-Key"), h.Get("Api-Key"))
}

func (g *gateway) begin(p *provider, w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{conversation: conversation{gateway: g, ctx: r.Context(), client: senderOf(r.Header)}, provider: p, w: w, path: r.URL.Path, ref: rand.Text()}
}

// guard returns the handler for a route on which a model is called.
func (g *gateway) guard(p *provider, format protocol) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, ok := api.ReadBody(w, r); ok {
			x := g.begin(p, w, r)
			x.protocol = format
			// Nothing writes to the body again, so it need not be copied.
			x.close(x.run(r, strings.TrimPrefix(unsafe.String(unsafe.SliceData(body), len(body)), "\ufeff")))
		}
	}
}

// close tells the client of a failure, if there was one.
func (x *exchange) close(err error) {
	if err == nil {
		return
	}
	f := asFailure(err)
	if x.ctx.Err() != nil {
		f = &failure{code: "client_gone"}
	}
	x.giveBack(x.passed[x.delivered:])
	x.finish(f.code)
	switch {
	case f.status == 0:
	case x.filter != nil:
		_ = x.emit(x.filter.failed(f))
	default:
		x.provider.fail(x.w, f)
	}
}

func (x *exchange) run(r *http.Request, body string) error {
	rejection, err := x.admit(r.Header, body)
	if err != nil {
		return err
	} else if rejection != "" {
		return x.reject(rejection)
	}
	x.size = turn.Size{Bytes: len(body) - x.request.fileBytes(len(x.request.parts)), Files: x.request.files}
	if err := x.reserve(); err != nil {
		return err
	}
	body = x.client.unseal(x.request.body(body))
	x.request.release()
	if size := int64(len(body)); size <= maxKept {
		defer x.keptBytes.Add(-size)
		if x.keptBytes.Add(size) <= maxAllKept {
			x.body = body
		}
	}
	x.reply = x.turn.Reply()
	for err = x.call(r, body); err == nil && x.ending == goesOn; err = x.call(r, x.body) {
		x.round, x.began = round{}, x.rounds
	}
	return err
}

// admit reads and screens a request, from where it differs from an earlier one if it can.
func (x *exchange) admit(h http.Header, body string) (rejection string, err error) {
	if x.request = x.readRest(body); x.request == nil {
		if x.request, err = x.protocol.read(x, body); err != nil {
			return "", err
		}
	}
	if err := x.identify(x.request); err != nil {
		return "", err
	}
	x.w.Header().Set(conversationHeader, x.line.ID)
	x.enter()
	if rejection, err = x.screen(x.request); errors.Is(err, turn.ErrUnknownDigest) {
		if x.request, err = x.protocol.read(x, body); err == nil {
			rejection, err = x.screen(x.request)
		}
	}
	if err != nil {
		return "", err
	}
	x.keepPrefix(body)
	// Codex would keep a notice as the summary of all that went before. Claude Code
	// hides a refusal's text and blames the model, but shows an error's.
	summing := strings.Contains(h.Get("X-Codex-Turn-Metadata"), `"request_kind":"compaction"`)
	x.request.strict = x.request.strict || summing || h.Get("X-Claude-Code-Session-Id") != ""
	x.joinsRefusal = strings.Contains(h.Get("User-Agent"), "ai-sdk/")
	return rejection, nil
}

// call makes one round.
func (x *exchange) call(r *http.Request, body string) error {
	resp, err := x.forward(r, x.provider, body)
	if err != nil {
		x.free = !wasSent(err)
		return err
	}
	defer resp.Body.Close()

	kind := resp.Header.Get("Content-Type")
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		x.free = true
		fault := fmt.Sprintf("upstream answered %d", resp.StatusCode)
		if x.finish(fault); x.streaming {
			return &failure{http.StatusBadGateway, "upstream_error", "after a refused call the " + fault + ": retry"}
		}
		return relay(x.w, resp)
	case strings.HasPrefix(kind, "text/event-stream") || x.request.stream && kind == "":
		copyHeader(x.w.Header(), resp.Header)
		return x.relayStream(resp.Body)
	case x.request.stream || x.streaming:
		return garbled("a stream was asked for, and this is not one")
	}
	reply, err := readReply(resp.Body)
	if err != nil {
		return err
	}
	if reply, err = x.protocol.reply(x, reply); err != nil {
		return garbled(err)
	} else if x.ending == goesOn {
		return nil
	}
	x.complete = true
	x.finish("")
	if err := x.ctx.Err(); err != nil {
		return err
	}
	copyHeader(x.w.Header(), resp.Header)
	send(x.w, resp.StatusCode, reply)
	return nil
}

// reject answers a prompt without the model.
func (x *exchange) reject(text string) error {
	x.w.Header().Set(refusalHeader, "prompt")
	x.reply = x.turn.Reply()
	// A client that goes on from a made-up reply would lose whatever else it sent with the prompt.
	more := slices.ContainsFunc(x.request.parts, func(p *part) bool { return p.byModel() || p.Role == turn.Tool })
	if _, threaded := x.protocol.(messages); x.request.strict || more && x.request.stored && (threaded || x.request.previous != "") {
		x.finish("")
		return &failure{http.StatusBadRequest, "prompt_rejected", text}
	}
	body, events := x.protocol.answer(x, x.reply.Whole(0, text))
	x.finish("")
	if !x.request.stream {
		x.w.Header().Set("Content-Type", "application/json")
		send(x.w, http.StatusOK, body)
		return nil
	}
	return x.emit(events...)
}

func readReply(body io.Reader) (string, error) {
	var b strings.Builder
	if n, err := io.Copy(&b, io.LimitReader(body, maxReply+1)); err != nil || n > maxReply {
		return "", cmp.Or[error](err, garbled("it is past 64 MiB"))
	}
	return b.String(), nil
}
