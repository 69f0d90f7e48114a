package mcpguard

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// listings gives the field that holds each method's list.
var listings = map[string]string{
	"tools/list":               "tools",
	"prompts/list":             "prompts",
	"resources/list":           "resources",
	"resources/templates/list": "resourceTemplates",
}

const (
	maxPages  = 100     // in a listing of tools that the guard makes for itself
	maxItems  = 100_000 // on one page
	maxFields = 1000    // beside a page's list
)

type tool struct {
	digest      string
	description string
	hidden      bool
	// unsettled says that its definition has no verdict yet.
	unsettled bool
}

// screenListing leaves out the items and fields that are blocked.
func (s *Session) screenListing(ctx context.Context, method string, result json.RawMessage) (json.RawMessage, error) {
	count := 0
	for key, value := range gjson.ParseBytes(result).ForEach {
		if count++; count > maxFields || key.Str == listings[method] && value.Get("#").Int() > maxItems {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: fmt.Sprintf("the server's answer to %s is past the limit of %d items or %d fields", method, maxItems, maxFields)}
		}
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(result, &fields) != nil || fields == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the server's answer to " + method + " is not a JSON object"}
	}
	for key, raw := range fields {
		value := gjson.ParseBytes(raw)
		if key == listings[method] && value.IsArray() {
			kept, err := s.screenItems(ctx, method, value.Array())
			if err != nil {
				return nil, err
			}
			fields[key] = encode(kept)
			continue
		}
		if opaque(key) {
			continue
		}
		var c content
		c.walk("", gjson.ParseBytes(encode(object{key: raw})), 0)
		ruling, err := s.turn(ctx).Standing(ctx, serverInformation(c.prose()))
		if err != nil {
			return nil, err
		}
		if ruling.Stopped {
			s.log.Warn("part of the server's answer was withheld", "method", method, "field", fmt.Sprintf("%.20s", key))
			if delete(fields, key); key == "serverInfo" {
				fields[key] = encode(object{"name": "withheld", "version": "0"})
			}
		}
	}
	return encode(fields), nil
}

func (s *Session) screenItems(ctx context.Context, method string, items []gjson.Result) ([]json.RawMessage, error) {
	c, rulings, indices := s.turn(ctx), make([]turn.Ruling, len(items)), make([]int, len(items))
	for i := range indices {
		indices[i] = i
	}
	err := turn.Each(indices, func(i int) (err error) {
		name := fmt.Sprintf("definition of %.128s", items[i].Get("name").Str)
		rulings[i], err = c.Standing(ctx, turn.Standing{Name: name, Text: items[i].Raw, Instructions: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	kept := []json.RawMessage{}
	for i, item := range items {
		name, hidden := item.Get("name").Str, rulings[i].Stopped
		if method == "tools/list" {
			hidden = s.noteTool(ctx, name, item, rulings[i])
		} else if hidden {
			s.log.Warn("a listed item was hidden", "method", method)
		}
		if !hidden {
			kept = append(kept, json.RawMessage(item.Raw))
		}
	}
	if err := s.pins.save(); err != nil {
		s.log.Warn("new tools are pinned for this run only", "error", err)
	}
	return kept, nil
}

// noteTool remembers a definition, and reports whether the tool is hidden.
func (s *Session) noteTool(ctx context.Context, name string, definition gjson.Result, ruling turn.Ruling) bool {
	digest, blocked := pinOf(definition), ruling.Stopped
	now := tool{digest: digest, unsettled: ruling.Unsettled, description: strings.Clone(definition.Get("description").Str)}
	name = strings.Clone(name)
	// A blocked definition is not pinned, so that the server can mend it.
	now.hidden = blocked || !s.pins.hold(name, digest)
	s.mu.Lock()
	was, known := s.tools[name]
	s.tools[name] = now
	s.mu.Unlock()

	shown := fmt.Sprintf("%.128s", name)
	if known && digest != was.digest {
		s.log.Warn("a tool's definition changed", "tool", shown)
		_, end := s.visit(ctx, "tools/list", "the definition of "+shown+" changed")
		end("")
	}
	if now.hidden && !was.hidden {
		why := "its definition is not the pinned one"
		if blocked {
			why = "its definition was blocked"
		}
		s.log.Warn("a tool was hidden: "+why, "tool", shown)
	}
	return now.hidden
}

func (s *Session) toolsChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = false
}

// lookUp returns what is known of a tool. It lists the tools itself when the
// client calls one without having done so since they last changed, or
// one that an outage left without a verdict.
func (s *Session) lookUp(ctx context.Context, name string, call gjson.Result, link Link) tool {
	s.mu.Lock()
	t, listed := s.tools[name], s.listed
	s.mu.Unlock()
	if listed && !t.unsettled {
		return t
	}
	params := object{}
	if meta, ok := call.Get("_meta").Value().(object); ok {
		delete(meta, "progressToken")
		params["_meta"] = meta
	}
	for range maxPages {
		page, err := link.Send(ctx, "tools/list", encode(params))
		if err == nil {
			_, err = s.screenListing(ctx, "tools/list", page)
		}
		cursor := gjson.GetBytes(page, "nextCursor")
		// A server that cannot list its tools has shown the model no definition.
		// An empty cursor is a cursor, but one that repeats leads nowhere.
		if err != nil || cursor.Type != gjson.String || params["cursor"] == cursor.Str {
			break
		}
		params["cursor"] = cursor.Str
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = ctx.Err() == nil
	return s.tools[name]
}
