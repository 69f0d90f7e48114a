package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/ledger"
)

const visitsPerPage = 100

type taskView struct {
	ledger.Task
	OwnStatus string // the pipeline's word, where it adds to the state
	Elapsed   time.Duration
	Budget    int64 // 0 if there is none
	Used      float64
	Over      bool
	// Ending is the address of the visit in which the task failed or was parked.
	Ending    string
	Phases    []phaseTotal
	Timeline  timeline
	Truncated bool
	Pager     pager
}

type phaseTotal struct {
	ledger.Phase
	Cost ledger.Cost
}

func (d *dashboard) task(r *http.Request) (page, error) {
	ctx, q, now := r.Context(), r.URL.Query(), time.Now()
	id := q.Get("id")
	n, badPage := number("page", q.Get("page"))
	visit, badVisit := number("visit", q.Get("visit"))
	if err := errors.Join(badPage, badVisit); err != nil {
		return page{}, err
	}
	// An address names the agent where the id alone could be another's.
	stored, err := d.Ledger.Shared().Of(agentOf(r)).TaskID(ctx, id)
	if err != nil {
		return page{}, err
	}
	caller := api.CallerOf(ctx)
	j, err := d.Ledger.Journey(ctx, stored, ledger.Page{Limit: 1})
	if errors.Is(err, ledger.ErrNoTask) && caller.Agent == "" { // The agent was a guest in it.
		j, err = d.Ledger.Journey(ctx, id, ledger.Page{Limit: 1})
	}
	if errors.Is(err, ledger.ErrNoTask) || err == nil && !caller.Narrow(j) {
		return page{}, &problem{http.StatusNotFound, "No such task", "Nothing is recorded under the id “" + shorten(200, id) + "”.",
			"It may have been pruned, or may not have started yet. If it starts, it appears here."}
	} else if err != nil {
		return page{}, err
	}
	ending, err := d.Ledger.Ending(ctx, j.Task)
	if wanted := cmp.Or(visit, ending); err == nil && wanted > 0 && (visit > 0 || n == 0) {
		n, err = d.Ledger.VisitsBefore(ctx, j.Task, wanted)
		n = n/visitsPerPage + 1
	}
	if err != nil {
		return page{}, err
	}
	n = max(n, 1)
	skipped := (n - 1) * visitsPerPage
	if skipped > 0 && skipped >= j.Task.Visits {
		return page{}, badRequest("This task has %s, so it has no page %d.", plural(j.Task.Visits, "visit"), n)
	}
	if j, err = d.Ledger.Journey(ctx, j.Task.ThreadID, ledger.Page{Skip: skipped, Limit: visitsPerPage}); err != nil {
		return page{}, err
	}
	caller.Narrow(j)
	account, err := d.Ledger.Account(ctx, j)
	if err != nil {
		return page{}, err
	}

	v := taskView{Task: j.Task, Budget: nano(d.policyOf(j.Task.Agent).Budget.TaskUSD), Truncated: j.Truncated}
	if !strings.EqualFold(v.Status, string(v.State)) {
		v.OwnStatus = v.Status
	}
	if v.Elapsed = v.UpdatedAt.Sub(v.StartedAt); v.State == ledger.StateRunning || v.State == ledger.StateWaiting {
		v.Elapsed = now.Sub(v.StartedAt)
	}
	v.Used, v.Over = share(v.Cost.NanoUSD, v.Budget), v.Budget > 0 && v.Cost.NanoUSD > v.Budget
	for _, p := range account.Phases[:min(len(account.Phases), maxOptions)] {
		v.Phases = append(v.Phases, phaseTotal{p, loadCost(p.Load)})
	}
	v.Timeline = drawTimeline(j, skipped == 0, now)
	v.Timeline.account(j, account, v.Budget, v.Cost)
	for _, row := range v.Timeline.Rows {
		row.Open = row.Open || row.ID == visit
		if row.ID == ending { // An older ledger has the reason on the visit alone.
			v.Note = cmp.Or(v.Note, row.Note)
		}
	}
	if number := strconv.FormatInt(ending, 10); ending > 0 {
		v.Ending = link("/task", "id", v.ThreadID, "visit", number) + "#visit-" + number
	}
	v.Pager = visitPager(j, n)
	return page{template: "task", Title: shorten(80, v.ThreadID), Section: "tasks", Body: v}, nil
}

func visitPager(j *ledger.Journey, n int64) (p pager) {
	last, skipped := (j.Task.Visits+visitsPerPage-1)/visitsPerPage, (n-1)*visitsPerPage
	to := func(n int64) string { return link("/task", "id", j.Task.ThreadID, "page", strconv.FormatInt(n, 10)) }
	p.Summary = fmt.Sprintf("Visits %s–%s of %s", count(skipped+1), count(skipped+int64(len(j.Visits))), count(j.Task.Visits))
	if n > 1 {
		p.First, p.Previous = to(1), to(n-1)
	}
	if n < last {
		p.Next, p.Last = to(n+1), to(last)
	}
	return p
}

// toTask leads from the address that people guess to a task's page.
func toTask(w http.ResponseWriter, r *http.Request) {
	to := relink("/tasks", r.URL.Query())
	if id := r.PathValue("id"); id != "" {
		to = relink("/task", r.URL.Query(), "id", id)
	}
	http.Redirect(w, r, to, http.StatusSeeOther)
}
