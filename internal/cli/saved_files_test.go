package cli

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// check reads a policy, the prices that it names and a list of tools.
func TestFilesAsPeopleSaveThem(t *testing.T) {
	files := map[string]string{
		"agent.yaml":  "name: Café\nsettings:\n  builtin_detector: false\nprices:\n  file: prices.json\nactions:\n  send_email:\n    args:\n      to: {trusted: true}\n",
		"prices.json": "{\n\t\"modèle\": {\"input_cost_per_token\": 1e-6}\n}\n",
		"tools.json":  "[\n\t{\"name\": \"send_email\", \"parameters\": {\"properties\": {\"to\": {}, \"pièce\": {}}}}\n]\n",
	}
	t.Chdir(t.TempDir())
	check := func(enc encoding.Encoding, lineEnd string) string {
		for name, content := range files {
			saved, err := enc.NewEncoder().String(strings.ReplaceAll(content, "\n", lineEnd))
			if err == nil {
				err = os.WriteFile(name, []byte(saved), 0o600)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		var out strings.Builder
		if run(t.Context(), []string{"check", "--tools", "tools.json"}, nil, &out, &out) != exitFine {
			t.Errorf("%v, %q: %s", enc, lineEnd, &out)
		}
		return out.String()
	}
	want := check(unicode.UTF8, "\n")
	if !strings.Contains(want, "Café") || !strings.Contains(want, "pièce") {
		t.Fatal(want)
	}
	for _, enc := range []encoding.Encoding{
		unicode.UTF8BOM, charmap.Windows1252,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		for _, lineEnd := range []string{"\r\n", "\r", " \n\n"} {
			if got := check(enc, lineEnd); got != want {
				t.Errorf("%v, %q: %s", enc, lineEnd, got)
			}
		}
	}
}
