// Package yamlfile reads a hand-written YAML file into a struct, and says on
// which line anything is wrong. It reads what PyYAML's safe_load reads: nulls,
// yes and no, anchors, merge keys and repeated keys.
//
// A field's yaml tag names its key. Two options hold for all that lies below:
// "strict" makes an unknown key an error instead of a warning, and "loose"
// takes any shape for text, and a lone value for a list of text.
package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Path leads to a value. Its steps are keys (string) and list indices (int).
type Path []any

// To returns a new path that goes on from p.
func (p Path) To(steps ...any) Path { return slices.Concat(p, Path(steps)) }

// String spells p as in few_shots[2].class, quoting keys that need it.
func (p Path) String() string {
	var b strings.Builder
	for _, step := range p {
		key, ok := step.(string)
		if !ok {
			fmt.Fprintf(&b, "[%v]", step)
			continue
		}
		if b.Len() > 0 {
			b.WriteByte('.')
		}
		if key == "" || len(key) > 64 || strings.ContainsFunc(key, needsQuotes) {
			key = fmt.Sprintf("%.64q", key)
		}
		b.WriteString(key)
	}
	return b.String()
}

func needsQuotes(r rune) bool { return !strconv.IsPrint(r) || strings.ContainsRune(` ."`, r) }

// maxWarnings keeps the wrong file from burying a terminal.
const maxWarnings = 50

// A File is a file that was read. It turns paths back into lines.
type File struct {
	name     string
	root     *node
	retired  map[string]string
	vital    []string
	warnings []warning
	dropped  int
}

type warning struct {
	line int
	text string
}

// Read fills the struct that v points to from src. Name appears in messages.
// Retired maps the paths of keys that no longer count to what to say of them.
// Vital lists the sections of which no part may be lost: an unknown or repeated
// key in one is an error, and so is a slip in its name.
func Read(name, src string, v any, retired map[string]string, vital ...string) (*File, error) {
	f := &File{name: name, retired: retired, vital: vital}
	root, err := f.parse(src)
	if err != nil {
		return nil, err
	}
	if root.kind != mapping {
		return nil, f.errorf(root.line, "the file holds %s: write it as \"key: value\" lines, or {} for all defaults", root.describe())
	}
	f.root = root
	if err := f.decode(root, reflect.ValueOf(v).Elem(), nil, options{}); err != nil {
		return nil, err
	}
	return f, nil
}

// Warnings returns the warnings so far, in the order of their lines.
func (f *File) Warnings() []string {
	slices.SortStableFunc(f.warnings, func(a, b warning) int { return a.line - b.line })
	var out []string
	for _, w := range f.warnings {
		out = append(out, fmt.Sprintf("%s:%d: %s", f.name, w.line, w.text))
	}
	if f.dropped > 0 {
		out = append(out, fmt.Sprintf("%s: and %d more warnings", f.name, f.dropped))
	}
	return out
}

// Warn adds a warning about the value at path.
func (f *File) Warn(path Path, text string) {
	if len(f.warnings) == maxWarnings {
		f.dropped++ // without the search for its line
		return
	}
	f.warnf(f.line(path), "%s: %s", path, text)
}

// Locate puts the file, line and path in front of err.
func (f *File) Locate(path Path, err error) error {
	return f.errorf(f.line(path), "%s: %w", path, err)
}

// line returns the line of path, or of as much of it as the file holds.
func (f *File) line(path Path) int {
	n, line := f.root, f.root.line
	for _, step := range path {
		i := slices.IndexFunc(n.pairs, func(p pair) bool { return p.key == step })
		if i >= 0 {
			n, line = n.pairs[i].value, n.pairs[i].line
		} else if i, ok := step.(int); ok && i < len(n.items) {
			n, line = n.items[i], n.items[i].line
		} else {
			break
		}
	}
	return line
}

func (f *File) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.name, max(line, 1), fmt.Errorf(format, args...))
}

func (f *File) warnf(line int, format string, args ...any) {
	if len(f.warnings) == maxWarnings {
		f.dropped++
		return
	}
	f.warnings = append(f.warnings, warning{line, fmt.Sprintf(format, args...)})
}
