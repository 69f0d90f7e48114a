package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/api/inventory"
	"github.com/tollhouse/tollhouse/ledger"
)

// unsteadyFor is how long after an outage a check that works again is marked.
const unsteadyFor = time.Hour

type firewallView struct {
	Tiles          []tile
	Breakdowns     []breakdown
	Boundaries     breakdown
	Stops, Answers []*tally
	Periods        []dayRange
	Period         dayRange
	Agent          string
	Logged         decisionList
	LoggedURL      string
	Tiers          []tier
	Choices        []choice
	Served         bool // whether the policy below is that of the agent asked for
	Policy         string
	Inventory      inventory.Inventory
	Ingest         tollhouse.Mode
	Rules          []toolRules
	RulesLogged    bool
}

type tier struct {
	Number, Label string
	ledger.Check
	Health badge
	Mean   time.Duration
}

type toolRules struct {
	Tool  string
	Rules []string
}

func (d *dashboard) firewall(r *http.Request) (page, error) {
	totals, err := d.Ledger.Totals(r.Context(), time.Now())
	if err != nil {
		return page{}, err
	}
	policy := d.Firewall.Policy()
	v := firewallView{
		Policy: policy.Name, Inventory: inventory.Of(d.Firewall, inventory.Agent{}),
		Ingest: d.Firewall.ModeFor(tollhouse.Ingest), RulesLogged: policy.Settings.ActionsMode == tollhouse.ModeLog,
	}
	if api.CallerOf(r.Context()).Agent == "" { // The checks are those of all agents.
		v.Tiers = tiers(totals.Checks)
	}
	v.Served, v.Choices = agentOf(r) == "" || agentOf(r) == policy.Name, d.agentChoice(r)
	v.Logged.Agents = v.Choices != nil
	if err := d.count(r, &v); err != nil {
		return page{}, err
	}
	for _, tool := range slices.Sorted(maps.Keys(policy.Actions)) {
		v.Rules = append(v.Rules, toolRules{tool, inventory.Describe(policy.Actions[tool])})
	}
	return page{template: "firewall", Title: "Firewall", Section: "firewall", Body: v}, nil
}

// count fills in the figures of the period that a request names.
func (d *dashboard) count(r *http.Request, v *firewallView) error {
	q := r.URL.Query()
	i := slices.IndexFunc(dayRanges, func(s dayRange) bool { return s.Name == cmp.Or(q.Get("period"), "7d") })
	if i < 0 {
		return badRequest("There is no period %.40q: use today, 7d, 30d or all.", q.Get("period"))
	}
	skip, err := number("skip", q.Get("skip"))
	if err != nil {
		return err
	}
	v.Periods, v.Period, v.Agent = dayRanges, dayRanges[i], agentOf(r)
	since, scope := v.Period.since(time.Now()), url.Values{"agent": {v.Agent}}
	if !since.IsZero() {
		scope.Set("since", since.Format(time.DateOnly))
	}
	all, err := d.Ledger.Tallies(r.Context(), since, time.Time{})
	all = slices.DeleteFunc(all, func(t ledger.Tally) bool { return v.Agent != "" && t.Agent != v.Agent })
	total := newTally("", scope)
	for _, t := range all {
		total.add(t)
	}
	v.Tiles, v.LoggedURL = total.tiles(), total.Logged.URL
	v.Stops, v.Answers = byOutcome(all, scope)
	v.Breakdowns = []breakdown{
		breakDown(all, scope, "class", func(t ledger.Tally) string { return t.Class }),
		breakDown(all, scope, "category", func(t ledger.Tally) string { return t.Category }),
	}
	v.Boundaries = breakDown(all, scope, "boundary", boundaryOf)
	v.Boundaries.show(q, int(skip))
	if err == nil && total.Logged.N > 0 {
		v.Logged.Rows, err = d.Ledger.Decisions(r.Context(), ledger.DecisionQuery{Outcome: "stopped", Mode: "log", Agent: v.Agent, Since: since, Limit: int(min(total.Logged.N, homeRows))})
	}
	return err
}

func tiers(checks []ledger.Check) (list []tier) {
	for _, known := range [][3]string{
		{"0", "text", "Hidden text"}, {"1", "builtin", "Built-in detector"}, {"1", "detectors", "Your detectors"},
		{"2", "classifier", "Your classifier"}, {"3", "judge", "Judge"},
	} {
		t := tier{Number: known[0], Label: known[2], Health: badge{"Not used", "plain"}}
		if i := slices.IndexFunc(checks, func(c ledger.Check) bool { return c.Name == known[1] }); i >= 0 {
			t.Check, t.Health = checks[i], health(checks[i])
			t.Mean = t.Elapsed / time.Duration(max(t.Runs, 1))
		}
		list = append(list, t)
	}
	return list
}

// health judges a check by its last run, however much else was decided since.
func health(c ledger.Check) badge {
	switch {
	case c.LastRun.IsZero():
		return badge{"Idle", "plain"}
	case c.LastOutage.Equal(c.LastRun):
		return badge{"Failing", "bad"}
	case time.Since(c.LastOutage) < unsteadyFor:
		return badge{"Unsteady", "warn"}
	}
	return badge{"Healthy", "good"}
}
