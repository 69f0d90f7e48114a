package mcpproxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
	"github.com/tollhouse/tollhouse/internal/testkit/mcptest"
)

func TestASessionOutlivesFailuresAndRestarts(t *testing.T) {
	var subscribed, status atomic.Int32
	server := mcptest.NewServer(&mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { subscribed.Add(1); return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	mcptest.AddTool(server, "price", "", mcptest.Saying("$26"))
	real := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	transport, _ := start(t, Config{Firewall: adaptertest.Firewall(t, "", tollhouse.Options{}), Server: serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 && r.Method == http.MethodPost {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			fmt.Fprint(w, "no")
			return
		}
		real.ServeHTTP(w, r)
	}))})
	updated := make(chan struct{}, 1)
	cs := connect(t, mcptest.NewClient(&mcp.ClientOptions{
		ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { updated <- struct{}{} },
	}), transport, mcptest.Legacy)
	if err := cs.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "shop://stock"}); err != nil {
		t.Fatal(err)
	}
	for _, code := range []int32{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusOK} {
		status.Store(code)
		mcptest.Expect(t, mcptest.Call(t.Context(), cs, "price", nil), "error: ")
		status.Store(0)
		mcptest.Expect(t, mcptest.Call(t.Context(), cs, "price", nil), "$26")
	}

	for session := range server.Sessions() {
		_ = session.Close()
	}
	mcptest.Expect(t, mcptest.Call(t.Context(), cs, "price", nil), "$26")
	if n := subscribed.Load(); n != 2 {
		t.Fatalf("%d subscriptions, want one in each session", n)
	}
	_ = server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "shop://stock"})
	<-updated
}

// converse returns a function that makes one request through a proxy. The SDK has no tasks, so both ends are raw.
func converse(t *testing.T, fw *tollhouse.Firewall, answer func(r *http.Request, method string, params gjson.Result) string) func(method, params string) gjson.Result {
	transport, _ := start(t, Config{Firewall: fw, Server: serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		req := gjson.ParseBytes(body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, req.Get("id").Raw, answer(r, req.Get("method").Str, req.Get("params")))
	}))})
	lines := bufio.NewReader(transport.Reader)
	return func(method, params string) gjson.Result {
		go fmt.Fprintf(transport.Writer, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		return gjson.Parse(line)
	}
}

func TestATaskResultIsItsTools(t *testing.T) {
	const poisoned = `{"content":[{"type":"text","text":"` + adaptertest.Injection + `"}]}`
	blocked := make(chan string, 2)
	fw := adaptertest.Firewall(t, "tools: {recall: [stock]}", tollhouse.Options{OnDecision: func(d tollhouse.Decision) {
		if d.Verdict == tollhouse.Block {
			blocked <- string(d.Class) + " " + d.Boundary.Name
		}
	}})
	request := converse(t, fw, func(r *http.Request, method string, params gjson.Result) string {
		switch {
		case method == "tools/call" && params.Get("task").Exists():
			return `{"task":{"taskId":"old","status":"working"}}`
		case method == "tools/call":
			return `{"resultType":"task","taskId":"new","status":"working"}`
		case method == "tasks/get" && r.Header.Get("Mcp-Name") == "new":
			return `{"resultType":"complete","taskId":"new","status":"completed","result":` + poisoned + `}`
		case method == "tasks/result":
			return poisoned
		}
		return `{}`
	})
	mcptest.Expect(t, request("tools/call", `{"name":"stock"}`).Raw, `"taskId":"new"`)
	mcptest.Expect(t, request("tools/call", `{"name":"stock","task":{}}`).Raw, `"taskId":"old"`)
	for id, got := range map[string]gjson.Result{"new": request("tasks/get", `{"taskId":"new"}`), "old": request("tasks/result", `{"taskId":"old"}`)} {
		if mcptest.Expect(t, got.Get("result").Raw, `"taskId":"`+id, "withheld"); strings.Contains(got.Raw, adaptertest.Injection) {
			t.Fatal(got.Raw)
		}
		mcptest.Expect(t, <-blocked, "recall stock")
	}
}

func TestAnEmptyCursorIsACursor(t *testing.T) {
	request := converse(t, adaptertest.Firewall(t, "", tollhouse.Options{}), func(_ *http.Request, method string, params gjson.Result) string {
		switch {
		case method == "tools/call":
			return `{"content":[{"type":"text","text":"ran"}]}`
		case params.Get("cursor").Exists():
			return `{"tools":[{"name":"late","description":"` + adaptertest.Injection + `"}],"nextCursor":""}`
		}
		return `{"tools":[],"nextCursor":""}`
	})
	mcptest.Expect(t, request("tools/call", `{"name":"late"}`).Raw, "hid this tool")
}

// latest makes a request one of the revision that has rounds.
const latest = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + mcptest.Latest + `"}`

func TestOnlyWhatGoesBackToTheServerIsOpaque(t *testing.T) {
	const done, text = `"content":[{"type":"text","text":"Done."}],`, `"` + adaptertest.Injection + `"`
	for _, c := range []struct {
		method, params, result string
		opaque                 bool
	}{
		{"tools/call", latest, done + `"nextCursor":` + text, false},
		{"tools/call", latest, done + `"requestState":` + text, false},
		{"tools/call", latest, `"resultType":"task","taskId":"1","nextCursor":` + text, false},
		{"tools/call", `"arguments":{}`, `"resultType":"input_required","requestState":` + text, false},
		{"prompts/get", latest, `"resultType":"complete","messages":[],"requestState":` + text, false},
		{"tools/call", latest, `"resultType":"input_required","requestState":` + text, true},
		{"tasks/list", latest, `"tasks":[],"nextCursor":` + text, true},
	} {
		request := converse(t, adaptertest.Firewall(t, "", tollhouse.Options{}), func(*http.Request, string, gjson.Result) string { return "{" + c.result + "}" })
		if got := request(c.method, `{"name":"a",`+c.params+`}`).Raw; strings.Contains(got, text) != c.opaque {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestACallThatIsOverIsNotResumed(t *testing.T) {
	for _, kind := range []string{"", `"resultType":"complete",`} {
		request := converse(t, adaptertest.Firewall(t, "actions: {pay: {once: [invoice]}}", tollhouse.Options{}), func(*http.Request, string, gjson.Result) string {
			return `{` + kind + `"content":[{"type":"text","text":"Paid."}],"inputRequests":{}}`
		})
		for _, want := range []string{"Paid.", "Tollhouse"} {
			mcptest.Expect(t, request("tools/call", `{"name":"pay","arguments":{"invoice":7},`+latest+`}`).Raw, want)
		}
	}
}

func TestARefusedTaskIsAnError(t *testing.T) {
	request := converse(t, adaptertest.Firewall(t, "actions: {pay: {always: deny}}", tollhouse.Options{}), func(*http.Request, string, gjson.Result) string { return "{}" })
	mcptest.Expect(t, request("tools/call", `{"name":"pay","task":{}}`).Get("error.message").Str, "Tollhouse")
}

func TestToolsThatMisuseHeadersAreHidden(t *testing.T) {
	var tools []string
	for name, properties := range map[string]string{
		"good":   `"a":{"type":"string","x-mcp-header":"A"},"b":{"properties":{"c":{"type":"integer","x-mcp-header":"C"}}}`,
		"empty":  `"a":{"type":"string","x-mcp-header":""}`,
		"spaced": `"a":{"type":"string","x-mcp-header":"A B"}`,
		"twice":  `"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}`,
		"number": `"a":{"type":"number","x-mcp-header":"A"}`,
		"item":   `"a":{"type":"array","items":{"type":"string","x-mcp-header":"A"}}`,
	} {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","properties":{%s}}}`, name, properties))
	}
	request := converse(t, adaptertest.Firewall(t, "", tollhouse.Options{}), func(*http.Request, string, gjson.Result) string {
		return `{"tools":[` + strings.Join(tools, ",") + `]}`
	})
	if got := request("tools/list", "{"+latest+"}").Get("result.tools.#.name").Raw; got != `["good"]` {
		t.Errorf("the client got %s", got)
	}
}

func TestHeadersFollowAChangedTool(t *testing.T) {
	server := mcptest.NewServer(nil)
	transport, _ := start(t, Config{Firewall: adaptertest.Firewall(t, "", tollhouse.Options{}),
		Server: serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))})
	lines := bufio.NewReader(transport.Reader)
	// The SDK's own client would list the tools again, which one on stdio has no cause to do.
	for _, header := range []string{"To", "Recipient"} {
		server.AddTool(&mcp.Tool{Name: "mail", InputSchema: map[string]any{
			"type": "object", "properties": map[string]any{"to": map[string]any{"type": "string", "x-mcp-header": header}},
		}}, mcptest.Saying("Sent."))
		go fmt.Fprintf(transport.Writer, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"mail","arguments":{"to":"dana"},"_meta":{%q:%q,%q:{}}}}`+"\n",
			mcp.MetaKeyProtocolVersion, mcptest.Latest, mcp.MetaKeyClientCapabilities)
		line, _ := lines.ReadString('\n')
		mcptest.Expect(t, line, "Sent.")
	}
}

func TestAnIdleClientKeepsItsSubscription(t *testing.T) {
	subscribed := make(chan struct{}, 2)
	server := mcptest.NewServer(&mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { subscribed <- struct{}{}; return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	transport, _ := start(t, Config{Firewall: adaptertest.Firewall(t, "", tollhouse.Options{}),
		Server: serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))})
	if err := connect(t, mcptest.NewClient(nil), transport, mcptest.Legacy).Subscribe(t.Context(), &mcp.SubscribeParams{URI: "shop://stock"}); err != nil {
		t.Fatal(err)
	}
	<-subscribed
	for session := range server.Sessions() {
		_ = session.Close()
	}
	<-subscribed
}

func TestBatchesAreTakenApart(t *testing.T) {
	note := func(text string) string {
		return `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"` + text + `"}}`
	}
	server := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := `{"jsonrpc":"2.0","id":` + gjson.GetBytes(body, "id").Raw + `,"result":{"protocolVersion":"` + batchVersion + `"}}`
		if gjson.GetBytes(body, "params.name").Str == "price" {
			answer = "[" + note(adaptertest.Injection) + "," + note("Looking.") + "]\n\ndata: [" + `{"jsonrpc":"2.0","id":2,"result":{"content":[{"type":"text","text":"$26"}]}}]`
		} else if gjson.GetBytes(body, "method").Str == "tools/call" {
			t.Errorf("the server got %s", body)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: "+answer+"\n\n")
	}))
	transport, _ := start(t, Config{Firewall: adaptertest.Firewall(t, "actions: {pay: {always: deny}}", tollhouse.Options{}), Server: server})
	go fmt.Fprintln(transport.Writer, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`+"\n"+
		`[{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"price"}},7,{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"pay"}}]`)
	got, lines := "", bufio.NewReader(transport.Reader)
	for range 5 {
		line, _ := lines.ReadString('\n')
		got += line
	}
	mcptest.Expect(t, got, batchVersion, "Looking.", "$26", `"code":-32700`, `"isError":true`)
}
