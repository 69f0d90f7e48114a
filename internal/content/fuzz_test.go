package content

import (
	"slices"
	"testing"
)

func FuzzInfer(f *testing.F) {
	f.Add("mcp__hub__getPullRequest", "A mail. More.", `{"paths": ["a\\\\SKILL.md"], "cmd": ["bash", "-lc", "sed -n 1,5p a.eml"]}`)
	f.Fuzz(func(t *testing.T, name, expects, args string) {
		if kind := Infer(name, expects, []byte(args)); !slices.Contains([]string{"", Data, Page, Message, Instructions}, kind) {
			t.Fatalf("got %q", kind)
		}
	})
}
