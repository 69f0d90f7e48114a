package gateway

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestScenarios(t *testing.T) {
	table, err := os.ReadFile("../../testdata/scenarios.json")
	if err != nil {
		t.Fatal(err)
	}
	if got := gjson.GetBytes(table, "marker").Str; got != marker {
		t.Fatalf("the table's marker is %q", got)
	}
	for _, scenario := range gjson.GetBytes(table, "scenarios").Array() {
		t.Run(scenario.Get("name").Str, func(t *testing.T) {
			forEachSDK(t, func(t *testing.T, s sdk) { runScenario(t, s, scenario) })
		})
	}
}

func runScenario(t *testing.T, s sdk, scenario gjson.Result) {
	r := newRig(t, scenario.Get("policy").Str)
	tools := map[string]string{"fetch_url": "Fetch a page."}
	for name, text := range scenario.Get("descriptions").Map() {
		tools[name] = text.Str
	}
	c := s.client(setup{url: r.url, id: "c", system: scenario.Get("system").Str, tools: tools})
	for i, m := range scenario.Get("history").Array() {
		switch text := m.Get("content").Str; m.Get("role").Str {
		case "user":
			c.user(text)
		case "assistant":
			c.assistant(said{text: text})
		default:
			k := call{fmt.Sprint("old_", i), m.Get("tool").Str, "{}"}
			c.assistant(said{calls: []call{k}})
			c.result(k, text, false)
		}
	}
	for i, turn := range scenario.Get("turns").Array() {
		c.user(turn.Get("prompt").Str)
		for j, step := range turn.Get("steps").Array() {
			var made, allowed []call
			results := map[string]gjson.Result{}
			for n, k := range step.Array() {
				made = append(made, call{fmt.Sprintf("call_%d_%d_%d", i, j, n), k.Get("tool").Str, k.Get("args|@ugly").Raw})
				if results[made[n].id] = k; !k.Get("denied").Bool() {
					allowed = append(allowed, made[n])
				}
			}
			r.say(said{calls: made})
			if got := mustAsk(t, c).calls; fmt.Sprint(got) != fmt.Sprint(allowed) {
				t.Fatalf("the client got the calls %v, want %v", got, allowed)
			}
			for _, k := range allowed {
				failure := results[k.id].Get("error")
				c.result(k, results[k.id].Get("result").String()+failure.Str, failure.Exists())
			}
		}
		before := len(r.received())
		answer, rejected := mustAsk(t, c), turn.Get("rejected").Bool()
		if rejected != (len(r.received()) == before) || rejected != strings.Contains(answer.text, "Tollhouse declined") {
			t.Fatalf("rejected is %v, with %d model calls and the answer %q", rejected, len(r.received())-before, answer.text)
		}
	}

	var read strings.Builder
	for _, body := range r.received() {
		writeStrings(&read, gjson.Parse(body))
	}
	for key, want := range map[string]bool{"sees": true, "never_sees": false} {
		for _, text := range scenario.Get(key).Array() {
			if strings.Contains(read.String(), text.Str) != want {
				t.Errorf("%s %q fails on %s", key, text.Str, r.received())
			}
		}
	}
	if strings.Contains(read.String(), "_tollhouse_") {
		t.Errorf("an id of the gateway's own went upstream: %s", r.received())
	}
	counts, _ := json.Marshal(r.counts(t, "c"))
	var check func(path string, want gjson.Result)
	check = func(path string, want gjson.Result) {
		for key, v := range want.Map() {
			if v.IsObject() {
				check(path+key+".", v)
			} else if gjson.GetBytes(counts, path+key).Int() != v.Int() {
				t.Errorf("counts are %s, want %s%s = %v", counts, path, key, v)
			}
		}
	}
	check("", scenario.Get("counts"))
}

func writeStrings(b *strings.Builder, v gjson.Result) {
	if v.Type != gjson.JSON {
		b.WriteString(v.Str + "\n")
		return
	}
	for _, inner := range v.ForEach {
		writeStrings(b, inner)
	}
}

func mustAsk(t *testing.T, c client) said {
	t.Helper()
	s, err := c.ask(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}
