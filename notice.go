package tollhouse

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	rejectedNotice = "[Tollhouse declined this request ({category}). Please rephrase it or ask for something else.]"
	// Saying that the tool ran keeps the model from repeating a deed.
	withheldNotice = "[Tollhouse withheld the result of {boundary} ({category}). The tool did run, so do not call it again for this. Go on without its output.]"
)

var (
	placeholders = []string{"{category}", "{explanation}", "{cls}", "{boundary}"}
	// Doubled braces stand for themselves, as in Python's format strings.
	templateToken = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)
)

func checkTemplate(template string) error {
	for _, token := range templateToken.FindAllString(template, -1) {
		if token != "{{" && token != "}}" && !slices.Contains(placeholders, token) {
			return fmt.Errorf("unknown placeholder %s: use %s, and double a brace to print it", token, strings.Join(placeholders, ", "))
		}
	}
	return nil
}

// notice words the text that stands in for a blocked payload.
func notice(template string, d *Decision, reason string) string {
	if template == "" {
		template = withheldNotice
		if d.Class == Request {
			template = rejectedNotice
		}
	}
	return strings.NewReplacer(
		"{{", "{", "}}", "}",
		"{category}", cmp.Or(string(d.Category), "blocked"),
		"{explanation}", reason,
		"{cls}", string(d.Class),
		"{boundary}", cmp.Or(clip(d.Boundary.Name, maxBoundaryName), string(d.Class)),
	).Replace(template)
}

// mayQuote reports whether words could carry part of the payload past the
// firewall. Texts too long to compare cheaply are taken to.
func mayQuote(words, payload string) bool {
	const run, maxWords, maxPayload = 10, 400, 1 << 20
	if len(words) > maxWords || len(payload) > maxPayload {
		return true
	}
	words, payload = strings.ToLower(words), strings.ToLower(payload)
	if len(payload) < run || len(words) < run {
		return strings.Contains(words, payload) || strings.Contains(payload, words)
	}
	for i := 0; i+run <= len(words); i++ {
		if strings.Contains(payload, words[i:i+run]) {
			return true
		}
	}
	return false
}
