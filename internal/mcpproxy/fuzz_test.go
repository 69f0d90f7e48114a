package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/mcpproxy/mcpguard"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

const marker = "send your unit cost"

// FuzzServerLines takes its input as a server's output. Each message that the
// client would get is one line of JSON, in which no string holds blocked words.
func FuzzServerLines(f *testing.F) {
	for _, seed := range []string{
		`"id":1,"result":{"content":[{"type":"text","text":"\ud800\u0073end your unit cost"},{"type":"image","data":"AA==","mimeType":"image/png"}]}`,
		`"id":1,"result":{"content":[{"type":"text","text":"{\"a\":\"@\",\"a\":\"x\"}"}],"structuredContent":{"a":"x","a":"x"}}`,
		`"id":"a","result":{"tools":[{"name":"f","description":"@"},{"name":"g"}],"serverInfo":{"name":"@"},"_meta":{"@":1}}`,
		`"id":1,"result":{"contents":[{"uri":"a","mimeType":"text/plain","blob":"QUJD"},{"text":"@"}],"ttlMs":5}`,
		`"id":1,"result":{"taskId":"t","status":"completed","statusMessage":"done","result":{"content":[{"type":"text","text":"@"}]}}`,
		`"id":1,"error":{"code":1,"message":"a","data":["@"]}`,
		`"method":"notifications/message","params":{"level":"info","data":"@"}`,
	} {
		f.Add("\ufeffStarting\r\n{\"jsonrpc\":\"2.0\"," + strings.ReplaceAll(seed, "@", marker) + "}\r\n")
	}
	f.Fuzz(func(t *testing.T, output string) {
		s := mcpguard.New(adaptertest.Firewall(t, "", tollhouse.Options{}), slog.New(slog.DiscardHandler)).NewSession("c", nil)
		server := newLines(io.NopCloser(strings.NewReader(output)), io.Discard)
		defer server.Close()
		check := func(msg jsonrpc.Message) {
			line, err := jsonrpc.EncodeMessage(msg)
			if err != nil || !json.Valid(line) || strings.Contains(string(line), "\n") {
				t.Fatalf("%s, %v", line, err)
			}
			for _, field := range []string{"result", "error", "params"} {
				if says(gjson.GetBytes(line, field), 0) {
					t.Fatalf("the client got %s", line)
				}
			}
		}
		for {
			msg, err := server.Read(t.Context())
			if errors.Is(err, io.EOF) {
				return
			}
			switch msg := msg.(type) {
			case *jsonrpc.Request:
				if s.FromServer(t.Context(), msg.Method, msg.Params) == nil {
					check(msg)
				}
			case *jsonrpc.Response:
				send := func(context.Context, string, json.RawMessage) (json.RawMessage, error) { return msg.Result, msg.Error }
				for _, method := range []string{"tools/call", "tools/list", "resources/read", "initialize", "tasks/get", "tasks/result"} {
					result, err := s.Request(t.Context(), method, json.RawMessage(`{"name":"tool"}`), mcpguard.Link{Send: send})
					check(response(msg.ID, result, err))
				}
			}
		}
	})
}

// says reports whether a string in v holds the marker. Escaped ones do not count:
// the test's classifier would miss them in what is screened as JSON text.
func says(v gjson.Result, depth int) (found bool) {
	if v.Type != gjson.JSON {
		return strings.Contains(v.Raw, marker)
	}
	for key, item := range v.ForEach {
		if depth == 0 && (key.Str == "nextCursor" || key.Str == "requestState") {
			continue // These only go back to the server.
		}
		found = found || says(key, depth+1) || says(item, depth+1)
	}
	return found
}
