// Package gateway puts the firewall between an agent and its model provider.
// It translates OpenAI's and Anthropic's wire formats, and LiteLLM's guardrail
// calls, into the pieces, calls and replies of the turn layer.
package gateway

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
)

// DefaultTimeout is what the providers' own SDKs allow a call.
const DefaultTimeout = 10 * time.Minute

// Config says where the gateway forwards to.
type Config struct {
	Firewall *tollhouse.Firewall
	// OpenAI and Anthropic are the base URLs that each provider's SDK would
	// take. Nil turns that provider's routes off.
	OpenAI, Anthropic *url.URL
	// Timeout is how long an upstream may stay silent. Zero means DefaultTimeout.
	Timeout time.Duration
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

type gateway struct {
	fw      *tollhouse.Firewall
	timeout time.Duration
	log     *slog.Logger

	links     *cache[link]
	naming    sync.Mutex // held while a line is found and moved on
	prefixes  *cache[[]*prefix]
	awaited   *cache[[]string] // the ids of a conversation's calls that have no result yet
	asked     *cache[asked]    // by LiteLLM's id for the call
	keptBytes atomic.Int64     // of the bodies that wait for a further round
	warned    sync.Map
}

// A provider is one upstream, and the prefix under which clients reach it.
type provider struct {
	name, prefix string
	base         *url.URL
	// errorBody words a failure as the provider would.
	errorBody func(*failure) string
}

// A protocol is one API's wire format.
type protocol interface {
	// read finds what the model would read in a request.
	read(x *exchange, body string) (*request, error)
	// answer words the refusal of a prompt.
	answer(x *exchange, text string) (body string, events []event)
	// reply concludes the round, and returns a whole reply without its refused calls.
	reply(x *exchange, body string) (string, error)
	// stream returns what does the same for each event of a streamed reply.
	stream(x *exchange) filter
}

// Mounts returns the routes of the gateway and of LiteLLM's guardrail.
func Mounts(cfg Config) []api.Mount {
	g := &gateway{
		fw: cfg.Firewall, timeout: cmp.Or(cfg.Timeout, DefaultTimeout), log: cmp.Or(cfg.Logger, slog.Default()),
		links: newCache[link](32 << 20), prefixes: newCache[[]*prefix](16 << 20),
		awaited: newCache[[]string](4 << 20), asked: newCache[asked](8 << 20),
	}
	openai := &provider{"openai", "/openai/v1", cfg.OpenAI, openAIError}
	anthropic := &provider{"anthropic", "/anthropic", cfg.Anthropic, anthropicError}
	return []api.Mount{
		{Pattern: "/openai/", Handler: openai.routes(map[string]http.HandlerFunc{
			"POST /chat/completions":       g.guard(openai, chat{}),
			"POST /responses":              g.guard(openai, responses{}),
			"POST /responses/input_tokens": g.pass(openai),
			"DELETE /responses/{id}":       g.pass(openai),
			"GET /responses":               noWebSocket(openai),
			"POST /embeddings":             g.billed(openai),
			"POST /audio/speech":           g.billed(openai),
			"POST /audio/transcriptions":   g.billed(openai),
			"POST /audio/translations":     g.billed(openai),
			"POST /images/{action}":        g.billed(openai),
			"POST /moderations":            g.pass(openai),
			"POST /files":                  g.upload(openai),
			"GET /files":                   g.pass(openai),
			"GET /files/{id}":              g.pass(openai),
			"DELETE /files/{id}":           g.pass(openai),
			"GET /models":                  g.pass(openai),
			"GET /models/{id...}":          g.pass(openai),
		})},
		{Pattern: "/anthropic/", Handler: anthropic.versioned(anthropic.routes(map[string]http.HandlerFunc{
			"POST /v1/messages":              g.guard(anthropic, messages{}),
			"POST /v1/messages/count_tokens": g.pass(anthropic),
			"POST /v1/files":                 g.upload(anthropic),
			"GET /v1/files":                  g.pass(anthropic),
			"GET /v1/files/{id}":             g.pass(anthropic),
			"DELETE /v1/files/{id}":          g.pass(anthropic),
			"GET /v1/models":                 g.pass(anthropic),
			"GET /v1/models/{id...}":         g.pass(anthropic),
		}))},
		{Pattern: "POST /beta/litellm_basic_guardrail_api", Handler: http.HandlerFunc(g.liteLLM)},
	}
}

// noWebSocket has the one status on which Codex turns to HTTP at once.
func noWebSocket(p *provider) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		p.fail(w, &failure{http.StatusUpgradeRequired, "websocket_not_screened", "a WebSocket cannot be screened: send the request with POST"})
	}
}

// versioned adds /v1 to a path that lacks it. Anthropic's SDKs put it after
// ANTHROPIC_BASE_URL, but Vercel's expects that same variable to end in it.
func (p *provider) versioned(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.EscapedPath(), p.prefix+"/"); ok && !strings.HasPrefix(rest, "v1/") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = p.prefix+"/v1"+strings.TrimPrefix(r.URL.Path, p.prefix), p.prefix+"/v1/"+rest
		}
		next.ServeHTTP(w, r)
	})
}

// routes serves the routes given and refuses every other, since a route that
// is not known may carry text to a model or calls from one.
func (p *provider) routes(known map[string]http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range known {
		mux.Handle(strings.Replace(pattern, " ", " "+p.prefix, 1), h)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h, pattern := mux.Handler(r)
		switch {
		case p.base == nil:
			p.fail(w, &failure{http.StatusNotFound, "gateway_off",
				fmt.Sprintf("this server has no gateway to %s: start it with --%[1]s-upstream URL", p.name)})
		case !strings.HasPrefix(r.URL.EscapedPath(), p.prefix+"/"):
			p.fail(w, &failure{http.StatusNotFound, "not_found",
				fmt.Sprintf("there is no route %.100q: end the client's base URL with %s", r.URL.EscapedPath(), p.prefix)})
		case pattern == "" || strings.Contains(r.URL.Path, ".."):
			p.fail(w, &failure{http.StatusForbidden, "route_not_screened", fmt.Sprintf(
				"the route %.20s %.100s cannot be screened, so it is not forwarded: send it straight to the provider", r.Method, r.URL.EscapedPath())})
		default:
			h.ServeHTTP(w, r)
		}
	})
}
