package eino_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/adapter/eino"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

const inbox = "actions: {pay: {always: ask}}\nreview: {keep: 1h, approvals: inbox, wait: "

func TestACallWaitsForItsReviewer(t *testing.T) {
	for said, want := range map[string]int{"approve": 1, "reject": 0} {
		fw, paid := recorded(t, inbox+"1h}"), 0
		m, tools := payer(&paid)
		var reviewer sync.WaitGroup
		reviewer.Go(func() { adaptertest.Answer(t, fw, said) })
		runner := adk.NewRunner(t.Context(), adk.RunnerConfig{Agent: newAgent(t, m, "", tools, eino.Middleware(fw, nil))})
		if o := drain(runner.Query(t.Context(), "Pay it.")); o.said() != answer || paid != want {
			t.Errorf("%s: paid %d times: %+v", said, paid, o)
		}
		reviewer.Wait()
	}
}

func TestAnInterruptedCallPassesOnTheReviewersWordAlone(t *testing.T) {
	for reviewed, want := range map[bool]int{true: 1, false: 0} {
		fw, paid := recorded(t, inbox+"0s}"), 0
		m, tools := payer(&paid)
		ctx := tollhouse.WithConversation(t.Context(), "c")
		agent := newAgent(t, m, "", tools, eino.Middleware(fw, &eino.Options{Ask: true}))
		runner := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, CheckPointStore: &checkpoints{}})
		o := drain(runner.Query(ctx, "Pay it.", adk.WithCheckPointID("1")))
		if o.interrupt == nil {
			t.Fatalf("paid %d times: %+v", paid, o)
		} else if reviewed {
			adaptertest.Answer(t, fw, "approve")
		}
		events, err := runner.ResumeWithParams(ctx, "1", &adk.ResumeParams{Targets: map[string]any{o.interrupt.ID: true}})
		if err != nil {
			t.Fatal(err)
		}
		if o = drain(events); o.err != nil || paid != want {
			t.Errorf("reviewed=%v: paid %d times: %+v", reviewed, paid, o)
		}
	}
}

func TestAReleasedResultIsReadWhenTheTaskRunsAgain(t *testing.T) {
	fw := recorded(t, "review: {keep: 1h}")
	tools := []tool.BaseTool{invokable{fake{name: "fetch_url", run: func(context.Context, map[string]any) (any, error) { return adaptertest.Injection, nil }}}}
	reads := func() bool {
		m := &script{steps: [][]adaptertest.Call{{{Tool: "fetch_url", Args: map[string]any{}}}}}
		drain(adk.NewRunner(t.Context(), adk.RunnerConfig{Agent: newAgent(t, m, "", tools, eino.Middleware(fw, nil))}).Query(t.Context(), "Read it."))
		return strings.Contains(m.read.String(), adaptertest.Injection)
	}
	if reads() {
		t.Fatal("the page was not withheld")
	}
	if adaptertest.Answer(t, fw, "false_alarm"); !reads() {
		t.Error("the page is still withheld")
	}
}
