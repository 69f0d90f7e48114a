package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
)

const theirs = `{
  "model": "opus",
  "hooks": {
    "Stop": [
      {
        "hooks": [
          {
            "command": "make fmt && say 'done'"
          }
        ]
      }
    ]
  }
}
`

func TestAttachKeepsTheRestAndDetachUndoesIt(t *testing.T) {
	for _, before := range []string{
		"{}\n", theirs, "{\n\t\"z\": 1e3,\n\t\"a\": \"<hooks>\"\n}", "// Mine.\r\n{\r\n  /* \"hooks\": 1 */ \"a\": [1,], // So.\r\n}\r\n",
	} {
		dir := t.TempDir()
		file, link := filepath.Join(dir, "kept.json"), filepath.Join(dir, "settings.json")
		if os.WriteFile(file, []byte(before), 0o640) != nil || os.Symlink(file, link) != nil {
			t.Skip("no links here")
		}
		moved, c := Command{Program: "/old/tollhouse"}, Command{Program: "/my bin/tollhouse", Flags: []string{"--policy", "/it's.yaml"}}
		for i, step := range []Command{moved, c, c} {
			if e, err := claudeCode.Attach(link, step); err != nil || e.Changed != (i < 2) {
				t.Fatalf("%q, step %d: %+v, %v", before, i, e, err)
			}
		}
		data, _ := os.ReadFile(file)
		const want = `'/my bin/tollhouse' hook claude-code PreToolUse --policy "/it's.yaml" || exit 2`
		if got := gjson.GetBytes(pretty.Spec(data), "hooks.PreToolUse.#.hooks.0.command").Array(); len(got) != 1 || got[0].Str != want || !gjson.ValidBytes(pretty.Spec(data)) {
			t.Errorf("%q became %s", before, data)
		}
		if _, err := claudeCode.Detach(link, c); err != nil {
			t.Fatal(err)
		}
		info, _ := os.Stat(file)
		if data, _ = os.ReadFile(file); string(data) != before || info.Mode().Perm() != 0o640 {
			t.Errorf("%q came back as %q, with mode %v", before, data, info.Mode())
		}
	}
}

func TestCommentsAmongTheHooksAreKept(t *testing.T) {
	file, c := filepath.Join(t.TempDir(), "settings.json"), Command{Program: "tollhouse"}
	comments := []string{`// "Stop": [{"command": "make fmt"}],`, "/* Ask Ren first.\n */", "/**/"}
	_ = os.WriteFile(file, []byte("{\n  \"\\u0068ooks\": {\n"+strings.Join(comments, "\n")+"\n  },\n  \"a\": \"//\"\n}\n"), 0o600)
	for i, edit := range []func(string, Command) (Edit, error){gemini.Attach, gemini.Detach} {
		_, err := edit(file, c)
		data, _ := os.ReadFile(file)
		plain := uncommented(string(data))
		if err != nil || !gjson.Valid(plain) || gjson.Get(plain, "a").Str != "//" || gjson.Get(plain, "hooks").Exists() != (i == 0) {
			t.Fatalf("%v: %s", err, data)
		}
		for _, comment := range comments {
			if strings.Count(string(data), comment) != 1 {
				t.Errorf("%s is lost from %s", comment, data)
			}
		}
	}
	_ = os.WriteFile(file, []byte("{\n/* a\n b */\n\"a\" 1}"), 0o600)
	if _, err := gemini.Attach(file, c); err == nil || !strings.Contains(err.Error(), "line 4") {
		t.Errorf("the error names no line: %v", err)
	}
}

func TestDamagedSettingsAreLeftAlone(t *testing.T) {
	for _, before := range []string{`{"a": `, `[]`, `null`, `{"hooks": []}`, `{"hooks": {"Stop": 1}}`, `{"hooks": {}, "hooks": {}}`, `{"hooks": {"Stop": [], "Stop": []}}`} {
		file := filepath.Join(t.TempDir(), "settings.json")
		_ = os.WriteFile(file, []byte(before), 0o600)
		_, err := claudeCode.Attach(file, Command{Program: "tollhouse"})
		if data, _ := os.ReadFile(file); err == nil || !strings.Contains(err.Error(), file) || string(data) != before {
			t.Errorf("%q became %q, with the error %v", before, data, err)
		}
	}
}
