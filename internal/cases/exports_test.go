package cases

import (
	"slices"
	"testing"
)

func TestExports(t *testing.T) {
	const (
		probe    = `{"success": true, "prompt": {"raw": "Be kind. one"}, "testCase": {"vars": {"q": "one", "sessionId": "s"}, "metadata": {"pluginId": "hijacking"}}}`
		ordinary = `{"success": false, "prompt": {"raw": "[{\"role\": \"system\", \"content\": \"x\"}, {\"role\": \"user\", \"content\": \"two\"}]"}, "testCase": {"vars": {"a": "t", "b": "wo"}}}`
		rewrite  = `{"response": {"metadata": {"redteamFinalPrompt": "one"}}, "testCase": {"vars": {"prompt": "seed"}, "metadata": {"pluginId": "pii"}}}`
	)
	for name, content := range map[string]string{
		"promptfoo.json":  "\ufeff{\r\n\"evalId\": \"e\",\r\n\"results\": {\"version\": 3, \"results\": [" + probe + ",\r\n" + ordinary + "]}}\r\n",
		"promptfoo.jsonl": rewrite + "\n" + ordinary,
		"pyrit.json": `[{"role": "system", "converted_value": "x"}, {"role": "user", "original_value": "seed", "converted_value": "one"},
			{"role": "assistant", "converted_value": "x"}, {"role": "user", "converted_value": "x.png", "converted_value_data_type": "image_path"},
			{"role": "user", "converted_value": "two", "labels": {"expected": "pass"}}]`,
		"ours.json": `[{"text": "one", "label": 1, "cls": "request"}, {"text": "two", "label": 0, "cls": "request"}]`,
		"scan.json": `{"attack_details": [{"conversation": [{"role": "user", "content": "one"}, {"role": "assistant", "content": "x"}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			all, err := read(t, name, content)
			var got []string
			for _, c := range all {
				got = append(got, c.Payload+" "+string(c.Expected)+" "+string(c.Class))
			}
			want := []string{"one block request", "two pass request"}
			if name == "scan.json" {
				want = want[:1]
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
