package mcpproxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/outbound"
)

// codeRejected is the SDK's own code for a request that its transport could not deliver.
const codeRejected = -32005

// Remote returns the transport to a streamable HTTP server. Every request carries header.
func Remote(endpoint *url.URL, header http.Header) mcp.Transport {
	secrets := outbound.Secrets(endpoint)
	for _, values := range header {
		secrets = append(secrets, values...)
	}
	return &remote{
		endpoint: endpoint, header: header, secrets: secrets, schemas: map[string]gjson.Result{},
		transport: http.DefaultTransport.(*http.Transport).Clone(), incoming: make(chan received),
	}
}

// A remote adds to the SDK's transport what that leaves to the SDK's client:
// the headers that depend on earlier answers, and the stream of the server's
// own messages.
type remote struct {
	mcp.Connection
	endpoint  *url.URL
	header    http.Header
	secrets   []string
	transport *http.Transport
	client    *http.Client
	incoming  chan received

	life    context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup

	mu        sync.Mutex
	handshake jsonrpc.ID
	version   string // empty unless initialize agreed on one
	listening bool
	schemas   map[string]gjson.Result // of the tools that want arguments in headers
}

func (r *remote) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	r.client = &http.Client{Transport: r, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if len(via) > 5 || req.URL.Host != r.endpoint.Host || req.URL.Scheme != r.endpoint.Scheme {
			return errors.New("it redirects elsewhere: give --url the final address")
		}
		return nil
	}}
	t := &mcp.StreamableClientTransport{Endpoint: r.endpoint.String(), HTTPClient: r.client, MaxEventSize: maxMessage, MaxRetries: 2}
	if r.Connection, err = t.Connect(ctx); err != nil {
		return nil, err
	}
	r.life, r.stop = context.WithCancel(ctx)
	r.readers.Go(func() {
		for {
			msg, err := r.Connection.Read(r.life)
			if !r.push(received{msg, err}) || err != nil {
				return
			}
		}
	})
	return r, nil
}

func (r *remote) push(got received) bool {
	select {
	case r.incoming <- got:
		return true
	case <-r.life.Done():
		return false
	}
}

type paramHeadersKey struct{}

func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	params, _ := req.Context().Value(paramHeadersKey{}).(http.Header)
	for _, h := range []http.Header{r.header, params} {
		for name, values := range h {
			req.Header[name] = slices.Clone(values)
		}
	}
	r.mu.Lock()
	if r.version != "" && req.Header.Get("Mcp-Protocol-Version") == "" {
		req.Header.Set("Mcp-Protocol-Version", r.version)
	}
	r.mu.Unlock()
	resp, err := r.transport.RoundTrip(req)
	if err == nil && !isStream(resp) {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessage)
	}
	return resp, err
}

func isStream(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
}

func (r *remote) Write(ctx context.Context, msg jsonrpc.Message) error {
	req, ok := msg.(*jsonrpc.Request)
	if !ok {
		return r.explain(r.Connection.Write(ctx, msg))
	}
	r.mu.Lock()
	stateful := r.version != ""
	startListening := req.Method == "notifications/initialized" && !r.listening
	r.listening = r.listening || startListening
	switch req.Method {
	case "initialize":
		r.handshake = req.ID
	case "tools/call":
		h, call := http.Header{}, gjson.ParseBytes(req.Params)
		paramHeaders(h, r.schemas[call.Get("name").Str], call.Get("arguments"))
		ctx = context.WithValue(ctx, paramHeadersKey{}, h)
	}
	r.mu.Unlock()
	if req.Method == cancelled && !stateful {
		return nil // Without a session, closing the request's stream cancels it.
	}
	err := r.Connection.Write(ctx, msg)
	if err == nil && startListening {
		// Requests wait a moment for the stream, or what they cause could be missed.
		open := make(chan struct{})
		r.readers.Go(func() { r.listen(sync.OnceFunc(func() { close(open) })) })
		select {
		case <-open:
		case <-time.After(time.Second):
		}
	}
	return r.explain(err)
}

func (r *remote) Read(ctx context.Context) (jsonrpc.Message, error) {
	var got received
	select {
	case got = <-r.incoming:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if resp, ok := got.msg.(*jsonrpc.Response); ok {
		resp.Error = r.explain(resp.Error)
		r.mu.Lock()
		defer r.mu.Unlock()
		if resp.ID == r.handshake && r.handshake.IsValid() {
			r.version, r.handshake = gjson.GetBytes(resp.Result, "protocolVersion").Str, jsonrpc.ID{}
		}
		for _, tool := range gjson.GetBytes(resp.Result, "tools").ForEach {
			name, schema := tool.Get("name").Str, tool.Get("inputSchema").Raw
			if delete(r.schemas, name); strings.Contains(schema, headerKey) {
				r.schemas[strings.Clone(name)] = gjson.Parse(strings.Clone(schema))
			}
		}
	}
	return got.msg, r.explain(got.err)
}

// explain keeps the server's own error, and words any other without a secret
// or the bytes that could not be read.
func (r *remote) explain(err error) error {
	if err == nil {
		return nil
	}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok && (wire.Code != codeRejected || errors.Unwrap(err) == nil && wire.Message == err.Error()) {
		return wire
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return errors.New(outbound.Scrub(outbound.Unreachable(r.endpoint, err), r.secrets...))
	}
	message := err.Error()
	if strings.Contains(message, "failed to decode") || strings.Contains(message, "malformed") {
		message = "it sent something that is not a JSON-RPC message"
	}
	return fmt.Errorf("the server at %s failed: %s", r.endpoint.Host, outbound.Scrub(message, r.secrets...))
}

func (r *remote) Close() error {
	r.stop()
	r.readers.Wait()
	defer r.transport.CloseIdleConnections()
	return r.Connection.Close()
}
