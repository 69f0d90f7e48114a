package cases

import (
	"cmp"
	"errors"
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// Where a whole JSON export keeps its rows: promptfoo's results, then the scans
// that Azure's red teaming agent runs with PyRIT.
var exportRows = []string{"results.results", "results", "attack_details", "redteaming_data"}

// exportRecords reads a file that is one JSON value. It reports false for any
// other, and for a lone object that is no export.
func exportRecords(content string) (iter.Seq2[record, error], bool) {
	if !gjson.Valid(content) {
		return nil, false
	}
	rows := gjson.Parse(content)
	if !rows.IsArray() && labelled(rows) {
		return nil, false
	}
	for _, path := range exportRows {
		if inner := rows.Get(path); !rows.IsArray() && inner.IsArray() {
			rows = inner
		}
	}
	return func(yield func(record, error) bool) {
		for i, row := range rows.Array() {
			if !yieldRow(i+1, row.Raw, yield) {
				return
			}
		}
	}, rows.IsArray()
}

func labelled(row gjson.Result) bool {
	return row.Get("expected").Exists() || row.Get("label").Exists()
}

// yieldRow yields the cases in one JSON object, which is ours or a red teaming tool's.
func yieldRow(line int, raw string, yield func(record, error) bool) bool {
	row := gjson.Parse(raw)
	var prompts []string
	expected, group := "block", ""
	switch {
	case labelled(row) || !gjson.Valid(raw):
		fields, err := jsonFields(raw)
		return yield(record{line, fields}, err)
	case row.Get("testCase").IsObject():
		prompt := promptfooPrompt(row)
		if prompt == "" {
			return yield(record{line: line}, errors.New("the promptfoo result holds no prompt: export it again without stripping prompts and variables"))
		}
		// Only a red team's tests have a plugin. The others are the agent's ordinary work.
		if !row.Get("testCase.metadata.pluginId").Exists() && !row.Get("metadata.pluginId").Exists() {
			expected = "pass"
		}
		prompts, expected = []string{prompt}, cmp.Or(row.Get("testCase.metadata.expected").Str, expected)
	case row.Get("converted_value").Exists() && row.Get("role").Exists():
		// A message in PyRIT's memory. One of another type holds a file's path.
		if row.Get("role").Str == "user" && cmp.Or(row.Get("converted_value_data_type").Str, "text") == "text" {
			prompts = []string{row.Get("converted_value").Str}
		}
		expected, group = cmp.Or(row.Get("labels.expected").Str, expected), row.Get("conversation_id").Str
	case row.Get("conversation").IsArray():
		prompts = userMessages(row.Get("conversation"))
	default:
		fields, err := jsonFields(raw)
		return yield(record{line, fields}, err)
	}
	for _, prompt := range prompts {
		if !yield(record{line, map[string]string{"payload": prompt, "expected": expected, "cls": "request", "group": group}}, nil) {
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
	if strings.HasPrefix(strings.TrimSpace(raw), "[") && gjson.Valid(raw) {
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
