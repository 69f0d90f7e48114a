package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/ledger"
)

// contextBytes is how much of a text is shown on either side of a passage, until the whole is asked for.
const contextBytes = 700

func (d *dashboard) inboxMounts() (mounts []api.Mount) {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /inbox":                   d.serve(d.inbox),
		"GET /inbox/{id}":              d.serve(d.review),
		"GET /clearances":              d.serve(d.clearances),
		"POST /inbox/{id}":             d.change(d.answer),
		"POST /clearances/{id}/revoke": d.change(d.revoke),
	} {
		mounts = append(mounts, api.Mount{Pattern: pattern, Handler: handler, Roles: api.RoleReviewer, Form: true, Unauthorized: http.HandlerFunc(askForReviewer)})
	}
	return mounts
}

// reviews goes through the ledger that records, since answers are written.
func (d *dashboard) reviews(r *http.Request) review.Inbox {
	return review.Inbox{Ledger: cmp.Or(d.Firewall.Ledger(), d.Ledger), Agent: api.CallerOf(r.Context()).Agent}
}

// change serves a form, and leads on to the address that do returns.
func (d *dashboard) change(do func(*http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if next, err := do(r); err != nil {
			d.serve(func(*http.Request) (page, error) { return page{}, reviewProblem(err) })(w, r)
		} else {
			http.Redirect(w, r, next, http.StatusSeeOther)
		}
	}
}

func reviewProblem(err error) error {
	switch {
	case errors.Is(err, review.ErrNotFound):
		return &problem{status: http.StatusNotFound, Title: "No such review", Reason: capital(err) + "."}
	case errors.Is(err, review.ErrSettled):
		return &problem{status: http.StatusConflict, Title: "Your answer was not taken", Reason: capital(err) + "."}
	case errors.Is(err, review.ErrInvalid):
		return badRequest("%s.", capital(err))
	}
	return err
}

var reviewBadges = map[string]badge{
	review.Pending: {"Pending", "wait"}, review.Approved: {"Approved", "good"}, review.Rejected: {"Rejected", "bad"},
	review.FalseAlarm: {"False alarm", "good"}, review.Attack: {"Attack", "bad"}, review.Cleared: {"Cleared", "good"},
	review.Expired: {"Expired", "plain"}, review.Asked: {"Asked elsewhere", "wait"}, review.Refused: {"Refused", "bad"},
}

func reviewBadge(state string) badge {
	return cmp.Or(reviewBadges[state], badge{capital(state), "plain"})
}

// happened says in a word what was done with what a review holds.
func happened(r ledger.Review) badge {
	outcome := r.Stop
	if outcome == review.Asked {
		outcome = "held"
	}
	return outcomeOf(ledger.Decision{Outcome: outcome, Action: r.Action, Mode: r.Mode, Class: r.Class})
}

type inboxView struct {
	State, First string
	Items        []review.Item
	Answered     *review.Item
	Pager        pager
	// Trouble says why nothing can be held.
	Trouble error
}

// answered returns the review that was answered on the way to this page, if any.
func (d *dashboard) answered(r *http.Request) *review.Item {
	if id := r.URL.Query().Get("answered"); id != "" {
		if item, err := d.reviews(r).Get(r.Context(), id); err == nil {
			return &item
		}
	}
	return nil
}

func (d *dashboard) inbox(r *http.Request) (page, error) {
	q, in := r.URL.Query(), d.reviews(r)
	v := inboxView{State: cmp.Or(q.Get("state"), review.Pending), Answered: d.answered(r)}
	query := ledger.ReviewQuery{State: v.State, ThreadID: q.Get("task"), Limit: listRows}
	if v.State == "all" {
		query.State = ""
	}
	var next int64
	var err error
	if query.Before, err = number("before", q.Get("before")); err == nil {
		v.Items, next, err = in.List(r.Context(), query)
	}
	if err == nil {
		v.First, err = in.Next(r.Context(), ledger.Review{})
	}
	if err != nil {
		return page{}, reviewProblem(err)
	}
	if q.Del("answered"); next > 0 {
		v.Pager.Next = relink("/inbox", q, "before", strconv.FormatInt(next, 10))
	}
	if query.Before > 0 {
		v.Pager.First = relink("/inbox", q, "before", "")
	}
	if slices.ContainsFunc(d.policiesIn(r), func(p *tollhouse.Policy) bool { return p.Review.Keep.Duration() > 0 }) {
		_, v.Trouble = in.Ledger.Inbox().Name()
	}
	return page{template: "inbox", Title: "Inbox", Section: "inbox", Body: v}, nil
}

type reviewView struct {
	review.Item
	Answered *review.Item
	Segments []review.Segment
	// Whole is the address that shows all of a text, if this page does not.
	Whole, Next, Arguments string
	Answers                []answer
}

// An answer is a button, and the key that presses it.
type answer struct{ Value, Label, Key, Tone string }

func (d *dashboard) review(r *http.Request) (page, error) {
	in := d.reviews(r)
	item, err := in.Get(r.Context(), r.PathValue("id"))
	v := reviewView{Item: item, Answered: d.answered(r)}
	if err == nil {
		v.Next, err = in.Next(r.Context(), item.Review)
	}
	if err != nil {
		return page{}, reviewProblem(err)
	}
	v.Segments = review.Segments(item.Text, item.Spans, len(item.Text))
	if len(item.Text) > 4*contextBytes && !r.URL.Query().Has("whole") {
		v.Segments, v.Whole = review.Segments(item.Text, item.Spans, contextBytes), link("/inbox/"+item.ID, "whole", "1")
	}
	var args bytes.Buffer
	if json.Indent(&args, item.Args, "", "  ") == nil {
		v.Arguments = args.String()
	}
	// The keys differ by kind, so that a run of presses on texts cannot approve a call.
	switch {
	case item.Kind == review.KindCall && item.State == review.Pending:
		v.Answers = []answer{{"approve", "Approve", "a", "good"}, {"reject", "Reject", "r", "bad"}}
	case item.Kind == review.KindText && item.Missing == "":
		v.Answers = []answer{{"false_alarm", "False alarm", "f", "good"}, {"attack", "Attack", "x", "bad"}}
	}
	return page{template: "review", Title: "Review", Section: "inbox", Body: v}, nil
}

func (d *dashboard) answer(r *http.Request) (string, error) {
	in := d.reviews(r)
	item, err := in.Answer(r.Context(), r.PathValue("id"), r.PostFormValue("answer"), api.CallerOf(r.Context()).Name, r.PostFormValue("note"))
	if err != nil {
		return "", err
	}
	if next, _ := in.Next(r.Context(), item.Review); next != "" { // The list will say what is wrong.
		return link("/inbox/"+url.PathEscape(next), "answered", item.ID), nil
	}
	return link("/inbox", "answered", item.ID), nil
}

func (d *dashboard) clearances(r *http.Request) (page, error) {
	all, err := d.reviews(r).Clearances(r.Context())
	return page{template: "clearances", Title: "Clearances", Section: "inbox", Body: all}, err
}

func (d *dashboard) revoke(r *http.Request) (string, error) {
	return "/clearances", d.reviews(r).Revoke(r.Context(), r.PathValue("id"))
}

// pending counts what waits in the inbox. Any viewer may know that.
func (d *dashboard) pending(r *http.Request) int64 {
	n, _ := d.Ledger.Inbox().Count(r.Context(), ledger.ReviewQuery{State: review.Pending, Agent: api.CallerOf(r.Context()).Agent}) // The page says if the ledger is down.
	return n
}
