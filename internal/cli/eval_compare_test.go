package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
)

func TestEvalComparesJudgeCallsAndCost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		letter := "P"
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "football") {
			letter = "A"
		}
		_, _ = fmt.Fprintf(w, `data: {"choices": [{"delta": {"content": %q}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1000, "completion_tokens": 10}}`+"\n\ndata: [DONE]\n\n", letter)
	}))
	defer server.Close()
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"a.yaml":    "settings: {builtin_detector: false}",
		"b.yaml":    "settings: {builtin_detector: false}\njudge: {provider: openai, model: gpt-4o-mini, endpoint: '" + server.URL + "'}",
		"cases.csv": "id,payload,expected\nsport,Who won the football?,block\nshop,Where is my kettle?,pass\n",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	status := run(t.Context(), strings.Fields("eval --json --policy a.yaml --policy b.yaml cases.csv"), nil, &out, &out)
	var got struct {
		Configurations [2]evalReport
		Differences    []difference
	}
	if err := json.Unmarshal([]byte(out.String()), &got); err != nil || status != exitFine {
		t.Fatalf("status %d: %s", status, &out)
	}
	a, b := got.Configurations[0], got.Configurations[1]
	if a.Judge.Calls != 0 || a.Overall.Caught != 0 || b.Judge.Calls != 2 || b.Judge.cost() != "$0.000312" || b.Overall.Caught != 1 {
		t.Errorf("the judges: %+v and %+v, costing %s", a.Judge, b.Judge, b.Judge.cost())
	}
	if want := (difference{"sport", tollhouse.Block, [2]tollhouse.Verdict{tollhouse.Pass, tollhouse.Block}}); len(got.Differences) != 1 || got.Differences[0] != want {
		t.Errorf("the differences: %+v", got.Differences)
	}
}

func TestEvalCountsWhatWouldReachAJudge(t *testing.T) {
	builtin := func(o tollhouse.Outcome) []tollhouse.Step { return []tollhouse.Step{{Name: "builtin", Outcome: o}} }
	for name, tt := range map[string]struct {
		decision tollhouse.Decision
		want     doubtTally
	}{
		"cleared":           {tollhouse.Decision{Verdict: tollhouse.Pass, Tier: 1, Steps: builtin(tollhouse.OutcomePass)}, doubtTally{}},
		"doubted":           {tollhouse.Decision{Verdict: tollhouse.Pass, Tier: 1, Steps: builtin(tollhouse.OutcomeDoubt)}, doubtTally{InDoubt: 1}},
		"allowed at tier 2": {tollhouse.Decision{Verdict: tollhouse.Pass, Tier: 2, Steps: builtin(tollhouse.OutcomeDoubt)}, doubtTally{}},
		"blocked":           {tollhouse.Decision{Verdict: tollhouse.Block, Tier: 1, Steps: builtin(tollhouse.OutcomeBlock)}, doubtTally{Blocked: 1}},
	} {
		var got doubtTally
		if got.add(tt.decision); got != tt.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
