// Package anthropic is a judge's model behind Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/outbound"
	"github.com/tollhouse/tollhouse/judge/internal/wire"
)

// Config chooses a model. Nothing is read from the environment.
type Config struct {
	APIKey, Model string
	// Endpoint is the base URL. Empty means https://api.anthropic.com.
	Endpoint string
}

type model struct {
	name     string
	endpoint *wire.Endpoint
}

// New checks c and makes no call.
func New(c Config) (tollhouse.JudgeModel, error) {
	if c.Model == "" {
		return nil, errors.New("no model is named: name one, such as claude-haiku-4-5")
	}
	u, err := outbound.ParseURL(cmp.Or(c.Endpoint, "https://api.anthropic.com"))
	if err = cmp.Or(err, wire.CheckKey(c.APIKey)); err != nil {
		return nil, err
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1")
	return &model{name: c.Model, endpoint: &wire.Endpoint{
		URL: u.JoinPath("v1/messages"), Key: c.APIKey,
		Header:   http.Header{"X-Api-Key": {c.APIKey}, "Anthropic-Version": {"2023-06-01"}},
		Optional: map[string]string{"temperature": ""},
	}}, nil
}

func (m *model) Stream(ctx context.Context, p tollhouse.JudgePrompt, emit func(string)) (tollhouse.JudgeUsage, error) {
	body := map[string]any{
		"model": m.name, "system": p.System, "messages": []map[string]string{{"role": "user", "content": p.User}},
		"stream": true, "temperature": 0, "max_tokens": p.MaxTokens + wire.ReasoningTokens, // Some models think unasked.
	}
	used := tollhouse.JudgeUsage{Provider: "anthropic", Model: m.name}
	// Counts are running totals, and a later event leaves out those that did not change.
	counts := map[string]json.RawMessage{}
	count := func(usage gjson.Result) {
		for name, value := range usage.Map() {
			if value.Type != gjson.Null {
				counts[name] = json.RawMessage(value.Raw)
			}
		}
	}
	var stop string
	err := m.endpoint.Stream(ctx, body, func(event gjson.Result) bool {
		switch event.Get("type").Str {
		case "message_start":
			used.Model = cmp.Or(event.Get("message.model").Str, used.Model)
			count(event.Get("message.usage"))
		case "content_block_delta":
			if text := event.Get("delta.text").Str; text != "" {
				emit(text)
			}
		case "message_delta":
			count(event.Get("usage"))
			stop = event.Get("delta.stop_reason").Str
		case "message_stop":
			return true
		}
		return stop != ""
	})
	if len(counts) > 0 {
		used.Usage, _ = json.Marshal(counts) // Each value came from valid JSON.
	}
	if stop == "refusal" {
		err = wire.Refused()
	}
	return used, err
}
