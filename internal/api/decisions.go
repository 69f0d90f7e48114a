package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/tollhouse/tollhouse/ledger"
)

// NoBoundary, as a filter's value, selects the decisions whose boundary has no name.
const NoBoundary = "(none)"

// Outcomes lists the values of the filter "outcome".
var Outcomes = slices.Concat([]string{"stopped"}, ledger.Stops, []string{"held", "approved", "rejected", "cleared", "unread", "passed"})

// DecisionQuery reads the filters that the route and the dashboard's page share.
func DecisionQuery(r *http.Request) (ledger.DecisionQuery, error) {
	p := params{Values: r.URL.Query()}
	either := func(a, b string) string { return cmp.Or(p.Get(a), p.Get(b)) }
	q := ledger.DecisionQuery{
		ThreadID: either("thread_id", "task"), Conversation: either("conversation_id", "conversation"), ToolCallID: p.Get("tool_call_id"),
		Agent: cmp.Or(CallerOf(r.Context()).Agent, p.Get("agent")), Boundary: p.Get("boundary"), Class: either("cls", "class"), Category: p.Get("category"),
		Verdict: p.oneOf("verdict", "pass", "block", "review"), Mode: p.oneOf("mode", "block", "log", "passthrough", "off"), Outcome: p.oneOf("outcome", Outcomes...),
		Since: p.day("since"), Until: p.through("until"), Before: int64(max(p.count("cursor"), p.count("before"))), After: int64(p.count("after")), Limit: p.count("limit"),
	}
	if q.Boundary == NoBoundary {
		q.Boundary, q.NoBoundary = "", true
	}
	p.only("outcome verdict mode boundary cls class category agent thread_id task conversation_id conversation tool_call_id since until limit cursor before after")
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		p.refused = invalid("the query cannot be read: percent-encode its values")
	}
	if p.refused != nil {
		return q, p.refused
	}
	return q, nil
}

func listDecisions(w http.ResponseWriter, r *http.Request) {
	l, ok := requestLedger(w, r)
	if !ok {
		return
	}
	q, err := DecisionQuery(r)
	if err != nil {
		invalid("%v", err).write(w)
		return
	}
	limit := min(cmp.Or(q.Limit, 50), 500)
	q.Limit = limit + 1
	page, err := l.Decisions(r.Context(), q)
	if err != nil {
		writeReadError(w, r, err)
		return
	}
	var next int64
	if len(page) > limit && q.After > 0 {
		page = page[1:]
	} else if len(page) > limit {
		page, next = page[:limit], page[limit-1].Seq
	}
	for i := range page {
		page[i].Outcome = page[i].Result()
	}
	WriteJSON(w, http.StatusOK, map[string]any{"decisions": append([]ledger.Decision{}, page...), "next": cursor(next)})
}

func cursor(seq int64) *string {
	if seq == 0 {
		return nil
	}
	return new(strconv.FormatInt(seq, 10))
}
