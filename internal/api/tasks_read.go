package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// maxJourneyPage is also the default, so that most callers never page.
const maxJourneyPage = 10000

func listTasks(w http.ResponseWriter, r *http.Request) {
	l, ok := requestLedger(w, r)
	if !ok {
		return
	}
	p := params{Values: r.URL.Query()}
	q := ledger.TaskQuery{
		Search: p.Get("search"), Status: p.Get("status"), Phase: p.Get("phase"), Agent: cmp.Or(CallerOf(r.Context()).Agent, p.Get("agent")), Sort: p.Get("sort"), Cursor: p.Get("cursor"),
		Blocked: param(&p, "blocked", "true or false", strconv.ParseBool), Ascending: param(&p, "ascending", "true or false", strconv.ParseBool),
		Stuck: param(&p, "stuck", "a duration such as 15m", time.ParseDuration),
		Since: p.day("since"), Until: p.through("until"), Limit: p.count("limit"),
	}
	if p.refused != nil {
		p.refused.write(w)
		return
	}
	tasks, next, err := l.Tasks(r.Context(), q)
	if err != nil {
		writeReadError(w, r, err)
		return
	}
	WriteJSON(w, http.StatusOK, TasksJSON(tasks, next))
}

func getTask(w http.ResponseWriter, r *http.Request) {
	l, ok := requestLedger(w, r)
	if !ok {
		return
	}
	p := params{Values: r.URL.Query()}
	page := ledger.Page{After: int64(p.count("after")), Limit: p.count("limit")}
	if p.refused != nil {
		p.refused.write(w)
		return
	}
	if page.Limit == 0 {
		page.Limit = maxJourneyPage
	}
	var j *ledger.Journey
	caller := CallerOf(r.Context())
	id, err := l.Shared().Of(caller.Agent).TaskID(r.Context(), r.PathValue("thread_id"))
	if err == nil {
		j, err = l.Journey(r.Context(), id, page)
	}
	if err == nil && !caller.Narrow(j) {
		err = ledger.ErrNoTask
	}
	if err != nil {
		writeReadError(w, r, err)
		return
	}
	WriteJSON(w, http.StatusOK, JourneyJSON(j))
}

// Narrow reports whether the caller's key may see a journey, and takes out what guests in it decided and were charged.
func (c Caller) Narrow(j *ledger.Journey) bool {
	if c.Agent == "" {
		return true
	}
	other := func(agent string) bool { return agent != "" && agent != c.Agent }
	j.Decisions = slices.DeleteFunc(j.Decisions, func(d ledger.Decision) bool { return other(d.Agent) })
	j.Charges = slices.DeleteFunc(j.Charges, func(charge ledger.Charge) bool { return other(charge.Agent) })
	return c.Agent == j.Task.Agent
}

func getCosts(w http.ResponseWriter, r *http.Request) {
	l, ok := requestLedger(w, r)
	if !ok {
		return
	}
	p := params{Values: r.URL.Query()}
	q := ledger.CostQuery{By: cmp.Or(p.Get("by"), "agent"), Agent: cmp.Or(CallerOf(r.Context()).Agent, p.Get("agent")), Since: p.day("since"), Until: p.through("until"), Limit: p.count("limit")}
	if p.only("by agent since until limit"); p.refused != nil {
		p.refused.write(w)
		return
	}
	rows, err := l.Costs(r.Context(), q)
	if err != nil {
		writeReadError(w, r, err)
		return
	}
	WriteJSON(w, http.StatusOK, costsJSON{each(rows, newCostRowJSON)})
}

func writeReadError(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, ledger.ErrNoTask):
		WriteError(w, http.StatusNotFound, "no_task", fmt.Sprintf("there is no task %.100q: GET /v1/tasks lists them", r.PathValue("thread_id")))
	case errors.Is(err, ledger.ErrBadQuery):
		invalid("%v", err).write(w)
	default:
		WriteError(w, http.StatusServiceUnavailable, "unavailable", fmt.Sprintf("%v: retry shortly", err))
	}
}
