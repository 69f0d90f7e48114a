package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/outbound/sse"
	"github.com/tollhouse/tollhouse/internal/turn"
)

// billed returns the handler for a route that costs money, but puts no text before the agent's model.
func (g *gateway) billed(p *provider) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, ok := api.ReadBody(w, r); ok {
			x := g.begin(p, w, r)
			x.close(x.runBilled(r, body))
		}
	}
}

func (x *exchange) runBilled(r *http.Request, body []byte) error {
	x.request = &request{settings: settings{model: gjson.GetBytes(body, "model").Str}}
	x.size.Bytes = len(body)
	if _, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); params["boundary"] != "" {
		x.request.model, x.size = formValue(body, params["boundary"], "model"), turn.Size{Files: 1}
	}
	if err := x.identify(x.request); err != nil {
		return err
	}
	x.w.Header().Set(conversationHeader, x.line.ID)
	// Within a conversation it is a cost of whatever the agent is doing, and no step of its own.
	if x.followed {
		x.enter()
	}
	if err := x.reserve(); err != nil {
		return err
	}
	resp, err := x.forward(r, x.provider, string(body))
	if err != nil {
		x.free = !wasSent(err)
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		x.free = true
		x.finish(fmt.Sprintf("upstream answered %d", resp.StatusCode))
		return relay(x.w, resp)
	}
	if kind := resp.Header.Get("Content-Type"); strings.HasPrefix(kind, "text/event-stream") || strings.HasSuffix(x.path, "/speech") {
		x.relayLive(resp)
		return nil
	}
	reply, err := readReply(resp.Body)
	if err != nil {
		return err
	}
	x.noteUsage(reply)
	x.complete = true
	x.finish("")
	copyHeader(x.w.Header(), resp.Header)
	send(x.w, resp.StatusCode, reply)
	return nil
}

func (x *exchange) noteUsage(report string) {
	if usage := gjson.Get(report, "usage"); usage.IsObject() && gjson.Valid(usage.Raw) {
		x.usage = usage.Raw
	}
}

// relayLive passes a reply on as it comes, since a client plays or shows it at
// once. A stream reports its usage in its last event, and bare audio reports none.
func (x *exchange) relayLive(resp *http.Response) {
	copyHeader(x.w.Header(), resp.Header)
	var err error
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		var e event
		for e, err = range sse.Read(io.TeeReader(resp.Body, flushing{x.w}), maxReply) {
			x.noteUsage(e.Data)
		}
	} else {
		_, err = io.Copy(flushing{x.w}, resp.Body)
	}
	if x.complete = err == nil; !x.complete {
		x.finish(errCut.code)
		panic(http.ErrAbortHandler) // Half a reply must not look whole.
	}
	x.finish("")
}

type flushing struct{ http.ResponseWriter }

func (w flushing) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	return n, cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush())
}

func formValue(body []byte, boundary, name string) string {
	form := multipart.NewReader(bytes.NewReader(body), boundary)
	for field, err := form.NextPart(); err == nil; field, err = form.NextPart() {
		if field.FormName() == name {
			value, _ := io.ReadAll(io.LimitReader(field, maxID)) // The upstream refuses a form that is cut short.
			return string(value)
		}
	}
	return ""
}
