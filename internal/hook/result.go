package hook

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// A result is what a tool returned, taken apart so that its texts can be
// changed and its shape kept.
type result struct {
	value any
	texts []*leaf
	files []turn.File
	// withheld says that a notice stands in for all of it.
	withheld bool
	// flat says that a file has gone from it, so that its shape may not hold.
	flat bool
	// path is that of the file which the model asked for, and so no text of the tool's.
	path string
	// empty holds the functions that each take a file's bytes out.
	empty []func()
}

type leaf struct {
	text string
	set  func(string)
}

// labels are the keys whose short values an agent checks, and no model reads as prose.
var labels = []string{"type", "mode", "status", "mimeType", "media_type", "filePath", "codeText"}

func newResult(e *event) *result {
	r := &result{path: e.args.Get("file_path").Str}
	d := json.NewDecoder(strings.NewReader(e.result.Raw))
	d.UseNumber()
	_ = d.Decode(&r.value) // The event was valid, so only an absent result fails.
	r.collect(r.value, func(s string) { r.value = s })
	for _, t := range r.texts {
		if e.unwrap != nil {
			t.text = e.unwrap(t.text)
		}
	}
	return r
}

func (r *result) collect(value any, set func(string)) {
	switch v := value.(type) {
	case string:
		if v != "" {
			r.texts = append(r.texts, &leaf{v, set})
		}
	case []any:
		for i, item := range v {
			r.collect(item, func(s string) { v[i] = s })
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			s, _ := v[key].(string)
			if kind := mediaType(v); kind != "" && s != "" && (key == "data" || key == "blob" || key == "base64") {
				r.files = append(r.files, turn.File{MediaType: kind, Data: s})
				r.empty = append(r.empty, func() { v[key] = "" })
			} else if s == "" || !slices.Contains(labels, key) || len(s) > 32 && s != r.path {
				r.collect(v[key], func(s string) { v[key] = s })
			}
			if len(key) > 32 || strings.Contains(key, " ") {
				r.texts = append(r.texts, &leaf{key, func(s string) {
					if s != key {
						delete(v, key)
					}
				}})
			}
		}
	}
}

// mediaType returns that of an object that holds a file.
func mediaType(v object) string {
	for _, key := range []string{"mimeType", "media_type", "type"} {
		if kind, _ := v[key].(string); strings.Contains(kind, "/") {
			return kind
		}
	}
	if _, ok := v["base64"]; ok {
		return "application/octet-stream"
	}
	return ""
}

// payload is the one text, or else a JSON list of them, so that all get one decision.
func (r *result) payload() string {
	if len(r.texts) < 2 {
		return r.text()
	}
	texts := make([]string, len(r.texts))
	for i, t := range r.texts {
		texts[i] = t.text
	}
	var list strings.Builder
	_ = encode(&list, texts) // A builder takes everything.
	return list.String()
}

// apply puts in what stands for the payload.
func (r *result) apply(change turn.Change) {
	r.withheld = !change.Partial
	for i, empty := range r.empty {
		if !slices.Contains(change.KeepFiles, i) {
			r.flat = true
			empty()
		}
	}
	var texts []string
	if len(r.texts) == 0 {
		r.texts = []*leaf{{set: func(s string) { r.value = s }}}
	}
	if r.withheld || len(r.texts) == 1 || json.Unmarshal([]byte(change.Text), &texts) != nil || len(texts) != len(r.texts) {
		texts = make([]string, len(r.texts))
		longest := slices.MaxFunc(r.texts, func(a, b *leaf) int { return len(a.text) - len(b.text) })
		texts[slices.Index(r.texts, longest)] = change.Text
	}
	for i, t := range r.texts {
		t.text = texts[i]
		t.set(t.text)
	}
}

func (r *result) text() string {
	var whole turn.Piece
	for _, t := range r.texts {
		whole.Add(t.text)
	}
	return whole.Text
}
