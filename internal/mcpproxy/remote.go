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
		transport: http.DefaultTransport.(*http.Transport).Clone(), incoming: make(chan jsonrpc.Message),
		session: new(session), standing: map[string]*jsonrpc.Request{},
	}
}

// A remote sends each message over an SDK connection of its own, because the
// SDK gives a connection up when one request fails. So the session, the headers
// that depend on earlier answers and the server's own stream are kept here.
type remote struct {
	endpoint  *url.URL
	header    http.Header
	secrets   []string
	transport *http.Transport
	incoming  chan jsonrpc.Message

	life    context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup

	renewing sync.Mutex

	mu       sync.Mutex
	session  *session
	standing map[string]*jsonrpc.Request // what a new session must be told again
	schemas  map[string]gjson.Result     // of the tools that want arguments in headers
}

func (r *remote) Connect(ctx context.Context) (mcp.Connection, error) {
	r.life, r.stop = context.WithCancel(ctx)
	return r, nil
}

func (r *remote) SessionID() string { return r.current().id }

func (r *remote) push(ctx context.Context, msg jsonrpc.Message) bool {
	select {
	case r.incoming <- msg:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *remote) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg := <-r.incoming:
		return msg, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *remote) Write(ctx context.Context, msg jsonrpc.Message) error {
	s := r.current()
	req, _ := msg.(*jsonrpc.Request)
	if req == nil || !req.IsCall() {
		return r.explain(r.tell(ctx, s, msg))
	}
	if req.Method == "initialize" {
		s = &session{opening: req}
	}
	answer, err := r.send(ctx, s, req)
	// The server has not acted on a request whose session it does not know.
	if errors.Is(err, errSessionLost) {
		if s, err = r.renew(ctx, s); err == nil {
			answer, err = r.send(ctx, s, req)
		}
	}
	if err != nil {
		return r.explain(err)
	}
	r.readers.Go(func() {
		resp := answer()
		if ctx.Err() != nil {
			return // Taken for an answer, the error would keep the server from being told to stop.
		}
		if resp.Error = r.explain(resp.Error); resp.Error == nil {
			r.learn(s, req, resp)
		}
		r.push(ctx, resp)
	})
	return nil
}

// tell sends a notification, or the answer to a request of the server's.
func (r *remote) tell(ctx context.Context, s *session, msg jsonrpc.Message) error {
	req, _ := msg.(*jsonrpc.Request)
	if req != nil && req.Method == cancelled && s.version == "" {
		return nil // Without a session, closing the request's stream cancels it.
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.life, stop)()
	conn, err := r.write(ctx, s, nil, msg)
	if err != nil {
		return err
	}
	if req != nil && req.Method == initialized {
		r.startListening(s)
	}
	return conn.Close()
}

// send makes a request. The function that it returns passes on what the server
// says meanwhile, and returns the answer.
func (r *remote) send(ctx context.Context, s *session, req *jsonrpc.Request) (func() *jsonrpc.Response, error) {
	conn, err := r.write(ctx, s, r.routing(req), req)
	if err != nil {
		return nil, err
	}
	return func() *jsonrpc.Response {
		defer conn.Close()
		for {
			msg, err := conn.Read(ctx)
			if err != nil {
				return &jsonrpc.Response{ID: req.ID, Error: err}
			}
			if resp, ok := msg.(*jsonrpc.Response); ok && resp.ID == req.ID {
				return resp
			}
			r.push(ctx, msg)
		}
	}, nil
}

func (r *remote) write(ctx context.Context, s *session, extra http.Header, msg jsonrpc.Message) (mcp.Connection, error) {
	t := &mcp.StreamableClientTransport{Endpoint: r.endpoint.String(), HTTPClient: r.client(s, extra), MaxEventSize: maxMessage, MaxRetries: 2}
	conn, err := t.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.Write(ctx, msg); err != nil {
		_ = conn.Close() // It has no session to end.
		return nil, err
	}
	return conn, nil
}

// learn notes what later requests need from an answer, and drops the tools that none could call.
func (r *remote) learn(s *session, req *jsonrpc.Request, resp *jsonrpc.Response) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch uri := gjson.GetBytes(req.Params, "uri").Str; req.Method {
	case "initialize":
		s.version, r.session = gjson.GetBytes(resp.Result, "protocolVersion").Str, s
	case "logging/setLevel", "resources/subscribe":
		r.standing[req.Method+uri] = req
	case "resources/unsubscribe":
		delete(r.standing, "resources/subscribe"+uri)
	case "tools/list":
		if s.version == "" { // Only the revisions with no handshake have these headers.
			resp.Result = withValidHeaders(resp.Result)
		}
		for _, tool := range gjson.GetBytes(resp.Result, "tools").ForEach {
			name, schema := tool.Get("name").Str, tool.Get("inputSchema").Raw
			if delete(r.schemas, name); strings.Contains(schema, headerKey) {
				r.schemas[strings.Clone(name)] = gjson.Parse(strings.Clone(schema))
			}
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// client makes HTTP requests within a session.
func (r *remote) client(s *session, extra http.Header) *http.Client {
	trip := func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		for _, h := range []http.Header{r.header, extra} {
			for name, values := range h {
				req.Header[name] = slices.Clone(values)
			}
		}
		s.stamp(req.Header)
		resp, err := r.transport.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if err := s.take(resp); err != nil {
			_ = resp.Body.Close()
			return nil, err
		}
		if !isStream(resp) {
			resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessage)
		} else if s.version == batchVersion {
			resp.Body = unbatchStream(resp.Body)
		}
		return resp, nil
	}
	return &http.Client{Transport: roundTripper(trip), CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if len(via) > 5 || req.URL.Host != r.endpoint.Host || req.URL.Scheme != r.endpoint.Scheme {
			return errors.New("it redirects elsewhere: give --url the final address")
		}
		return nil
	}}
}

func isStream(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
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
	if errors.Is(err, errSessionLost) {
		return fmt.Errorf("the server at %s failed: %w", r.endpoint.Host, errSessionLost)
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
	return r.end(r.current())
}
