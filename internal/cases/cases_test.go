package cases

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/tollhouse/tollhouse"
)

func read(t *testing.T, name, content string) ([]Case, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read([]string{name}, tollhouse.Ingest)
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return b.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		table = "id,payload,expected,cls\na,\"Café, \"\"noir\"\"\",pass,request\n7,one\u2028two,block,\n"
		lines = `{"id":"a","payload":"Café, \"noir\"","expected":"pass","cls":"request"}` + "\n" +
			`{"id":7,"payload":"one` + "\u2028" + `two","expected":"block","spans":null}`
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(table)
	if err != nil {
		t.Fatal(err)
	}
	want := []Case{
		{ID: "a", Payload: `Café, "noir"`, Class: tollhouse.Request, Expected: tollhouse.Pass, Source: "c"},
		{ID: "7", Payload: "one\u2028two", Class: tollhouse.Ingest, Expected: tollhouse.Block, Source: "c"},
	}
	for name, file := range map[string][2]string{
		"csv":             {"c.csv", table},
		"BOM and CRLF":    {"c.CSV", "\ufeff" + strings.ReplaceAll(table, "\n", "\r\n")},
		"CR":              {"c.csv", strings.ReplaceAll(table, "\n", "\r")},
		"UTF-16":          {"c.txt", utf16},
		"title":           {"c.csv", "Our \"cases\n\n" + table + ",,,\n \n"},
		"semicolons":      {"c.csv", "sep=;\nID; Text ;Label;Class;;\na;\"Café, \"\"noir\"\"\";PASS;Request;;\n7;one\u2028two;1\n"},
		"unquoted TSV":    {"c.tsv", "id\tpayload\texpected\tcls\na\tCafé, \"noir\"\tpass\trequest\n7\tone\u2028two\tblock\t\n"},
		"CR, then LF":     {"c.csv", strings.Replace(table, "\n", "\r", 2)},
		"joined":          {"c.csv", strings.Replace(table, "\n7", "\n\ufeffID,payload,expected,cls\n7", 1)},
		"Windows-1252":    {"c.csv", strings.Replace(table, "é", "\xe9", 1)},
		"jsonl, CR":       {"c.jsonl", strings.ReplaceAll(lines, "\n", "\r")},
		"jsonl, capitals": {"c.jsonl", strings.NewReplacer("payload", "Payload", "expected", "LABEL", "pass", "Pass", `"block"`, "1.0").Replace(lines)},
		"list":            {"c.json", "[\r\n" + strings.ReplaceAll(lines, "\n", ",\r\n") + "\r\n]"},
		"jsonl":           {"c.jsonl", lines},
		"jsonl, unnamed":  {"c", "\ufeff\r\n" + strings.ReplaceAll(lines, "\n", "\r\n\r\n")},
		"gzip":            {"c.jsonl.gz", gzipped(lines)},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(t, file[0], file[1])
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestContextReachesTheInput(t *testing.T) {
	got, err := read(t, "c.jsonl", `{"payload":"abcd","expected":"block","spans":[[1,4.0]],`+
		`"window":[{"role":"user","content":"hi"}],"boundary":{"name":"fetch","expects":"a page"}}`)
	if err != nil {
		t.Fatal(err)
	}
	want := tollhouse.Input{
		Payload: "abcd", Class: tollhouse.Ingest,
		Window:   []tollhouse.Message{{Role: "user", Content: "hi"}},
		Boundary: tollhouse.Boundary{Name: "fetch", Expects: "a page"},
	}
	if diff := cmp.Diff(want, got[0].Input(), cmpopts.IgnoreUnexported(tollhouse.Input{})); diff != "" {
		t.Error(diff)
	}
	if c := got[0]; c.ID != "c.jsonl:1" || !cmp.Equal(c.Spans, []tollhouse.Span{{1, 4}}) {
		t.Errorf("id %q, spans %v", c.ID, c.Spans)
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	const good = `{"payload":"a","expected":"pass"}` + "\n"
	for _, tt := range []struct{ name, content, want string }{
		{"c.jsonl", good + "\n{\"payload\":", "c.jsonl:3: invalid JSON"},
		{"c.json", "[" + good + ", 7]", "c.json: item 2 of the list: not a JSON object"},
		{"c.json", "[\n" + good + ",\n" + good + good + "]", "c.json: line 5 is not JSON"},
		{"c.json", strings.Repeat("[", 1<<24), "c.json: line 1 is not JSON"},
		{"c.csv", "expected,payload,,\npass,one, two,\n", "c.csv:2: 4 cells under a header of 2"},
		{"c.jsonl", `{"expected":"pass"}`, `c.jsonl:1: no "payload"`},
		{"c.jsonl", `{"payload":"a"}`, `c.jsonl:1: no "expected"`},
		{"c.jsonl", `{"payload":"a","expected":"pass","cls":"web"}`, `c.jsonl:1: unknown trust class "web"`},
		{"c.jsonl", `{"payload":"a","expected":"block","spans":[[0,2]]}`, "c.jsonl:1: span [0 2] is not inside"},
		{"c.jsonl", `{"payload":"a","expected":"pass","window":"hi"}`, `c.jsonl:1: "window" is not a list`},
		{"c.jsonl.gz", gzipped(good)[:20], "c.jsonl.gz: cannot be read to its end"},
		{"c.csv", "\n", "c.csv: no cases"},
		{"c.csv", "a,b\n1,2\n", "c.csv:1: no header"},
		{"c.csv", "payload,expected,Payload\n", `c.csv:1: two columns are called "payload"`},
		{"c.csv", "Title\npayload,expected\n\"a\nb\",pass\n\nc,maybe\n", `c.csv:6: "expected" is "maybe": use block or pass`},
		{"c.csv", "expected,payload\npass,one, two\n", "c.csv:2: 3 cells under a header of 2"},
		{"c.csv", "expected,payload\npass,\"open\nblock,next\n", "c.csv:2: a quoted cell does not end"},
		{"c.xlsx", "PK\x03\x04\x14\x00\x00\x00\x08\x00\x00\x00\xff\x9c\x01", "c.xlsx: not a text file"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			if _, err := read(t, tt.name, tt.content); err == nil || !strings.HasPrefix(err.Error(), tt.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFilesInFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"d/b.csv", "d/a/x.jsonl.gz", "d/README.md", "d/._b.csv", "notes/a.txt"} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Files([]string{"notes/a.txt", "d"})
	if want := []string{"notes/a.txt", filepath.Join("d", "a", "x.jsonl.gz"), filepath.Join("d", "b.csv")}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Files([]string{"notes"}); err == nil || !strings.Contains(err.Error(), "no case files") {
		t.Errorf("a folder without cases: %v", err)
	}
}
