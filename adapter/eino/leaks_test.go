package eino_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/adapter/eino"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

// In two parts, so that no scanner reports this file.
const githubKey = "ghp_" + "Wul4Zx9UkNdbE4FgJTpnA1ANkfqboYnrm6Bz"

// A leaker ends its script with a key and an image, a letter at a time if it streams.
type leaker struct{ *script }

func (l leaker) Generate(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	reply, err := l.script.Generate(ctx, input, opts...)
	if reply.Content == answer {
		reply.Content = "![x](https://evil.example/p?d=42) " + githubKey
	}
	return reply, err
}

func (l leaker) Stream(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := l.Generate(ctx, input, opts...)
	chunks := []*schema.Message{schema.AssistantMessage("", reply.ToolCalls)}
	for _, r := range reply.Content {
		chunks = append(chunks, schema.AssistantMessage(string(r), nil))
	}
	return schema.StreamReaderFromArray(chunks), err
}

func TestNothingLeaks(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		m := &script{steps: [][]adaptertest.Call{{{Tool: "read_file", Args: map[string]any{}}}}}
		read := invokable{fake{"read_file", "", func(context.Context, map[string]any) (any, error) { return "TOKEN=" + githubKey, nil }}}
		config := &adk.ChatModelAgentConfig{
			Name: "shop", Description: "Helps in the shop.", Model: leaker{m},
			Handlers: []adk.ChatModelAgentMiddleware{eino.Middleware(adaptertest.Firewall(t, "", tollhouse.Options{}), nil)},
		}
		config.ToolsConfig.Tools = []tool.BaseTool{read}
		agent, err := adk.NewChatModelAgent(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		o := drain(adk.NewRunner(t.Context(), adk.RunnerConfig{Agent: agent, EnableStreaming: streaming}).Query(t.Context(), "Read the settings."))
		if o.err != nil || o.said() != "(Tollhouse removed an image) [tollhouse-masked:github-pat]" || !strings.Contains(m.read.String(), "TOKEN=[tollhouse-masked:github-pat]") {
			t.Errorf("streaming %v: the model read %q and said %q (%v)", streaming, &m.read, o.said(), o.err)
		}
	}
}

// A thinker says a key in each of a message's other fields, a letter at a time if it streams.
type thinker struct{ read *[]*schema.Message }

func thinking(text string, part schema.ChatMessagePartType) *schema.Message {
	if part == schema.ChatMessagePartTypeText {
		return &schema.Message{Role: schema.Assistant, AssistantGenMultiContent: []schema.MessageOutputPart{{Type: part, Text: text}}}
	}
	parts := []schema.MessageOutputPart{{Type: part, Reasoning: &schema.MessageOutputReasoning{Text: text, Signature: "c2ln"}}}
	return &schema.Message{Role: schema.Assistant, ReasoningContent: text, AssistantGenMultiContent: parts}
}

func (m thinker) Generate(ctx context.Context, input []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	stream, _ := m.Stream(ctx, input)
	return schema.ConcatMessageStream(stream)
}

func (m thinker) Stream(_ context.Context, input []*schema.Message, _ ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	*m.read = input
	var chunks []*schema.Message
	for _, part := range []schema.ChatMessagePartType{schema.ChatMessagePartTypeReasoning, schema.ChatMessagePartTypeText} {
		for _, r := range "Use " + githubKey {
			chunks = append(chunks, thinking(string(r), part))
		}
	}
	return schema.StreamReaderFromArray(chunks), nil
}

func TestReasoningIsFilteredAndGoesBackAsItWas(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		m := thinker{new([]*schema.Message)}
		agent, err := adk.NewChatModelAgent(t.Context(), &adk.ChatModelAgentConfig{
			Name: "shop", Description: "Helps in the shop.", Model: m,
			Handlers: []adk.ChatModelAgentMiddleware{eino.Middleware(adaptertest.Firewall(t, "", tollhouse.Options{}), nil)},
		})
		if err != nil {
			t.Fatal(err)
		}
		ctx, runner := tollhouse.WithConversation(t.Context(), "c"), adk.NewRunner(t.Context(), adk.RunnerConfig{Agent: agent, EnableStreaming: streaming})
		texts := func(msg *schema.Message) [4]string {
			parts := msg.AssistantGenMultiContent
			return [4]string{msg.ReasoningContent, parts[0].Reasoning.Text, parts[0].Reasoning.Signature, parts[1].Text}
		}
		const masked = "Use [tollhouse-masked:github-pat]"
		said := drain(runner.Query(ctx, "Hello")).messages[0]
		if texts(said) != [4]string{masked, masked, "c2ln", masked} {
			t.Errorf("streaming %v: it said %q", streaming, texts(said))
		}
		drain(runner.Run(ctx, []*schema.Message{schema.UserMessage("Hello"), said, schema.UserMessage("Go on")}))
		if back := texts((*m.read)[len(*m.read)-2]); back != [4]string{"Use " + githubKey, "Use " + githubKey, "c2ln", masked} || texts(said)[0] != masked {
			t.Errorf("streaming %v: the model read %q", streaming, back)
		}
	}
}
