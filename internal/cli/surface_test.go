package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/judge"
)

func TestPublicSurface(t *testing.T) {
	const path = "../../api/cli.txt"
	got := strings.Join(slices.Concat(commandLines(), variableLines(t)), "\n") + "\n"
	if os.Getenv("UPDATE_API") == "1" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r", ""), got); diff != "" {
		t.Errorf("the command line differs from api/cli.txt; if it only grew, run this test with UPDATE_API=1:\n%s", diff)
	}
}

func commandLines() (lines []string) {
	root := newRootCommand(&app{})
	root.InitDefaultCompletionCmd()
	for _, cmd := range slices.Insert(slices.Clone(root.Commands()), 0, root) {
		if cmd.Hidden {
			continue
		}
		lines = append(lines, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			name := "--" + f.Name
			if f.Shorthand != "" {
				name += ", -" + f.Shorthand
			}
			lines = append(lines, fmt.Sprintf("%s %s %s = %q", cmd.CommandPath(), name, f.Value.Type(), f.DefValue))
		})
	}
	return append(lines, fmt.Sprint("exit ", exitFine, " fine"), fmt.Sprint("exit ", exitBlocked, " blocked"), fmt.Sprint("exit ", exitError, " error"))
}

// variableLines lists the variables that the source reads by name, and those that the judge asks for.
func variableLines(t *testing.T) (lines []string) {
	if _, err := judge.New(&tollhouse.Policy{}, &judge.Options{Getenv: func(name string) string {
		lines = append(lines, "env "+name)
		return ""
	}}); err != nil {
		t.Fatal(err)
	}
	reads := regexp.MustCompile(`os\.(?:Getenv|LookupEnv)\("(\w+)"(\+?)`)
	forTests := regexp.MustCompile(`test|apilist`)
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || forTests.MatchString(path) {
			return err
		}
		src, err := os.ReadFile(path)
		for _, m := range reads.FindAllStringSubmatch(string(src), -1) {
			lines = append(lines, "env "+m[1]+strings.Replace(m[2], "+", "*", 1))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
