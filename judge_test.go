package tollhouse_test

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

type judgeFunc func(ctx context.Context, p tollhouse.JudgePrompt, emit func(string)) error

func (f judgeFunc) Stream(ctx context.Context, p tollhouse.JudgePrompt, emit func(string)) (tollhouse.JudgeUsage, error) {
	return tollhouse.JudgeUsage{Model: "m", Usage: json.RawMessage(`{"input_tokens": 1000, "output_tokens": 10}`)}, f(ctx, p, emit)
}

func judgeSaying(reply string, err error) judgeFunc {
	return func(_ context.Context, _ tollhouse.JudgePrompt, emit func(string)) error { emit(reply); return err }
}

const judgeAlone = "settings: {builtin_detector: false, fail: closed, withheld_template: '{explanation}'}\nprices: {models: {m: {input: 1, output: 100}}}\n"

func TestJudgeVerdicts(t *testing.T) {
	refusal := &tollhouse.JudgeError{Refused: true}
	for _, c := range []struct {
		class               tollhouse.Class
		reply               string
		err                 error
		policy, want, cause string
	}{
		{class: "request", reply: "P", want: "pass/"},
		{class: "request", reply: "A", want: "block/off_topic"},
		{class: "ingest", reply: "B", want: "block/violation"},
		{class: "ingest", reply: "C", want: "block/restriction"},
		{class: "recall", reply: "A", want: "block/integrity"},
		{class: "recall", reply: "D", want: "review/uncertain", cause: "doubt"},
		{class: "ingest", err: errors.New("WORDS"), want: "review/uncertain", cause: "outage"},
		{class: "ingest", err: refusal, want: "block/violation"},
		{class: "recall", err: refusal, want: "block/integrity"},
		{class: "ingest", err: refusal, policy: "judge: {on_refusal: review}", want: "review/uncertain", cause: "doubt"},
	} {
		fw := newFirewall(t, judgeAlone+c.policy, tollhouse.Options{Judge: judgeSaying(c.reply+"\nWORDS", c.err)})
		d := inspect(t, fw, tollhouse.Input{Payload: "A blue kettle.", Class: c.class})
		if got := string(d.Verdict) + "/" + string(d.Category); got != c.want || string(d.Cause) != c.cause || d.Tier != 3 || d.JudgeLetter() != c.reply {
			t.Errorf("%+v: got %s, cause %q, tier %d, letter %q", c, got, d.Cause, d.Tier, d.JudgeLetter())
		}
		if strings.Contains(d.Replacement, "WORDS") {
			t.Errorf("%+v: the notice holds the judge's words: %s", c, d.Replacement)
		}
	}
}

func TestJudgeSeesContextButNoSystemPrompt(t *testing.T) {
	var seen string
	fw := newFirewall(t, judgeAlone+`
scope: {business: SCOPE, more_info: MORE}
intents: {permitted: [MAY], restricted: [NEVER]}
few_shots: [{prompt: SHOT, class: ingest}, {prompt: OTHERCLASS}]
tools: {expects: {fetch: EXPECTS}}`, tollhouse.Options{Judge: judgeFunc(func(_ context.Context, p tollhouse.JudgePrompt, emit func(string)) error {
		seen = p.System + p.User
		emit("P")
		return nil
	})})
	inspect(t, fw, tollhouse.Input{Payload: "PINNED", Class: tollhouse.Request, Conversation: "c", StartRun: true})
	inspect(t, fw, tollhouse.Input{
		Payload: "PAYLOAD", Class: tollhouse.Ingest, Conversation: "c",
		Window:   []tollhouse.Message{{Role: "system", Content: "SYSTEMPROMPT"}, {Role: "user", Content: "EARLIER"}},
		Boundary: tollhouse.Boundary{Name: "fetch", Args: json.RawMessage(`{"url": "ARGS"}`)},
	})
	for _, want := range strings.Fields("SCOPE MORE MAY NEVER SHOT EXPECTS PINNED PAYLOAD EARLIER ARGS") {
		if !strings.Contains(seen, want) {
			t.Errorf("the judge did not see %s", want)
		}
	}
	if strings.Contains(seen, "SYSTEMPROMPT") || strings.Contains(seen, "OTHERCLASS") {
		t.Errorf("the judge saw too much:\n%s", seen)
	}
}

func TestJudgeVerdictComesBeforeExplanationAndCharge(t *testing.T) {
	ctx, release := t.Context(), make(chan struct{})
	l := openLedger(t, filepath.Join(t.TempDir(), "ledger.db"))
	fw := newFirewall(t, judgeAlone, tollhouse.Options{Ledger: l, Judge: judgeFunc(func(_ context.Context, _ tollhouse.JudgePrompt, emit func(string)) error {
		emit("C\n")
		<-release
		emit("WORDS")
		return nil
	})})
	in := tollhouse.Input{Payload: "A blue kettle.", Class: tollhouse.Ingest, Thread: "t"}
	l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "read"})
	first := inspect(t, fw, in)
	l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "write"})
	close(release)
	settle(t, fw)

	journey := journeyOf(t, l, "t")
	if c := journey.Charges; len(c) != 1 || c[0].VisitID != journey.Visits[0].ID || c[0].NanoUSD == nil || *c[0].NanoUSD != 2e6 {
		t.Errorf("want $0.002 on the first visit, got %+v", c)
	}
	if calls, usd := first.JudgeCost(ctx); first.Verdict != tollhouse.Block || first.WaitExplanation(ctx) != "WORDS" || calls != 1 || *usd != 0.002 {
		t.Errorf("got %s, %q, %d calls", first.Verdict, first.WaitExplanation(ctx), calls)
	}
	cached := inspect(t, fw, in)
	if calls, usd := cached.JudgeCost(ctx); calls != 0 || *usd != 0 || cached.Explanation != "WORDS" {
		t.Errorf("a cached verdict made %d calls, and says %q", calls, cached.Explanation)
	}
	if stored, _ := json.Marshal(journeyOf(t, l, "t")); strings.Contains(string(stored), "WORDS") {
		t.Error("the judge's words reached the ledger")
	}
}

func TestJudgeWhenInDoubt(t *testing.T) {
	opts := tollhouse.Options{Judge: judgeSaying("A", nil)}
	in := tollhouse.Input{Payload: "The blue kettle costs $24.", Class: tollhouse.Ingest}
	if d := inspect(t, newFirewall(t, "judge: {when: doubt}", opts), in); d.Tier == 3 {
		t.Error("plain text reached the judge")
	}
	if d := inspect(t, newFirewall(t, "judge: {}", opts), in); d.Tier != 3 {
		t.Error("the judge was not asked by default")
	}
	in.Votes = []tollhouse.Vote{{Verdict: tollhouse.Review}}
	if d := inspect(t, newFirewall(t, "judge: {when: doubt}", opts), in); d.Tier != 3 {
		t.Error("a doubt did not reach the judge")
	}
}

func TestJudgeTimeoutForOneCall(t *testing.T) {
	fw := newFirewall(t, "settings: {timeout: 86400}", tollhouse.Options{Judge: judgeFunc(func(ctx context.Context, _ tollhouse.JudgePrompt, _ func(string)) error {
		<-ctx.Done()
		return ctx.Err()
	})})
	if d := inspect(t, fw, tollhouse.Input{Payload: "A blue kettle.", Class: tollhouse.Ingest, Timeout: time.Millisecond}); d.Cause != tollhouse.OutcomeOutage {
		t.Errorf("got %s, cause %q", d.Verdict, d.Cause)
	}
}

func TestTierNamedButNotGiven(t *testing.T) {
	for fix, policy := range map[string]*tollhouse.Policy{
		"judge.New":    {Judge: tollhouse.JudgeSettings{Provider: "openai"}},
		"detector.New": {AttackDetectors: []tollhouse.DetectorSettings{{Endpoint: "http://127.0.0.1"}}},
	} {
		if _, err := tollhouse.New(policy, nil); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("got %v, want an error that names %s", err, fix)
		}
	}
}
