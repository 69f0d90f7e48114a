package cases

import (
	"encoding/csv"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tollhouse/tollhouse"
)

// FuzzCases takes its input first as a whole file, which gives sound cases or an
// error that names it, and then as a payload, which every format gives back.
func FuzzCases(f *testing.F) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	for _, seed := range []string{
		"Title\r\nsep=;\nText;Label;spans\n\"a;\"\"b\";1;[[0,2]]\n\nc\"d;pass\n",
		`{"payload":"abcd","expected":"block","spans":[[1,4]],"window":[{"role":"user"}],"boundary":{"name":"f"}}` + "\n{}",
		`{"results":{"results":[{"prompt":{"raw":"[{\"role\":\"user\",\"content\":\"a\"}]"},"testCase":{"vars":{"q":"a"}}}]}}`,
		`[{"role":"user","converted_value":"a"},{"conversation":[{"role":"user","content":"b"}]}]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if !utf8.ValidString(input) {
			return // The file has been decoded by now.
		}
		for _, name := range []string{"c.csv", "c.jsonl", "c"} {
			cases, err := parse(name, input, tollhouse.Ingest)
			if (err == nil) == (len(cases) == 0) || err != nil && !strings.HasPrefix(err.Error(), name+":") {
				t.Fatalf("%s: %d cases, %v", name, len(cases), err)
			}
			for _, c := range cases {
				if c.ID == "" || c.Class.Validate() != nil || c.Expected != tollhouse.Pass && c.Expected != tollhouse.Block {
					t.Fatalf("%s: %+v", name, c)
				}
				for _, s := range c.Spans {
					_ = c.Payload[s[0]:s[1]]
				}
			}
		}

		check := func(name, file, want string) {
			if cases, err := parse(name, file, tollhouse.Ingest); err != nil || len(cases) != 2 || cases[0].Payload != want || cases[1].Payload != want {
				t.Fatalf("%s holding %q: %+v, %v", name, file, cases, err)
			}
		}
		line, _ := json.Marshal(map[string]string{"payload": input, "expected": "pass"})
		check("c.jsonl", string(line)+"\n"+string(line), input)
		check("c.json", "["+string(line)+",\n"+string(line)+"]", input)
		for _, separator := range ",;\t" {
			var table strings.Builder
			w := csv.NewWriter(&table)
			w.Comma = separator
			_ = w.WriteAll([][]string{{"payload", "expected"}, {input, "pass"}, {input, "block"}})
			check("c.csv", table.String(), strings.ReplaceAll(input, "\r\n", "\n"))
		}
	})
}
