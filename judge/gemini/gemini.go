// Package gemini is a judge's model behind Google's Gemini API.
package gemini

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/outbound"
	"github.com/tollhouse/tollhouse/judge/internal/wire"
)

// Config chooses a model. Nothing is read from the environment.
type Config struct {
	APIKey, Model string
	// Endpoint is the base URL. Empty means https://generativelanguage.googleapis.com.
	Endpoint string
	// APIVersion is added unless Endpoint ends in one. Empty means v1beta.
	APIVersion string
}

type model struct {
	name     string
	endpoint *wire.Endpoint
}

// New checks c and makes no call.
func New(c Config) (tollhouse.JudgeModel, error) {
	collection, name := "models", strings.TrimPrefix(c.Model, "models/")
	if tuned, ok := strings.CutPrefix(name, "tunedModels/"); ok {
		collection, name = "tunedModels", tuned
	}
	if name == "" {
		return nil, errors.New("no model is named: name one, such as gemini-3.5-flash")
	}
	u, err := outbound.ParseURL(cmp.Or(c.Endpoint, "https://generativelanguage.googleapis.com"))
	if err = cmp.Or(err, wire.CheckKey(c.APIKey)); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(path.Base(u.Path), "v1") {
		u = u.JoinPath(cmp.Or(c.APIVersion, "v1beta"))
	}
	u = u.JoinPath(collection, url.PathEscape(name)+":streamGenerateContent")
	query := u.Query()
	query.Set("alt", "sse")
	u.RawQuery = query.Encode()
	return &model{name: name, endpoint: &wire.Endpoint{URL: u, Key: c.APIKey, Header: http.Header{"X-Goog-Api-Key": {c.APIKey}}}}, nil
}

// filters are the finish reasons that mean a refusal.
var filters = []string{"SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "RECITATION", "LANGUAGE", "ESCALATION"}

func (m *model) Stream(ctx context.Context, p tollhouse.JudgePrompt, emit func(string)) (tollhouse.JudgeUsage, error) {
	parts := func(text string) []map[string]string { return []map[string]string{{"text": text}} }
	body := map[string]any{
		"systemInstruction": map[string]any{"parts": parts(p.System)},
		"contents":          []map[string]any{{"role": "user", "parts": parts(p.User)}},
		"generationConfig":  map[string]int{"temperature": 0, "maxOutputTokens": p.MaxTokens + wire.ReasoningTokens},
	}
	used := tollhouse.JudgeUsage{Provider: "google", Model: m.name}
	var refused bool
	err := m.endpoint.Stream(ctx, body, func(chunk gjson.Result) bool {
		used.Model = cmp.Or(chunk.Get("modelVersion").Str, used.Model)
		if usage := chunk.Get("usageMetadata"); usage.IsObject() {
			used.Usage = []byte(usage.Raw)
		}
		for _, part := range chunk.Get("candidates.0.content.parts").Array() {
			if text := part.Get("text").Str; text != "" && !part.Get("thought").Bool() {
				emit(text)
			}
		}
		finish := chunk.Get("candidates.0.finishReason").Str
		refused = refused || chunk.Get("promptFeedback.blockReason").Str != "" || slices.Contains(filters, finish)
		return finish != ""
	})
	if refused {
		err = wire.Refused()
	}
	return used, err
}
