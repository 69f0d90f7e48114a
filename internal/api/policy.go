package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api/inventory"
)

func (s *server) getPolicy(w http.ResponseWriter, r *http.Request) {
	if fw, ok := Firewall(w, r); ok {
		writePolicy(w, withoutSecrets(*fw.Policy()), s.Agents.Problems(CallerOf(r.Context()))...)
	}
}

// withoutSecrets hides a webhook's URL and secret, either of which would let an agent send notices.
func withoutSecrets(p tollhouse.Policy) *tollhouse.Policy {
	p.Review.Notify = slices.Clone(p.Review.Notify)
	for i, w := range p.Review.Notify {
		p.Review.Notify[i] = tollhouse.Webhook{URL: "${HIDDEN}", On: w.On}
	}
	return &p
}

// parsePolicy checks the policy file that is the body. It changes nothing.
func parsePolicy(w http.ResponseWriter, r *http.Request) {
	body, ok := ReadBody(w, r)
	if !ok {
		return
	}
	policy, err := tollhouse.ParsePolicy(cmp.Or(r.URL.Query().Get("name"), "policy"), body)
	if err != nil {
		invalid("%v", err).write(w)
		return
	}
	writePolicy(w, policy)
}

func writePolicy(w http.ResponseWriter, p *tollhouse.Policy, problems ...string) {
	WriteJSON(w, http.StatusOK, map[string]any{"policy": p, "warnings": append(append([]string{}, p.Warnings()...), problems...)})
}

func takeInventory(w http.ResponseWriter, r *http.Request) {
	var adapter inventory.Agent
	if fw, ok := Firewall(w, r); ok && ReadJSON(w, r, &adapter) {
		WriteJSON(w, http.StatusOK, inventory.Of(fw, adapter))
	}
}
