package hook

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
)

// uncommented turns a file's comments into spaces, so places in the result are places in the file.
func uncommented(file string) string { return string(pretty.Spec([]byte(file))) }

// keyOf returns where the key of "hooks" starts, which may be spelt with escapes.
func keyOf(plain string, hooks gjson.Result) int {
	return strings.LastIndexByte(plain[:strings.LastIndexByte(plain[:hooks.Index], '"')], '"')
}

// liftComments moves the comments in "hooks" to the lines above it, since that value is written anew.
func liftComments(file string) string {
	plain := uncommented(file)
	hooks := gjson.Get(plain, "hooks")
	if !hooks.Exists() {
		return file
	}
	key, end := keyOf(plain, hooks), hooks.Index+len(hooks.Raw)
	var comments strings.Builder
	for at := key; at < end; at++ {
		if file[at] != '/' || plain[at] == '/' {
			continue
		}
		length := strings.IndexByte(file[at:], '\n')
		if file[at+1] == '*' {
			length = strings.Index(file[at+2:], "*/") + len("/**/")
		}
		comments.WriteString(file[at:at+length] + "\n  ")
		at += length - 1
	}
	if comments.Len() == 0 {
		return file
	}
	return file[:key] + comments.String() + plain[key:end] + file[end:]
}

// splice puts hooks in place of the file's own, and touches nothing else in the file.
func splice(file, hooks string) string {
	plain := uncommented(file)
	old := gjson.Get(plain, "hooks")
	var indented bytes.Buffer
	_ = json.Indent(&indented, pretty.Ugly([]byte(hooks)), "  ", "  ") // It was built from valid parts.
	if hooks = indented.String(); !old.Exists() {
		open := strings.IndexByte(plain, '{') + 1
		end := ","
		if len(gjson.Parse(plain).Map()) == 0 {
			end = "\n"
		}
		return file[:open] + "\n  \"hooks\": " + hooks + end + file[open:]
	}
	start, end := old.Index, old.Index+len(old.Raw)
	if hooks != "{}" {
		return file[:start] + hooks + file[end:]
	}
	key := keyOf(plain, old)
	if start = len(strings.TrimRight(file[:key], " \t\r\n")); plain[start-1] == ' ' {
		start = key // A comment comes before, and keeps its line.
	}
	if next := strings.TrimLeft(plain[end:], " \t\r\n"); next[0] == ',' {
		return file[:start] + file[len(plain)-len(next)+1:]
	} else if comma := len(strings.TrimRight(plain[:start], " \t\r\n")) - 1; plain[comma] == ',' {
		return file[:comma] + file[comma+1:start] + file[end:]
	}
	return file[:start] + strings.TrimPrefix(file[end:], "\n")
}
