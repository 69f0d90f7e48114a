package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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
		Since: p.time("since"), Until: p.time("until"), Limit: p.count("limit"),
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
	q := ledger.CostQuery{By: cmp.Or(p.Get("by"), "agent"), Agent: cmp.Or(CallerOf(r.Context()).Agent, p.Get("agent")), Since: p.day("since"), Until: p.day("until"), Limit: p.count("limit")}
	if p.refused != nil {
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

// params reads a query string, and keeps a complaint about it.
type params struct {
	url.Values
	refused *refusal
}

func param[T any](p *params, name, want string, parse func(string) (T, error)) (v T) {
	if s := p.Get(name); s != "" {
		var err error
		if v, err = parse(s); err != nil {
			p.refused = invalid("%s is %.40q: give %s", name, s, want)
		}
	}
	return v
}

func (p *params) count(name string) int {
	return int(param(p, name, "a whole number that is not negative", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, strconv.IntSize-1) }))
}

func (p *params) time(name string) time.Time {
	return param(p, name, "a time such as 2026-01-31T09:00:00Z", func(s string) (time.Time, error) { return time.Parse(time.RFC3339, s) })
}

func (p *params) day(name string) time.Time {
	return param(p, name, "a date in UTC, such as 2026-01-31", func(s string) (time.Time, error) {
		if len(s) > len(time.DateOnly) {
			return time.Parse(time.RFC3339, s)
		}
		return time.Parse(time.DateOnly, s)
	})
}
