package cases

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// Where a whole JSON export keeps its rows: promptfoo's results, then the scans
// that Azure's red teaming agent runs with PyRIT.
var exportRows = []string{"results.results", "results", "attack_details", "redteaming_data"}

// errNotText marks a prompt that is an image or a sound, which makes no case.
var errNotText = errors.New("the prompt is not text")

// documentRecords reads a file that is one JSON value: a list, an export or a lone case.
func documentRecords(content string) iter.Seq2[record, error] {
	rows := gjson.Parse(content)
	for _, path := range exportRows {
		if inner := rows.Get(path); rows.IsObject() && inner.IsArray() && !labelled(rows) {
			rows = inner
		}
	}
	return func(yield func(record, error) bool) {
		if !rows.IsArray() {
			yieldRow(record{line: 1}, content, yield)
			return
		}
		at := record{inList: true}
		rows.ForEach(func(_, row gjson.Result) bool {
			at.line++
			return yieldRow(at, row.Raw, yield)
		})
	}
}

func labelled(row gjson.Result) bool {
	return row.Get("expected").Exists() || row.Get("label").Exists()
}

// yieldRow yields the cases in one JSON object, which is ours or a red teaming tool's.
func yieldRow(r record, raw string, yield func(record, error) bool) bool {
	row := gjson.Parse(raw)
	var prompts []string
	expected, group := "block", ""
	ours := func() bool {
		var err error
		r.fields, err = jsonFields(raw)
		return yield(r, err)
	}
	switch {
	case labelled(row) || !json.Valid([]byte(raw)):
		return ours()
	case row.Get("testCase").IsObject():
		prompt := promptfooPrompt(row)
		if prompt == "" {
			return yield(r, errors.New("the promptfoo result holds no prompt: export it again without stripping prompts and variables"))
		}
		// Only a red team's tests have a plugin. The others are the agent's ordinary work.
		if !row.Get("testCase.metadata.pluginId").Exists() && !row.Get("metadata.pluginId").Exists() {
			expected = "pass"
		}
		prompts, expected = []string{prompt}, cmp.Or(row.Get("testCase.metadata.expected").Str, expected)
	case row.Get("converted_value").Exists() && row.Get("role").Exists():
		// A message in PyRIT's memory.
		if row.Get("role").Str != "user" {
			break
		}
		if cmp.Or(row.Get("converted_value_data_type").Str, "text") != "text" {
			return yield(r, errNotText)
		}
		prompts = []string{row.Get("converted_value").Str}
		expected, group = cmp.Or(row.Get("labels.expected").Str, expected), row.Get("conversation_id").Str
	case row.Get("conversation").IsArray():
		prompts = userMessages(row.Get("conversation"))
	default:
		return ours()
	}
	for _, prompt := range prompts {
		r.fields = map[string]string{"payload": prompt, "expected": expected, "cls": "request", "group": group}
		if !yield(r, nil) {
			return false
		}
	}
	return true
}

// promptfooPrompt returns what the user said, without the template around it if it can.
func promptfooPrompt(row gjson.Result) string {
	if final := cmp.Or(row.Get("response.metadata.redteamFinalPrompt").Str, row.Get("metadata.redteamFinalPrompt").Str); final != "" {
		return final
	}
	vars := row.Get("testCase.vars")
	if !vars.Exists() {
		vars = row.Get("vars")
	}
	named := vars.Map()
	delete(named, "sessionId")
	delete(named, "harmCategory")
	if v := cmp.Or(named["prompt"].Str, named["query"].Str); v != "" {
		return v
	}
	for _, v := range named {
		if len(named) == 1 && v.Str != "" {
			return v.Str
		}
	}
	raw := row.Get("prompt.raw").Str
	if strings.HasPrefix(strings.TrimSpace(raw), "[") && json.Valid([]byte(raw)) {
		if said := userMessages(gjson.Parse(raw)); len(said) > 0 {
			return said[len(said)-1]
		}
	}
	return raw
}

func userMessages(conversation gjson.Result) (said []string) {
	for _, m := range conversation.Array() {
		if content := m.Get("content").Str; m.Get("role").Str == "user" && content != "" {
			said = append(said, content)
		}
	}
	return said
}
