package mcpguard

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// forModel reports whether a method's result is meant for the model.
func forModel(method string) bool {
	return method == "tools/call" || method == "resources/read" || method == "prompts/get"
}

// asksForInput reports whether the client will answer a result by making its
// request again. Within the SDK's server, a result has no type yet.
func asksForInput(request, result gjson.Result) bool {
	if !meta(request, mcp.MetaKeyProtocolVersion).Exists() {
		return false // Its revision has no rounds.
	}
	if kind := result.Get("resultType").Str; kind != "" {
		return kind == "input_required"
	}
	answered := slices.ContainsFunc([]string{"content.0", "structuredContent", "contents.0", "messages.0"}, func(path string) bool { return result.Get(path).Exists() })
	return !answered && (result.Get("inputRequests").IsObject() || result.Get("requestState").Str != "")
}

// screenResult returns result itself if it passes, or else one of the same
// kind that holds only the replacement.
func (s *Session) screenResult(ctx context.Context, method string, request gjson.Result, result json.RawMessage, from turn.Piece) (json.RawMessage, error) {
	parsed, uri := gjson.ParseBytes(result), request.Get("uri").Str
	c, data := read(parsed, uri, !forModel(method) && method != "tasks/get" || asksForInput(request, parsed))
	if ruling, err := s.turn(ctx).Standing(ctx, serverInformation(c.server)); err != nil {
		return nil, err
	} else if ruling.Stopped {
		c.addOther(c.server)
	}

	prose, structured := from, from
	prose.Text, structured.Text = c.prose(), data
	if prose.Files = c.files; prose.Text == "" && data != "" && len(c.files) == len(c.media) {
		prose.Files, structured.Files = nil, c.files
	}
	changed := false
	for _, p := range []*turn.Piece{&prose, &structured} {
		change, err := s.screen(ctx, *p)
		switch {
		case err != nil:
			return nil, err
		case change == nil:
		case change.Partial:
			p.Text, changed = change.Text, true
			gone := func(i int, _ object) bool { return len(p.Files) > 0 && !slices.Contains(change.KeepFiles, i) }
			maps.DeleteFunc(c.media, gone)
			maps.DeleteFunc(c.blobs, gone)
		default:
			s.log.Warn("a result was withheld", "boundary", from.Tool)
			return replace(method, uri, parsed, change.Text, "", nil)
		}
	}
	if !changed {
		return result, nil
	}
	var media []object
	for _, i := range slices.Sorted(maps.Keys(c.media)) {
		media = append(media, c.media[i])
	}
	for _, i := range slices.Sorted(maps.Keys(c.blobs)) {
		// Its labels were screened as prose, and may be what was cut.
		blob := c.blobs[i]
		if label := blob["uri"].(string); label != uri && !strings.Contains(prose.Text, label) {
			blob["uri"] = "tollhouse:file"
		}
		if kind := blob["mimeType"].(string); !token.MatchString(kind) && !strings.Contains(prose.Text, kind) {
			delete(blob, "mimeType")
		}
		media = append(media, object{"type": "resource", "resource": blob})
	}
	return replace(method, uri, parsed, strings.TrimSpace(prose.Text+"\n"+structured.Text), structured.Text, media)
}

func replace(method, uri string, original gjson.Result, text, data string, media []object) (json.RawMessage, error) {
	block, out := object{"type": "text", "text": text}, object{}
	switch method {
	case "tools/call":
		out["content"] = append([]object{block}, media...)
		structured := original.Get("structuredContent").Exists()
		if structured && json.Valid([]byte(data)) {
			out["structuredContent"] = json.RawMessage(data)
		}
		// Only an error may lack the structured content that a tool's schema promises.
		if original.Get("isError").Bool() || structured && out["structuredContent"] == nil {
			out["isError"] = true
		}
	case "resources/read":
		contents := []any{object{"uri": uri, "mimeType": "text/plain", "text": text}}
		for _, m := range media {
			if blob, ok := m["resource"]; ok {
				contents = append(contents, blob)
			}
		}
		out["contents"] = contents
	case "prompts/get":
		out["messages"] = []object{{"role": "user", "content": block}}
	default:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: notice.ServerAnswer}
	}
	if original.Get("resultType").Exists() {
		out["resultType"] = "complete"
	}
	if original.Get("ttlMs").Exists() {
		out["ttlMs"], out["cacheScope"] = 0, "private"
	}
	return encode(out), nil
}
