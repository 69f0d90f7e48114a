package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/ledger"
)

type decisionsView struct {
	Query    url.Values
	Choices  []choice
	Filtered bool
	Matches  int64
	List     decisionList
	Pager    pager
}

// A decisionList is some rows, and the query of the list to which each leads back.
type decisionList struct {
	Rows   []ledger.Decision
	From   string
	Agents bool // whether rows need to say whose they are
}

// outcomeWords names each value of the filter "outcome".
var outcomeWords = map[string]string{
	"stopped": "Anything stopped", "attack": "Attack", "outage": "Outage", "doubt": "Doubt", "leak": "Leak", "refused": "Refused call", "held": "Held call",
	"approved": "Approved call", "rejected": "Rejected call", "cleared": "Cleared", "unread": "Not read", "passed": "Passed",
}

func (d *dashboard) decisions(r *http.Request) (page, error) {
	ctx, q := r.Context(), r.URL.Query()
	query, err := api.DecisionQuery(r)
	if err != nil {
		return page{}, badRequest("%s.", capital(err))
	}
	// The form has one name for each filter.
	for name, other := range map[string]string{"task": "thread_id", "conversation": "conversation_id", "class": "cls", "before": "cursor"} {
		q.Set(name, cmp.Or(q.Get(name), q.Get(other)))
		q.Del(other)
	}
	first := func(pairs ...string) string {
		return relink("/decisions", q, append([]string{"before", "", "after", ""}, pairs...)...)
	}
	v := decisionsView{Query: q, Filtered: first() != "/decisions"}
	v.List.From = strings.TrimPrefix(relink("", q), "?")
	// The count comes first: only a read of every decision could otherwise tell that none matches.
	if v.Matches, err = d.Ledger.CountDecisions(ctx, query); err == nil && v.Matches > 0 {
		query.Limit = listRows + 1
		v.List.Rows, err = d.Ledger.Decisions(ctx, query)
	}
	if err != nil {
		return page{}, err
	}
	rows, newer, older := v.List.Rows, query.Before > 0, query.After > 0
	if len(rows) > listRows && query.After > 0 {
		rows, newer = rows[1:], true
	} else if len(rows) > listRows {
		rows, older = rows[:listRows], true
	}
	v.List.Rows, v.Pager.Summary = rows, "Showing "+count(int64(len(rows)))+" of "+count(v.Matches)
	if newer {
		v.Pager.First = first()
	}
	if newer && len(rows) > 0 {
		v.Pager.Previous = first("after", strconv.FormatInt(rows[0].Seq, 10))
	}
	if older && len(rows) > 0 {
		v.Pager.Next = first("before", strconv.FormatInt(rows[len(rows)-1].Seq, 10))
	}

	tallies, err := d.Ledger.Tallies(ctx, time.Time{}, time.Time{})
	if tied := api.CallerOf(ctx).Agent; tied != "" {
		tallies = slices.DeleteFunc(tallies, func(t ledger.Tally) bool { return t.Agent != tied })
	}
	values := func(of func(ledger.Tally) string) (all []string) {
		for _, t := range tallies {
			all = append(all, of(t))
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	v.Choices = []choice{
		choose(q, "outcome", "Outcome", api.Outcomes, func(o string) string { return outcomeWords[o] }),
		choose(q, "mode", "Mode", []string{"block", "log", "passthrough", "off"}, asWord),
		choose(q, "boundary", "Boundary", values(boundaryOf), asIs),
		choose(q, "class", "Class", []string{"request", "ingest", "recall"}, asWord),
		choose(q, "category", "Category", values(func(t ledger.Tally) string { return t.Category }), asWord),
		choose(q, "verdict", "Verdict", []string{"block", "review", "pass"}, asWord),
	}
	if agents := values(func(t ledger.Tally) string { return t.Agent }); len(agents) > 1 || q.Get("agent") != "" {
		v.Choices = append(v.Choices, choose(q, "agent", "Agent", agents, asIs))
		v.List.Agents = true
	}
	return page{template: "decisions", Title: "Decisions", Section: "decisions", Body: v}, err
}

type decisionView struct {
	Decision         ledger.Decision
	Meaning          string
	TaskURL, ListURL string
}

var meanings = map[string]string{
	"Rejected":     "The request was turned away before the model read it.",
	"Withheld":     "The model was given a notice in place of this text.",
	"Redacted":     "The flagged passage was cut out, and the model read the rest.",
	"Masked":       "What must not leave was replaced, and the rest went on.",
	"Refused":      "The tool was not to run.",
	"Asked":        "The call was held until a person approves it.",
	"Would ask":    "Log mode let this call run. In block mode it would have waited for a person.",
	"Would block":  "Log mode let this through. In block mode it would have been stopped.",
	"Blocked":      "The verdict was to block this.",
	"Unsure":       "A tier was unsure, and this was let through.",
	"Not read":     "Some or all of this was let through without being screened.",
	"Not screened": "The policy does not screen this class of text.",
	"Approved":     "A rule had held this call.",
	"Declined":     "A rule had held this call, and it did not run.",
	"Cleared":      "This was let through as a known false alarm.",
}

func (d *dashboard) decision(r *http.Request) (page, error) {
	id, err := number("decision", r.PathValue("id"))
	if err != nil {
		return page{}, err
	}
	found, err := d.Ledger.Decisions(r.Context(), ledger.DecisionQuery{Before: id + 1, Limit: 1, Agent: api.CallerOf(r.Context()).Agent})
	if err != nil {
		return page{}, err
	}
	if len(found) == 0 || found[0].Seq != id {
		return page{}, &problem{http.StatusNotFound, "No such decision", "The ledger has no decision " + count(id) + ".", "It may have been pruned."}
	}
	from, _ := url.ParseQuery(r.URL.Query().Get("from")) // What cannot be read of it is left out.
	v := decisionView{
		Decision: found[0], TaskURL: link("/task", "id", found[0].ThreadID), ListURL: relink("/decisions", from),
		Meaning: cmp.Or(meanings[outcomeOf(found[0]).Label], "No check found a reason to stop this."),
	}
	if visit := strconv.FormatInt(v.Decision.VisitID, 10); visit != "0" {
		v.TaskURL += "&visit=" + visit + "#visit-" + visit
	}
	return page{template: "decision", Title: "Decision " + count(id), Section: "decisions", Body: v}, nil
}
