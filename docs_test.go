package tollhouse_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern) // It fails only on a bad pattern.
		paths = append(paths, found...)
	}
	return paths
}

// snippets yields the page and the text of each block in one language. Those of
// earlier releases' manuals must go on working too, and are never rewritten.
func snippets(t *testing.T, language string) iter.Seq2[string, string] {
	fenced := regexp.MustCompile("(?ms)^ *```" + language + "\r?\n(.*?)^ *```")
	return func(yield func(page, code string) bool) {
		found := 0
		for _, page := range glob("README.md", "docs/*.md", "testdata/manual/*/*.md") {
			for _, m := range fenced.FindAllStringSubmatch(readFile(t, page), -1) {
				if found++; !yield(page, m[1]) {
					return
				}
			}
		}
		if found == 0 {
			t.Errorf("the manual has no %s", language)
		}
	}
}

var comment = regexp.MustCompile(`\s// .*`)

// oneLine drops what may differ between the manual and an Example: layout,
// comments, and a ledger's file, for which an Example uses memory.
func oneLine(code string) string {
	code = strings.ReplaceAll(comment.ReplaceAllString(code, ""), `"tollhouse.db"`, `":memory:"`)
	return strings.Join(strings.Fields(code), " ")
}

// checkedExamples returns the code of each Example that go test runs.
func checkedExamples(t *testing.T) (examples []string) {
	for _, path := range glob("*example*_test.go", "*/*example*_test.go", "*/*/*example*_test.go") {
		source := readFile(t, path)
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			code := source[decl.Pos()-file.FileStart : decl.End()-file.FileStart]
			if fn, ok := decl.(*ast.FuncDecl); ok && strings.HasPrefix(fn.Name.Name, "Example") && strings.Contains(code, "// Output:") {
				examples = append(examples, oneLine(code))
			}
		}
	}
	return examples
}

func TestTheManualsGoComesFromExamples(t *testing.T) {
	examples := checkedExamples(t)
	for page, code := range snippets(t, "go") {
		if !slices.ContainsFunc(examples, func(example string) bool { return strings.Contains(example, oneLine(code)) }) {
			t.Errorf("%s has code that is in no Example with an output:\n%s", page, code)
		}
	}
}

func TestTheManualsPoliciesLoad(t *testing.T) {
	anotherProgram := regexp.MustCompile(`(?m)^(guardrails|services):`) // LiteLLM and Compose
	for page, code := range snippets(t, "ya?ml") {
		if anotherProgram.MatchString(code) {
			continue
		}
		if policy, err := tollhouse.ParsePolicy(page, []byte(code)); err != nil {
			t.Errorf("%v, in:\n%s", err, code)
		} else if warnings := policy.Warnings(); len(warnings) > 0 {
			t.Errorf("%q, in:\n%s", warnings, code)
		}
	}
}
