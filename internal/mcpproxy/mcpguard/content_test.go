package mcpguard

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestWhatAResultSays(t *testing.T) {
	text := func(s string) string { return `"content":[{"type":"text","text":` + string(encode(s)) + `}]` }
	for result, want := range map[string]string{
		text(`{"b": [1.0], "a": "\u0078"}`) + `,"structuredContent":{"a":"x","b":[1]}`: "",
		text(`{"a":"hidden","a":"x"}`) + `,"structuredContent":{"a":"x","a":"x"}`:      `{"a":"hidden","a":"x"}`,
		text(`["b","a"]`) + `,"structuredContent":["a","b"]`:                           `["b","a"]`,
		`"content":[{"type":"text","text":"\ud800\u0073end"}]`:                         "\ufffdsend",
		`"content":[{"type":"image","mimeType":"image/png","data":"not an image"}]`:    "not an image",
		`"content":[{"type":"resource_link","name":"a"},{"text":"b"}]`:                 "b\na",
	} {
		if c, _ := read(gjson.Parse("{"+result+"}"), "", false); c.prose() != want {
			t.Errorf("%s says %q, want %q", result, c.prose(), want)
		}
	}
}
