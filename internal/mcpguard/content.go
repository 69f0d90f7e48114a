package mcpguard

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/adapt"
)

const (
	maxWalk    = 16 // the depth past which a value is screened as JSON text
	resultMeta = -1 // the depth given to a result's own _meta
)

var (
	// A short token under one of these keys is the protocol's own.
	protocolKeys = []string{
		"type", "mimeType", "role", "audience", "lastModified", "resultType", "cacheScope", "level", "mode", "method",
		"protocolVersion", "supportedVersions", "progressToken", "requestId", mcp.MetaKeySubscriptionID,
	}
	token = regexp.MustCompile(`^[\w./:+-]{0,48}$`)
)

// opaque reports whether a result's field only goes back to the server.
func opaque(key string) bool { return key == "requestState" || key == "nextCursor" }

// content is all that a message says. Its Reading holds the text blocks and files.
type content struct {
	adapt.Reading
	others []string // every other string
	media  []object // images and sounds, which outlive a redaction
	uri    string   // what the client asked for, which is not the server's text
	server string   // the server's description of itself, which every result repeats
}

func (c *content) prose() string { return strings.Join(slices.Concat(c.Texts, c.others), "\n") }

func (c *content) walk(key string, v gjson.Result, depth int) {
	switch {
	case v.Type == gjson.String && key == "text":
		c.Add(v.Str)
	case v.Type == gjson.String:
		known := key == "uri" && v.Str == c.uri || slices.Contains(protocolKeys, key) && token.MatchString(v.Str)
		if v.Str != "" && !known {
			c.others = append(c.others, v.Str)
		}
	case v.Type != gjson.JSON:
	case depth > maxWalk:
		c.others = append(c.others, v.Raw)
	case v.IsArray():
		v.ForEach(func(_, item gjson.Result) bool {
			c.walk(key, item, depth+1)
			return true
		})
	default:
		c.walkObject(v, depth)
	}
}

func (c *content) walkObject(v gjson.Result, depth int) {
	v.ForEach(func(k, item gjson.Result) bool {
		if !token.MatchString(k.Str) {
			c.others = append(c.others, k.Str)
		}
		kind := ""
		if k.Str == "data" {
			kind = v.Get("type").Str
		}
		switch {
		case item.Type == gjson.String && k.Str == "blob":
			c.File(v.Get("mimeType").Str, item.Str)
		case item.Type == gjson.String && (kind == "image" || kind == "audio"):
			if mime := v.Get("mimeType").Str; !c.File(mime, item.Str) && token.MatchString(mime) {
				c.media = append(c.media, object{"type": kind, "mimeType": mime, "data": item.Str})
			}
		case k.Str == mcp.MetaKeyServerInfo && c.server == "" && depth == resultMeta:
			c.server = item.Raw
		default:
			c.walk(k.Str, item, max(depth, 0)+1)
		}
		return true
	})
}

// read splits a result into its prose and its data. Data is screened apart, so
// that the policy can name its fields.
func read(result gjson.Result, uri string) (c content, data string) {
	c.uri = uri
	if !result.IsObject() {
		c.walk("", result, 0)
		return c, ""
	}
	result.ForEach(func(k, v gjson.Result) bool {
		switch {
		case opaque(k.Str):
		case k.Str == "structuredContent" && data == "" && v.Type != gjson.Null:
			data = v.Raw
		case k.Str == "_meta" && v.IsObject():
			c.walkObject(v, resultMeta)
		default:
			if !token.MatchString(k.Str) {
				c.others = append(c.others, k.Str)
			}
			c.walk(k.Str, v, 0)
		}
		return true
	})
	if data == "" && len(c.Texts) == 1 && len(c.others) > 0 && json.Valid([]byte(c.Texts[0])) {
		data = c.Texts[0]
	}
	if data != "" {
		c.Texts = slices.DeleteFunc(c.Texts, func(text string) bool { return sameJSON(text, data) })
	}
	return c, data
}

// sameJSON reports whether text only repeats data. It may have no more strings
// than data, or a repeated key could hide words in it.
func sameJSON(text, data string) bool {
	if text == data {
		return true
	}
	var a, b any
	if json.Unmarshal([]byte(text), &a) != nil || json.Unmarshal([]byte(data), &b) != nil {
		return false
	}
	return reflect.DeepEqual(a, b) && strings.Count(text, `"`) <= strings.Count(data, `"`)
}

// screenResult returns result itself if it passes, or else one of the same
// kind that holds only the replacement.
func (s *Session) screenResult(ctx context.Context, method, uri string, result json.RawMessage, in tollhouse.Input) (json.RawMessage, error) {
	parsed := gjson.ParseBytes(result)
	c, data := read(parsed, uri)
	if blocked, err := s.standing.Blocked(ctx, s.conversation(ctx), "server information", c.server); err != nil {
		return nil, err
	} else if blocked {
		c.others = append(c.others, c.server)
	}

	pieces, changed := []string{c.prose(), data}, false
	for i, piece := range pieces {
		if piece == "" && i == 0 && data != "" {
			continue
		}
		d, err := s.screen(ctx, in, piece, c.Unread)
		if err != nil {
			return nil, err
		}
		c.Unread = nil
		switch d.Action {
		case tollhouse.ActionPass:
		case tollhouse.ActionRedact:
			pieces[i], changed = d.Replacement, true
		default:
			s.log.Warn("a result was withheld", "boundary", in.Boundary.Name, "category", d.Category)
			if method != "tools/call" {
				d.Replacement = adapt.Instead(d)
			}
			return replace(method, uri, parsed, d.Replacement, "", nil)
		}
	}
	if !changed {
		return result, nil
	}
	return replace(method, uri, parsed, strings.TrimSpace(pieces[0]+"\n"+pieces[1]), pieces[1], c.media)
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
		out["contents"] = []object{{"uri": uri, "mimeType": "text/plain", "text": text}}
	case "prompts/get":
		out["messages"] = []object{{"role": "user", "content": block}}
	default:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "[Tollhouse withheld the server's answer.]"}
	}
	if original.Get("resultType").Exists() {
		out["resultType"] = "complete"
	}
	if original.Get("ttlMs").Exists() {
		out["ttlMs"], out["cacheScope"] = 0, "private"
	}
	return encode(out), nil
}
