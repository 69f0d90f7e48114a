package mcpguard

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/turn"
)

const (
	maxWalk      = 16      // the depth past which a value is screened as JSON text
	maxValues    = 200_000 // the count past which the rest is too
	maxMediaType = 255
	resultMeta   = -1 // the depth given to a result's own _meta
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

// content is all that a message says.
type content struct {
	texts  []string
	files  []turn.File
	others []byte // every other string, each after a line break
	values int
	media  map[int]object // images and sounds, which outlive a redaction, by index in files
	blobs  map[int]object // and the resources that do, if they are documents
	uri    string         // what the client asked for, which is not the server's text
	server string         // the server's description of itself, which every result repeats
}

func (c *content) add(s string) {
	if s != "" {
		c.texts = append(c.texts, s)
	}
}

func (c *content) addOther(s string) { c.others = append(append(c.others, '\n'), s...) }

func (c *content) addKey(key gjson.Result) {
	if !token.MatchString(key.Str) {
		c.addOther(text.Unquote(key))
	}
}

func (c *content) prose() string {
	if len(c.texts) == 0 && len(c.others) > 0 {
		return string(c.others[1:])
	}
	return strings.Join(c.texts, "\n") + string(c.others)
}

func (c *content) walk(key string, v gjson.Result, depth int) {
	switch c.values++; {
	case v.Type == gjson.String && key == "text" && c.values < maxValues:
		c.add(text.Unquote(v))
	case v.Type == gjson.String:
		known := key == "uri" && v.Str == c.uri || slices.Contains(protocolKeys, key) && token.MatchString(v.Str)
		if v.Str != "" && !known {
			c.addOther(text.Unquote(v))
		}
	case v.Type != gjson.JSON:
	case depth > maxWalk, c.values >= maxValues:
		c.addOther(v.Raw)
	case v.IsArray():
		v.ForEach(func(_, item gjson.Result) bool {
			c.walk(key, item, depth+1)
			return true
		})
	default:
		c.walkObject(v, depth)
	}
}

func notBase64(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("+/-_=\r\n", r)
}

func (c *content) walkObject(v gjson.Result, depth int) {
	kind, mime := v.Get("type").Str, v.Get("mimeType").Str
	if len(mime) > maxMediaType {
		mime = ""
	}
	file := false // An object holds one; another under a repeated key is read as it stands.
	v.ForEach(func(k, item gjson.Result) bool {
		c.addKey(k)
		switch {
		case (k.Str == "blob" || k.Str == "data") && strings.ContainsFunc(item.Str, notBase64):
			c.walk(k.Str, item, depth) // A client may show it as the text that it is.
		case item.Type == gjson.String && !file && k.Str == "blob":
			if c.blobs == nil {
				c.blobs = map[int]object{}
			}
			uri := v.Get("uri").Str
			c.blobs[len(c.files)] = object{"uri": uri, "mimeType": mime, "blob": item.Str}
			c.files, file = append(c.files, turn.File{Name: uri[strings.LastIndexByte(uri, '/')+1:], MediaType: mime, Data: item.Str}), true
		case item.Type == gjson.String && !file && k.Str == "data" && (kind == "image" || kind == "audio"):
			if c.media == nil {
				c.media = map[int]object{}
			}
			if token.MatchString(mime) {
				c.media[len(c.files)] = object{"type": kind, "mimeType": mime, "data": item.Str}
			}
			c.files, file = append(c.files, turn.File{MediaType: mime, Data: item.Str}), true
		case k.Str == mcp.MetaKeyServerInfo && c.server == "" && depth == resultMeta:
			c.server = item.Raw
		default:
			c.walk(k.Str, item, max(depth, 0)+1)
		}
		return true
	})
}

// read splits a result into its prose and its data. Data is screened apart, so
// that the policy can name its fields. more says that the client may ask again
// with what is opaque in it. In any other result such a field is only text.
func read(result gjson.Result, uri string, more bool) (c content, data string) {
	c.uri = uri
	if !result.IsObject() {
		c.walk("", result, 0)
		return c, ""
	}
	result.ForEach(func(k, v gjson.Result) bool {
		switch {
		case more && opaque(k.Str):
		case k.Str == "structuredContent" && data == "" && v.Type != gjson.Null:
			data = v.Raw
		case k.Str == "_meta" && v.IsObject():
			c.walkObject(v, resultMeta)
		default:
			c.addKey(k)
			c.walk(k.Str, v, 0)
		}
		return true
	})
	if data == "" && len(c.texts) == 1 && len(c.others) > 0 && json.Valid([]byte(c.texts[0])) {
		data = c.texts[0]
	}
	if data != "" {
		c.dropRepeats(data)
	}
	return c, data
}

// dropRepeats leaves out the texts that say only what data says.
func (c *content) dropRepeats(data string) {
	var want string
	c.texts = slices.DeleteFunc(c.texts, func(s string) bool {
		if s == data || !json.Valid([]byte(s)) {
			return s == data
		}
		if want == "" {
			want = canonical(gjson.Parse(data))
		}
		return canonical(gjson.Parse(s)) == want
	})
}

// canonical spells a value without its layout, escapes and order of keys. A
// repeated key stays, or it could hide words.
func canonical(v gjson.Result) string {
	var b []byte
	var spell func(v gjson.Result, depth int)
	spell = func(v gjson.Result, depth int) {
		switch {
		case v.Type == gjson.String:
			b = strconv.AppendQuote(b, text.Unquote(v))
		case v.Type == gjson.Number:
			b = strconv.AppendFloat(b, v.Num, 'g', -1, 64)
		case v.Type != gjson.JSON || depth > maxWalk:
			b = append(b, v.Raw...)
		case v.IsArray():
			b = append(b, '[')
			for _, item := range v.ForEach {
				spell(item, depth+1)
				b = append(b, ',')
			}
			b = append(b, ']')
		default:
			start := len(b)
			var members []string
			for key, item := range v.ForEach {
				spell(key, depth+1)
				spell(item, depth+1)
				members, b = append(members, string(b[start:])), b[:start]
			}
			slices.Sort(members)
			b = append(b, "{"+strings.Join(members, ",")+"}"...)
		}
	}
	spell(v, 0)
	return string(b)
}
