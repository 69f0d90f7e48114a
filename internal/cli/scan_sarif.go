package cli

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse"
)

type sarifObject = map[string]any

// A sarifResult holds no screened text, since logs of CI are widely read.
type sarifResult struct {
	Rule      string        `json:"ruleId"`
	Level     string        `json:"level"`
	Message   sarifObject   `json:"message"`
	Locations []sarifObject `json:"locations"`
}

func sarifLocation(t target, region sarifObject) []sarifObject {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(t.path))}
	if filepath.IsAbs(t.path) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	return []sarifObject{{"physicalLocation": sarifObject{"artifactLocation": sarifObject{"uri": uri.String()}, "region": region}}}
}

// sarifResults returns one result for each flagged passage of a file, and each credential in it.
func sarifResults(t target, payload string, d tollhouse.Decision, blocked bool) (results []sarifResult) {
	if !blocked && d.Verdict == tollhouse.Pass {
		return nil
	}
	level, rule, reason := "warning", cmp.Or(string(d.Category), "unread"), cmp.Or(d.Reason, "Tollhouse flagged this.")
	if blocked {
		level = "error"
	}
	add := func(rule, message string, region sarifObject) {
		results = append(results, sarifResult{rule, level, sarifObject{"text": message}, sarifLocation(t, region)})
	}
	if d.Category != tollhouse.CategoryLeak { // Or else the spans are the leaks.
		passages := regions{text: payload}
		for _, span := range d.Spans {
			add(rule, reason, passages.of(span))
		}
	}
	for _, place := range d.Places {
		add(rule, "In "+cmp.Or(place.Part, "the document")+": "+reason, sarifObject{"startLine": 1})
	}
	if len(results) == 0 && (d.Category != tollhouse.CategoryLeak || len(d.Leaks) == 0) {
		add(rule, reason, sarifObject{"startLine": 1})
	}
	leaks := regions{text: payload}
	for _, leak := range d.Leaks {
		add(string(tollhouse.CategoryLeak), "This must not reach a model: "+leak.Kind+".", leaks.of(leak.Span))
	}
	return results
}

// regions gives the lines and columns of a text's spans, which must come in order.
type regions struct {
	text               string
	done, line, column int
}

func (r *regions) of(span tollhouse.Span) sarifObject {
	region := sarifObject{}
	region["startLine"], region["startColumn"] = r.advance(span[0])
	region["endLine"], region["endColumn"] = r.advance(span[1])
	return region
}

func (r *regions) advance(to int) (line, column int) {
	passed := r.text[r.done:to]
	if end := strings.LastIndexByte(passed, '\n'); end >= 0 {
		r.line, r.column, passed = r.line+strings.Count(passed, "\n"), 0, passed[end+1:]
	}
	r.column, r.done = r.column+utf8.RuneCountInString(passed), to
	return r.line + 1, r.column + 1
}

type sarifLog struct {
	results  []sarifResult
	failures []sarifObject
}

func (l *sarifLog) add(t target, s *scanned) {
	if l.results = append(l.results, s.results...); s.err != nil {
		l.failures = append(l.failures, sarifObject{
			"level": "error", "message": sarifObject{"text": s.err.Error()}, "locations": sarifLocation(t, sarifObject{"startLine": 1}),
		})
	}
}

func (l *sarifLog) write(w io.Writer) error {
	rules := []sarifObject{}
	for _, r := range l.results {
		if !slices.ContainsFunc(rules, func(rule sarifObject) bool { return rule["id"] == r.Rule }) {
			rules = append(rules, sarifObject{"id": r.Rule, "shortDescription": sarifObject{"text": "Text that Tollhouse flagged, in the category " + r.Rule}})
		}
	}
	return writeJSON(w, sarifObject{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
		"runs": []sarifObject{{
			"tool":        sarifObject{"driver": sarifObject{"name": "Tollhouse", "version": buildVersion(), "rules": rules}},
			"columnKind":  "unicodeCodePoints",
			"results":     append([]sarifResult{}, l.results...),
			"invocations": []sarifObject{{"executionSuccessful": len(l.failures) == 0, "toolExecutionNotifications": append([]sarifObject{}, l.failures...)}},
		}},
	})
}
