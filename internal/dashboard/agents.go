package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
)

func (d *dashboard) policies() (all []*tollhouse.Policy) {
	for _, fw := range d.Agents.All() {
		all = append(all, fw.Policy())
	}
	if all == nil {
		return []*tollhouse.Policy{d.Firewall.Policy()}
	}
	return all
}

// policyOf returns the policy that an agent's rows are held to, or an empty one if it is not served here.
func (d *dashboard) policyOf(agent string) *tollhouse.Policy {
	all := d.policies()
	for _, p := range all {
		if p.Name == agent || len(all) == 1 && (agent == "" || p.Name == "") {
			return p
		}
	}
	return &tollhouse.Policy{}
}

// agentOf returns the agent that a page is narrowed to, by the reader's key or by choice.
func agentOf(r *http.Request) string {
	return cmp.Or(api.CallerOf(r.Context()).Agent, r.URL.Query().Get("agent"))
}

// policiesIn returns the policies of the agents that a page is about.
func (d *dashboard) policiesIn(r *http.Request) []*tollhouse.Policy {
	all, agent := d.policies(), agentOf(r)
	return slices.DeleteFunc(all, func(p *tollhouse.Policy) bool { return agent != "" && p.Name != "" && p.Name != agent })
}

// unkept names the page's policies that are silent on review.keep.
func (d *dashboard) unkept(r *http.Request) (names []string) {
	for _, p := range d.policiesIn(r) {
		if p.Review.Keep == "" {
			names = append(names, p.Name)
		}
	}
	return names
}

// agentChoice is a filter by agent, if there is a choice to make.
func (d *dashboard) agentChoice(r *http.Request) []choice {
	var names []string
	for _, p := range d.policies() {
		names = append(names, p.Name)
	}
	if api.CallerOf(r.Context()).Agent != "" || len(names) < 2 && agentOf(r) == "" {
		return nil
	}
	return []choice{choose(r.URL.Query(), "agent", "Agent", names, asIs)}
}
