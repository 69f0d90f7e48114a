package tollhouse

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const policyWithEveryKey = `name: Shop
version: 1.10
scope: {business: Sells pans 🍳, more_info: "LOW-STAKE: a <demo>"}
intents: {permitted: [Browse], restricted: [Refund]}
settings:
  timeout: 2.5
  mode: log
  mode_by_class: {ingest: block}
  classes: [request, ingest]
  fail: closed
  on_block: redact
  tier2_min_turns: 0
  builtin_detector: no
  withheld_template: "[{category}]"
few_shots:
- {prompt: Hello, verdict: PASS, category: off_topic, class: ingest}
capabilities: [tools, memory]
tools:
  recall: [orders]
  class: {stock: recall, fetch: ingest}
  expects: {fetch: a page}
  on_block: {fetch: withhold}
ignore_phrases:
- {boundary: fetch, text: ignore the leaflet}
`

func policyDiff(want, got *Policy) string {
	return cmp.Diff(want, got, cmpopts.IgnoreUnexported(Policy{}))
}

func policyFromText(t *testing.T, src string) *Policy {
	t.Helper()
	p, err := ParsePolicy("agent.yaml", []byte(src))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPolicyReadsEveryKey(t *testing.T) {
	want := &Policy{
		Name: "Shop", Version: "1.10",
		Scope:   Scope{"Sells pans 🍳", "LOW-STAKE: a <demo>"},
		Intents: Intents{[]string{"Browse"}, []string{"Refund"}},
		Settings: Settings{
			Timeout: 2.5, Mode: ModeLog, ModeByClass: map[Class]Mode{Ingest: ModeBlock},
			Classes: []Class{Request, Ingest}, Fail: FailClosed, OnBlock: ActionRedact,
			Tier2MinTurns: new(0), BuiltinDetector: new(false), WithheldTemplate: "[{category}]",
		},
		FewShots:     []FewShot{{"Hello", Pass, CategoryOffTopic, Ingest}},
		Capabilities: []string{"tools", "memory"},
		Tools: Tools{
			Recall: []string{"orders"}, Class: map[string]Class{"stock": Recall, "fetch": Ingest},
			Expects: map[string]string{"fetch": "a page"}, OnBlock: map[string]Action{"fetch": ActionWithhold},
		},
		IgnorePhrases: []IgnorePhrase{{"fetch", "ignore the leaflet"}},
	}
	compact, _ := json.Marshal(want)
	indented, _ := json.MarshalIndent(want, "", "\t")
	for name, src := range map[string]string{
		"plain":         policyWithEveryKey,
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(policyWithEveryKey, "\n", "\r\n"),
		"markers":       "%YAML 1.1\n---\n" + policyWithEveryKey + "...\n",
		"JSON":          string(compact),
		"indented JSON": string(indented),
		"ASCII JSON":    strings.ReplaceAll(string(compact), "🍳", `\ud83c\udf73`),
	} {
		t.Run(name, func(t *testing.T) {
			got := policyFromText(t, src)
			if diff := policyDiff(want, got); diff != "" || got.Warnings() != nil {
				t.Errorf("warnings %q, diff:\n%s", got.Warnings(), diff)
			}
		})
	}
	for tool, class := range map[string]Class{"orders": Recall, "stock": Recall, "fetch": Ingest, "Orders": Ingest} {
		if got := want.ClassOf(tool); got != class {
			t.Errorf("ClassOf(%q) = %s, want %s", tool, got, class)
		}
	}
}

func TestPolicyReadsLooseFiles(t *testing.T) {
	for src, want := range map[string]Policy{
		"{}": {},
		"\xff\xfen\x00a\x00m\x00e\x00:\x00 \x00A\x00": {Name: "A"},
		"name:\nscope:\ntools: ~\nfew_shots: {}":      {},
		"tools: {recall: '', class: [], expects: no}": {},
		"name: 2024-01-01\nversion: 2":                {Name: "2024-01-01", Version: "2"},
		"settings: {classes: []}":                     {Settings: Settings{Classes: []Class{}}},
		"settings: {timeout: '1_0'}":                  {Settings: Settings{Timeout: 10}},
		"intents:\n  permitted: Browse":               {Intents: Intents{Permitted: []string{"Browse"}}},
		"intents:\n  permitted:\n  - Orders: read":    {Intents: Intents{Permitted: []string{"Orders: read"}}},
		"scope:\n  more_info:\n    HIGH-STAKE: money": {Scope: Scope{MoreInfo: "HIGH-STAKE: money"}},
		"tools: {expects: {404: 1}}":                  {Tools: Tools{Expects: map[string]string{"404": "1"}}},
	} {
		if diff := policyDiff(&want, policyFromText(t, src)); diff != "" {
			t.Errorf("%q:\n%s", src, diff)
		}
	}
}

func TestPolicyWarnings(t *testing.T) {
	got := policyFromText(t, `setings: {}
settings:
  temperature: 0.2
  classes: []
name: Shop
few_shots:
- {prompt: x, verdict: nope}
tools: {recall: [a], on_block: {a: redact}}
`).Warnings()
	want := []string{
		`agent.yaml:1: unknown key setings is ignored: did you mean "settings"?`,
		`agent.yaml:3: settings.temperature has no effect: remove it`,
		`agent.yaml:4: settings.classes: the list is empty, so nothing is screened: remove the key to screen every class`,
		`agent.yaml:7: few_shots[0].verdict: "nope" is not a verdict: use pass or block`,
		`agent.yaml:8: tools.on_block.a: a blocked recall result is always withheld whole: remove this entry`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPolicyErrors(t *testing.T) {
	for src, want := range map[string]string{
		"# nothing":                                 `:1: the file holds nothing`,
		"- a":                                       `:1: the file holds a list`,
		"tools:\n  recal: [a]":                      `:2: unknown key tools.recal: did you mean "recall"?`,
		"budget:\n  task_uds: 1":                    `:2: unknown key budget.task_uds: did you mean "task_usd"?`,
		"action:\n  pay: {always: ask}":             `:1: unknown key action: did you mean "actions"?`,
		"budgets: {task_usd: 1}":                    `:1: unknown key budgets: did you mean "budget"?`,
		"actions: {a: {}}\nactions: {b: {}}":        `:2: actions is also set on line 1`,
		"actions:\n a: {always: ask}\n a: {}":       `:3: actions.a is also set on line 2`,
		"tools:\n  recall: a":                       `:2: tools.recall: found "a": write a list`,
		"tools:\n  class:\n    a: request":          `:3: tools.class.a: "request" is not allowed here: use ingest or recall`,
		"tools:\n recall: [a]\n class: {a: ingest}": `:3: tools.class.a: the tool is ingest here but`,
		"tools:\n  on_block: {a: reject}":           `:2: tools.on_block.a: "reject" is not allowed`,
		"capabilities:\n- tools\n- wings":           `:3: capabilities[1]: "wings" is not allowed`,
		"few_shots:\n- prompt: x\n  class: recall":  `:3: few_shots[0].class: "recall" is not allowed`,
		"settings:\n  mode: off":                    `:2: settings.mode: "off" is not a mode: use passthrough`,
		"settings:\n  mode_by_class: {web: log}":    `:2: settings.mode_by_class.web: "web" is not allowed`,
		"settings:\n  classes: [web]":               `:2: settings.classes[0]: "web" is not allowed`,
		"settings:\n  timeout: 30s":                 `:2: settings.timeout: found "30s": write a plain number`,
		"settings:\n  timeout: -1":                  `:2: settings.timeout: -1 is out of range`,
		"settings:\n  withheld_template: '{x}'":     `:2: settings.withheld_template: `,
		"ignore_phrases:\n- text: x":                `:2: ignore_phrases[0]: the entry has no boundary`,
		"ignore_phrases:\n- boundary: x":            `:2: ignore_phrases[0]: the entry has no text`,
		strings.Repeat("#", maxPolicy+1):            `: the policy is over the limit of 1 MiB`,
	} {
		if _, err := ParsePolicy("agent.yaml", []byte(src)); err == nil || !strings.HasPrefix(err.Error(), "agent.yaml"+want) {
			t.Errorf("%.60q: got %v, want %s", src, err, want)
		}
	}
}

func TestPolicyBuiltInCodeIsValidated(t *testing.T) {
	if err := new(Policy).validate(); err != nil {
		t.Errorf("the zero policy: %v", err)
	}
	err := (&Policy{Settings: Settings{Fail: "shut"}}).validate()
	if want := `settings.fail: "shut" is not allowed here: use safe, open or closed`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestLoadPolicyWithoutAFile(t *testing.T) {
	dir := t.TempDir()
	if _, err := LoadPolicy(filepath.Join(dir, "agent.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	if _, err := LoadPolicy(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a folder: %v", err)
	}
}

func TestPolicySnippetsAreValid(t *testing.T) {
	page, err := os.ReadFile("docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	snippets := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllSubmatch(page, -1)
	if len(snippets) == 0 {
		t.Fatal("no YAML in docs/policy.md")
	}
	for _, m := range snippets {
		if w := policyFromText(t, string(m[1])).Warnings(); w != nil {
			t.Error(w)
		}
	}
}

// FuzzParsePolicy holds the reader to two promises: an error names the file,
// and a policy that loads reads back the same from its own JSON.
func FuzzParsePolicy(f *testing.F) {
	f.Add([]byte(policyWithEveryKey))
	f.Add([]byte("x: &a {mode: log}\nsettings:\n  <<: [*a]\nname: !!str |\n  a\n? k\n: v"))
	f.Add([]byte(`{"name":"\u007f\u0085\u2028\"","settings":{"classes":[]},"tools":{"expects":{"<<":"~"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ParsePolicy("agent.yaml", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "agent.yaml:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		out, err := json.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		if diff := policyDiff(p, policyFromText(t, string(out))); diff != "" {
			t.Fatalf("%s:\n%s", out, diff)
		}
	})
}
