package mcpproxy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const (
	headerKey      = "x-mcp-header"
	maxHeaderDepth = 32
)

var (
	headerMark = regexp.MustCompile(`"` + headerKey + `"\s*:\s*"`)
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
)

// routing returns the headers that repeat parts of a request and that the SDK does not set.
func (r *remote) routing(req *jsonrpc.Request) http.Header {
	h, params := http.Header{}, gjson.ParseBytes(req.Params)
	switch req.Method {
	case "tools/call":
		r.mu.Lock()
		defer r.mu.Unlock()
		paramHeaders(h, r.schemas[params.Get("name").Str], params.Get("arguments"))
	case "tasks/get", "tasks/update", "tasks/cancel":
		h.Set("Mcp-Name", headerValue(params.Get("taskId").Str))
	}
	return h
}

// paramHeaders mirrors the arguments that a tool's schema marks with
// x-mcp-header. A client on stdio never does, and the server checks for them.
func paramHeaders(h http.Header, schema, args gjson.Result) {
	schema.Get("properties").ForEach(func(key, property gjson.Result) bool {
		arg, name := args.Get(gjson.Escape(key.Str)), property.Get(headerKey).Str
		if arg.IsObject() {
			paramHeaders(h, property, arg)
		} else if name != "" && arg.Type != gjson.Null && arg.Type != gjson.JSON {
			h.Set("Mcp-Param-"+name, headerValue(arg.String()))
		}
		return true
	})
}

func headerValue(s string) string {
	const prefix = "=?base64?"
	if s == strings.TrimSpace(s) && !strings.HasPrefix(s, prefix) && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(s)) + "?="
}

// withValidHeaders leaves out of a listing the tools that misuse x-mcp-header,
// which a client on HTTP must do and one on stdio need not.
func withValidHeaders(listing json.RawMessage) json.RawMessage {
	if !headerMark.Match(listing) {
		return listing
	}
	var kept []string
	for _, tool := range gjson.GetBytes(listing, "tools").ForEach {
		schema, names := tool.Get("inputSchema"), map[string]bool{}
		if headerNames(names, schema, 0); len(names) >= len(headerMark.FindAllStringIndex(schema.Raw, -1)) {
			kept = append(kept, tool.Raw)
		} else {
			slog.Warn("a tool was hidden: each "+headerKey+" must be a header's name, used once, on a string, integer or boolean property", "tool", fmt.Sprintf("%.128s", tool.Get("name").Str))
		}
	}
	listing, _ = sjson.SetRawBytes(listing, "tools", []byte("["+strings.Join(kept, ",")+"]")) // The path is constant.
	return listing
}

// headerNames gathers the headers that a schema names in the way that the protocol allows.
func headerNames(names map[string]bool, schema gjson.Result, depth int) {
	for _, property := range schema.Get("properties").ForEach {
		name := property.Get(headerKey).Str
		if headerName.MatchString(name) && !slices.Contains([]string{"number", "object", "array"}, property.Get("type").Str) {
			names[strings.ToLower(name)] = true
		}
		if depth < maxHeaderDepth {
			headerNames(names, property, depth+1)
		}
	}
}
