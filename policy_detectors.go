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
			c.at("headers", name).warnf("anyone who can read the policy, or GET /v1/policy, can read this: write ${NAME} and set that variable")
		}
	}
}
