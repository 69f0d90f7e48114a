package tollhouse

import (
	"strings"
)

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
