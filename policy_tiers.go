package tollhouse

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// DetectorSettings describe an outside detector at tier 1. Package detector
// builds those with an Endpoint.
type DetectorSettings struct {
	Name string `yaml:"name" json:"name,omitzero"`
	// Model names a Hugging Face classifier, which only the Python package runs.
	Model    string `yaml:"model" json:"model,omitzero"`
	Endpoint string `yaml:"endpoint" json:"endpoint,omitzero"`
	// Method is the HTTP method. Empty means POST.
	Method string `yaml:"method" json:"method,omitzero"`
	// Headers may read the environment, as in "Bearer ${DETECTOR_KEY}".
	Headers map[string]string `yaml:"headers" json:"headers,omitzero"`
	// Payload is the body as JSON text, in whose strings $PROMPT and
	// $CONVERSATION are replaced. Empty means {"text": "$PROMPT"}.
	Payload string `yaml:"payload,loose" json:"payload,omitzero"`
	// ResponsePath leads to the score, as in "results.0.flagged". Empty means "score".
	ResponsePath string `yaml:"response_path" json:"response_path,omitzero"`
}

func (d DetectorSettings) check(c policyCheck) {
	if d.Endpoint == "" && d.Model == "" {
		c.errorf("the detector has no endpoint: give the URL to call")
	}
	if c.file != nil {
		// A payload written as YAML has no Go type to land in, so it becomes JSON here.
		if body, ok := c.file.JSON(c.path.To("payload")); ok {
			d.Payload = body
			c.policy.AttackDetectors[c.path[1].(int)] = d
		}
	}
	if d.Payload != "" && !json.Valid([]byte(d.Payload)) {
		c.at("payload").errorf(`this is not JSON: write a mapping, such as {text: $PROMPT}`)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		lower := strings.ToLower(name)
		secret := strings.Contains(lower, "auth") || strings.Contains(lower, "key") || strings.Contains(lower, "token")
		if secret && !strings.Contains(d.Headers[name], "${") {
			c.at("headers", name).warnf("anyone who can read the file can read this: write ${NAME} and set that variable")
		}
	}
}

// JudgeSettings choose the judge's model and say when it is asked. Package
// judge reads the first six. A policy never holds a key.
type JudgeSettings struct {
	// Provider is "openai", "azure", "anthropic", "gemini" or "ollama".
	Provider string `yaml:"provider" json:"provider,omitzero"`
	Model    string `yaml:"model" json:"model,omitzero"`
	// Endpoint is the base URL. Empty means the provider's own.
	Endpoint   string `yaml:"endpoint" json:"endpoint,omitzero"`
	APIVersion string `yaml:"api_version" json:"api_version,omitzero"`
	// APIKeyEnv names an environment variable that holds the key.
	APIKeyEnv       string `yaml:"api_key_env" json:"api_key_env,omitzero"`
	ReasoningEffort string `yaml:"reasoning_effort" json:"reasoning_effort,omitzero"`

	// When is "always", or "doubt" for only what lower tiers are unsure of.
	// Empty means "always".
	When string `yaml:"when" json:"when,omitzero"`
	// OnRefusal is the verdict when the provider declines to read a text: Block
	// or Review. Empty means Block.
	OnRefusal Verdict `yaml:"on_refusal" json:"on_refusal,omitzero"`
	// Concurrency bounds the calls in flight. Zero means 8.
	Concurrency int `yaml:"concurrency" json:"concurrency,omitzero"`
	// PartBytes is the most payload that one call carries. Zero means 12 KiB.
	PartBytes int `yaml:"part_bytes" json:"part_bytes,omitzero"`
}

func (s JudgeSettings) check(c policyCheck) {
	checkOneOf(c.at("when"), s.When, "", "always", "doubt")
	checkOneOf(c.at("on_refusal"), s.OnRefusal, "", Block, Review)
	if s.Concurrency < 0 || s.Concurrency > 1024 {
		c.at("concurrency").errorf("%d is out of range: give a number from 1 to 1024", s.Concurrency)
	}
	if s.PartBytes != 0 && s.PartBytes < 1024 {
		c.at("part_bytes").errorf("%d is too small: give at least 1024", s.PartBytes)
	}
	// Not quoted, as it may be the key itself.
	if strings.Trim(s.APIKeyEnv, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" {
		c.at("api_key_env").errorf("this is not a variable's name in capitals: give a name such as OPENAI_API_KEY, never the key")
	}
}
