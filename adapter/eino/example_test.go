package eino_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/compose"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/adapter/eino"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func ExampleMiddleware() {
	ctx, chatModel := context.Background(), &script{}
	fw, err := tollhouse.New(nil, nil)
	if err != nil {
		log.Fatal(err)
	}

	guard := eino.Middleware(fw, &eino.Options{Provider: "openai", Model: "gpt-4o"})
	agent, err := adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "shop", Description: "Helps in the shop.", Model: chatModel,
		Handlers: []adk.ChatModelAgentMiddleware{guard},
	})
	if err != nil {
		log.Fatal(err)
	}
	runner := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent})
	events := runner.Query(tollhouse.WithConversation(ctx, "chat-7"), "What does the kettle cost?")

	fmt.Println(drain(events).said())
	// Output: That is all.
}

func ExampleRecorder() {
	ctx := context.Background()
	rec, err := sqlite.Open(ctx, ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(ctx)
	fw, err := tollhouse.New(nil, &tollhouse.Options{Ledger: rec})
	if err != nil {
		log.Fatal(err)
	}
	shout := compose.InvokableLambda(func(_ context.Context, s string) (string, error) { return strings.ToUpper(s), nil })
	graph, err := compose.NewChain[string, string]().AppendLambda(shout, compose.WithNodeKey("shout")).Compile(ctx)
	if err != nil {
		log.Fatal(err)
	}

	ctx = tollhouse.WithConversation(ctx, "order-7")
	out, err := graph.Invoke(ctx, "hello", compose.WithCallbacks(eino.Recorder(fw)))

	if err := rec.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(out, err, rec.Transitions(ctx, "order-7")[0].ToPhase)
	// Output: HELLO <nil> shout
}
