package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api/inventory"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

func (s *server) getPolicy(w http.ResponseWriter, r *http.Request) {
	if fw, ok := Firewall(w, r); ok {
		writePolicy(w, withoutSecrets(*fw.Policy()), s.Agents.Problems(CallerOf(r.Context()))...)
	}
}

// withoutSecrets leaves out every place where a policy may spell out a key to another service.
func withoutSecrets(p tollhouse.Policy) *tollhouse.Policy {
	p.Review.Notify, p.AttackDetectors = slices.Clone(p.Review.Notify), slices.Clone(p.AttackDetectors)
	for i, w := range p.Review.Notify {
		p.Review.Notify[i] = tollhouse.Webhook{URL: "${HIDDEN}", On: w.On}
	}
	for i := range p.AttackDetectors {
		d := &p.AttackDetectors[i]
		d.Endpoint, d.Headers, d.Payload = origin(d.Endpoint), nil, ""
	}
	p.Judge.Endpoint = origin(p.Judge.Endpoint)
	return &p
}

func origin(endpoint string) string {
	u, err := outbound.ParseURL(endpoint)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host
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
