package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/ledger"
)

type tasksView struct {
	Query    url.Values
	Choices  []choice
	Filtered bool
	Total    int64
	Tied     bool // to one agent, by the reader's key
	Matches  string
	Agents   bool // whether tasks need to say whose they are
	Columns  map[string]column
	Tasks    []ledger.Task
	Pager    pager
}

// A column is a heading that sorts. Order is its aria-sort.
type column struct{ Label, URL, Order string }

func taskQuery(q url.Values) (query ledger.TaskQuery, err error) {
	query = ledger.TaskQuery{
		Search: strings.TrimSpace(q.Get("search")), Status: q.Get("status"), Phase: q.Get("phase"), Visited: q.Get("visited"), Blocked: q.Get("blocked") == "true",
		Sort: cmp.Or(q.Get("sort"), "updated"), Ascending: q.Get("ascending") == "true", Cursor: q.Get("cursor"), Limit: listRows,
	}
	if value := q.Get("stuck"); value != "" {
		if query.Stuck, err = time.ParseDuration(value); err != nil || query.Stuck <= 0 {
			return query, badRequest("stuck=%.40q is not a length of time: write it as 15m or 2h.", value)
		}
	}
	query.Since, query.Until, err = days(q)
	return query, err
}

func (d *dashboard) tasks(r *http.Request) (page, error) {
	q := r.URL.Query()
	query, err := taskQuery(q)
	if err != nil {
		return page{}, err
	}
	totals, err := d.Ledger.Totals(r.Context(), time.Now())
	if err != nil {
		return page{}, err
	}
	query.Agent = agentOf(r)
	tasks, pages, err := d.taskPage(r, query)
	if err != nil {
		return page{}, err
	}
	v := tasksView{
		Query: q, Tasks: tasks, Columns: map[string]column{},
		Filtered: relink("", q, "sort", "", "ascending", "", "cursor", "", "before", "") != "",
		Pager:    pages, Agents: len(d.policies()) > 1,
	}
	var phases []string
	if v.Tied = api.CallerOf(r.Context()).Agent != ""; v.Tied { // The totals are those of all agents.
		for _, t := range tasks {
			phases = append(phases, t.Phase)
		}
		phases = slices.Compact(slices.Sorted(slices.Values(phases)))
	} else {
		for _, n := range totals.Tasks {
			v.Total += n
		}
		for _, p := range totals.Phases {
			phases = append(phases, p.Name)
		}
	}
	if v.Filtered || query.Agent != "" {
		if v.Matches, err = d.matches(r, query, v); err != nil {
			return page{}, err
		}
	}
	v.Choices = append(d.agentChoice(r),
		choose(q, "status", "Status", []string{"running", "waiting", "parked", "failed", "done"}, asWord),
		choose(q, "phase", "Last phase", phases, asIs),
		choose(q, "visited", "Visited", phases, asIs),
		choose(q, "stuck", "Stuck for", []string{"5m", "15m", "1h", "24h"}, asIs),
	)
	for _, sort := range []string{"cost", "started", "updated"} {
		c, flip := column{Label: capital(sort), Order: "none"}, ""
		if sort == query.Sort {
			if c.Order = "ascending"; !query.Ascending {
				c.Order, flip = "descending", "true"
			}
		}
		c.URL = relink("/tasks", q, "sort", sort, "ascending", flip, "cursor", "", "before", "")
		v.Columns[sort] = c
	}
	return page{template: "tasks", Title: "Tasks", Section: "tasks", Body: v}, nil
}

// taskPage reads the page after the address's cursor, or the one before its before.
func (d *dashboard) taskPage(r *http.Request, query ledger.TaskQuery) (tasks []ledger.Task, p pager, err error) {
	q := r.URL.Query()
	var earlier, later bool
	if before := q.Get("before"); before != "" {
		backwards := query
		backwards.Ascending, backwards.Cursor = !query.Ascending, before
		var more string
		if tasks, more, err = d.Ledger.Tasks(r.Context(), backwards); err != nil {
			return nil, p, err
		}
		slices.Reverse(tasks)
		earlier, later, query.Cursor = more != "", true, ""
	}
	if !earlier { // The first page is always a full one.
		var more string
		if tasks, more, err = d.Ledger.Tasks(r.Context(), query); err != nil {
			return nil, p, err
		}
		earlier, later = query.Cursor != "", more != ""
	}
	p.Summary = "Showing " + plural(int64(len(tasks)), "task")
	if earlier {
		p.First = relink("/tasks", q, "cursor", "", "before", "")
	}
	if earlier && len(tasks) > 0 {
		p.Previous = relink("/tasks", q, "cursor", "", "before", query.CursorAt(tasks[0]))
	}
	if later {
		p.Next = relink("/tasks", q, "cursor", query.CursorAt(tasks[len(tasks)-1]), "before", "")
	}
	return tasks, p, nil
}

func (d *dashboard) matches(r *http.Request, query ledger.TaskQuery, v tasksView) (_ string, err error) {
	const most = 1000
	n := int64(len(v.Tasks))
	if v.Pager.First != "" || v.Pager.Next != "" {
		n, err = d.Ledger.CountTasks(r.Context(), query, most+1)
	}
	if n > most {
		return "More than " + count(most) + " found", err
	}
	return count(n) + " found", err
}
