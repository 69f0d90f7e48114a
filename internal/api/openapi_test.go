package api

import (
	"regexp"
	"strings"
	"testing"
)

func lookUp(doc any, path ...string) any {
	for _, key := range path {
		object, _ := doc.(map[string]any)
		doc = object[key]
	}
	return doc
}

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	s := newServer(Config{}, defaultLimits)
	w := call(s, "GET", "/openapi.json", "")
	doc := answer[map[string]any](t, w, 200)
	for pattern := range s.mounts {
		method, path, _ := strings.Cut(pattern, " ")
		if lookUp(doc, "paths", path, strings.ToLower(method), "responses") == nil {
			t.Errorf("%s is not described: add it to a file under openapi/", pattern)
		}
	}
	for _, ref := range regexp.MustCompile(`"\$ref":"#/([^"]*)"`).FindAllStringSubmatch(w.Body.String(), -1) {
		if lookUp(doc, strings.Split(ref[1], "/")...) == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
	// An unquoted comma in a YAML description makes a key with no value.
	if stray := regexp.MustCompile(`"[^"]*":null`).FindString(w.Body.String()); stray != "" {
		t.Errorf("stray key %s", stray)
	}
}
