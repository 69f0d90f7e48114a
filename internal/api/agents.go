package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tollhouse/tollhouse"
)

// Agents are the firewalls of one server, one for each policy. They can be
// replaced while it serves: a request keeps the one that it began with.
type Agents struct {
	// Mounts, if set, returns the routes that each firewall has for itself. All must have the same patterns.
	Mounts func(*tollhouse.Firewall) []Mount

	mu       sync.RWMutex
	list     []*agent
	problems atomic.Pointer[[]Problem]
}

type agent struct {
	*tollhouse.Firewall
	mounts   map[string]Mount // by pattern
	requests sync.WaitGroup
}

// Set puts one or more firewalls in force. It returns a function for each that
// is no longer, which waits for its last request and returns it.
func (a *Agents) Set(firewalls []*tollhouse.Firewall) (replaced []func() *tollhouse.Firewall) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := map[*tollhouse.Firewall]*agent{}
	for _, ag := range a.list {
		old[ag.Firewall] = ag
	}
	a.list = nil
	for _, fw := range firewalls {
		ag := cmp.Or(old[fw], &agent{Firewall: fw})
		if ag.mounts == nil && a.Mounts != nil {
			ag.mounts = map[string]Mount{}
			for _, m := range a.Mounts(fw) {
				ag.mounts[m.Pattern] = m
			}
		}
		a.list = append(a.list, ag)
		delete(old, fw)
	}
	for _, ag := range old {
		replaced = append(replaced, func() *tollhouse.Firewall { ag.requests.Wait(); return ag.Firewall })
	}
	return replaced
}

// All returns the firewalls in force. a may be nil.
func (a *Agents) All() (all []*tollhouse.Firewall) {
	if a == nil {
		return nil
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, ag := range a.list {
		all = append(all, ag.Firewall)
	}
	return all
}

// A Problem is why a change to a policy is not in force. Agent is empty if its file had none in force.
type Problem struct{ Agent, Reason string }

// SetProblems replaces the problems.
func (a *Agents) SetProblems(problems []Problem) { a.problems.Store(&problems) }

// Problems returns the reasons that SetProblems was last given. They may quote
// a policy, so a key that is tied to an agent gets only that agent's. a may be nil.
func (a *Agents) Problems(c Caller) (reasons []string) {
	if a == nil || a.problems.Load() == nil {
		return nil
	}
	for _, p := range *a.problems.Load() {
		if c.Agent == "" || c.Agent == p.Agent {
			reasons = append(reasons, p.Reason)
		}
	}
	return reasons
}

type agentKey struct{}

// routes hands each request to its own agent's mount.
func (a *Agents) routes() (mounts []Mount) {
	if a == nil {
		return nil
	}
	for pattern, m := range a.list[0].mounts {
		m.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(agentKey{}).(*agent).mounts[pattern].Handler.ServeHTTP(w, r)
		})
		mounts = append(mounts, m)
	}
	return mounts
}

// pick gives a request the agent that its key or its header names. Call done when it has been answered.
func (a *Agents) pick(r *http.Request, m Mount) (_ *http.Request, done func(), _ *refusal) {
	name, key := strings.TrimSpace(r.Header.Get("Tollhouse-Agent")), CallerOf(r.Context())
	a.mu.RLock()
	defer a.mu.RUnlock()
	if plain, err := url.PathUnescape(name); err == nil && a.find(name) == nil {
		name = plain
	}
	if name != "" && key.Agent != "" && name != key.Agent {
		return nil, nil, &refusal{http.StatusForbidden, "forbidden_agent", fmt.Sprintf("the key %q is for the agent %q alone: leave out Tollhouse-Agent, or use another key", key.Name, key.Agent)}
	}
	name = cmp.Or(key.Agent, name)
	// Reading the ledger needs no policy, even that of an agent which is served no more.
	acts := !m.Public && m.Pattern != "" && (m.needs() == RoleAgent || m.Pattern == "GET /v1/policy" || m.Pattern == "GET /v1/conversations/{id}")
	pure := m.Pattern == "POST /v1/python/policy" || strings.HasPrefix(m.Pattern, "POST /v1/python/sessions/")
	ag := a.find(name)
	switch {
	case !acts, pure:
		ag = cmp.Or(ag, a.find(r.URL.Query().Get("agent")), a.list[0])
	case name == "" && len(a.list) == 1:
		ag = a.list[0]
	case name == "":
		return nil, nil, &refusal{http.StatusBadRequest, "no_agent", "this server has several policies: name one in the header Tollhouse-Agent, out of " + a.names()}
	case ag == nil && key.Agent != "":
		return nil, nil, &refusal{http.StatusNotFound, "no_agent", fmt.Sprintf("the key is for the agent %q, and no policy here has that name: add one, or make another key", name)}
	case ag == nil:
		return nil, nil, &refusal{http.StatusNotFound, "no_agent", fmt.Sprintf("no policy here has the name %.100q: this server has %s", name, a.names())}
	}
	ag.requests.Add(1)
	ctx := context.WithValue(WithFirewall(r.Context(), ag.Firewall), agentKey{}, ag)
	if l := ag.Ledger(); l != nil && key.Agent != "" {
		ctx = l.Shared().Of(key.Agent).Confine(ctx)
	}
	r = r.WithContext(ctx)
	if name != "" && !m.Public { // The header is then a copy, and must not be forwarded.
		r.Header.Del("Tollhouse-Agent")
	}
	return r, ag.requests.Done, nil
}

func (a *Agents) find(name string) *agent {
	for _, ag := range a.list {
		if name != "" && ag.Policy().Name == name {
			return ag
		}
	}
	return nil
}

func (a *Agents) names() string {
	var names []string
	for _, ag := range a.list {
		if name := ag.Policy().Name; name != "" {
			names = append(names, fmt.Sprintf("%q", name))
		}
	}
	return cmp.Or(strings.Join(names, ", "), "one policy, with no name")
}
