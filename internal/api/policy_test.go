package api

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
)

func TestThePolicyIsShownWithoutItsKeys(t *testing.T) {
	p, err := tollhouse.ParsePolicy("agent.yaml", []byte(`
judge: {provider: openai, endpoint: "https://me:hunter22@llm.example/v1"}
attack_detectors:
  - {name: guard, endpoint: "https://guard.example/hunter22?key=hunter22", headers: {X-Key: hunter22}, payload: {key: hunter22, text: $PROMPT}}
review: {notify: [{url: "https://chat.example/hunter22", secret: hunter22}]}`))
	if err != nil {
		t.Fatal(err)
	}
	shown, _ := json.Marshal(withoutSecrets(*p))
	if _, err := tollhouse.ParsePolicy("shown", shown); err != nil || strings.Contains(string(shown), "hunter22") || !strings.Contains(string(shown), "https://guard.example") {
		t.Errorf("%s: %v", shown, err)
	}
	if p.AttackDetectors[0].Headers["X-Key"] != "hunter22" {
		t.Error("the policy in force lost its key")
	}
}
