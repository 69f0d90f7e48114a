package yamlfile

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	skippedLine = regexp.MustCompile(`^\s*(#|---|$)`)
	titleLine   = regexp.MustCompile(`^\pL[^:]*$`)
	parserSays  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// normalize respells the corners of JSON that YAML 1.1 lacks, such as
// surrogate pairs and leading tabs. Every value stays on its line.
func normalize(src string) string {
	src = lineEnds.Replace(src)
	if !json.Valid([]byte(src)) {
		return src
	}
	return jsonString.ReplaceAllStringFunc(strings.ReplaceAll(src, "\t", " "), func(quoted string) string {
		var s string
		if json.Unmarshal([]byte(quoted), &s) != nil {
			return quoted
		}
		return strconv.Quote(s)
	})
}

// documents parses src as far as its second document that is not empty.
func documents(src string) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader(src)); len(docs) < 2; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && doc.Content[0].Tag != "!!null" {
			docs = append(docs, doc.Content[0])
		}
	}
	return docs, nil
}

// maxSearched is the size past which a syntax error keeps the parser's line.
const maxSearched = 256 << 10

func (f *File) syntaxError(src string, err error) error {
	m := parserSays.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	cause := m[2]
	if strings.Contains(cause, "max depth") {
		return f.tooDeep(line)
	}
	// The parser often names the line where the enclosing section starts. The
	// line at fault ends the shortest head of the file that fails the same way.
	lines := strings.SplitAfter(src, "\n")
	if len(src) <= maxSearched {
		line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, e := documents(strings.Join(lines[:i+1], ""))
			return e != nil && e.Error() == err.Error()
		})
	}
	fix := "check the indentation, and put quotes around text that holds \": \" or starts with a symbol"
	first := slices.IndexFunc(lines, func(l string) bool { return !skippedLine.MatchString(l) })
	switch {
	case line > 0 && line <= len(lines) && strings.HasPrefix(lines[line-1], "```"):
		fix = "remove the lines of backquotes, which belong to the page that this was copied from"
	case first >= 0 && first < line-1 && titleLine.MatchString(lines[first]):
		line, fix = first+1, "this line is no \"key: value\": remove it, or start it with #"
	case line > 0 && line <= len(lines) && strings.Contains(lines[line-1], ":\u00a0"), line > 1 && line <= len(lines) && strings.Contains(lines[line-2], ":\u00a0"):
		fix = "a colon here or just above is followed by a no-break space: retype it as a plain one"
	case line > 0 && line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		fix = "indent with spaces, not tabs"
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		fix = "double the backslash, or use single quotes"
	case strings.Contains(cause, "end of stream"):
		fix = "close the quote"
	case strings.ContainsAny(cause, "]}"):
		fix = "close the bracket and put commas between its items"
	case strings.Contains(cause, "anchor"):
		fix = "define the anchor above, or put quotes around text that starts with *"
	case strings.Contains(cause, "control characters"):
		fix = "remove them"
	}
	return f.errorf(line, "not valid YAML (%.200s): %s", cause, fix)
}
