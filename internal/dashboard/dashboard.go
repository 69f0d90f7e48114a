// Package dashboard serves the pages on which an operator reads a ledger.
// They are rendered on the server, and work without their one script.
package dashboard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/ledger"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Config says what a dashboard shows.
type Config struct {
	// Ledger is only read, so it should be opened read-only.
	Ledger *ledger.Ledger
	// Firewall gives the policy, and its own ledger says whether writes are failing.
	Firewall *tollhouse.Firewall
	// Agents, if set, has all the server's policies.
	Agents *api.Agents
	// Token is the server's. Empty means that nobody has to sign in.
	Token string
}

type dashboard struct{ Config }

// Mounts returns the dashboard's routes.
func Mounts(cfg Config) []api.Mount {
	d := &dashboard{cfg}
	mounts := []api.Mount{
		{Pattern: "GET /live", Handler: http.HandlerFunc(d.live)},
		{Pattern: "GET /task/{id...}", Handler: http.HandlerFunc(toTask), Public: true},
		{Pattern: "GET /tasks/{id...}", Handler: http.HandlerFunc(toTask), Public: true},
		{Pattern: "GET /assets/{name}", Handler: http.HandlerFunc(serveAsset), Public: true},
		{Pattern: "POST /signin", Handler: http.HandlerFunc(signIn), Public: true},
		{Pattern: "GET /signin", Handler: http.HandlerFunc(followLink), Public: true},
		{Pattern: "POST /signout", Handler: http.HandlerFunc(signOut), Public: true},
	}
	for pattern, build := range map[string]func(*http.Request) (page, error){
		"GET /{$}":            d.home,
		"GET /tasks":          d.tasks,
		"GET /task":           d.task, // The id is in the query: browsers rewrite ".." in a path, even when it is escaped.
		"GET /costs":          d.costs,
		"GET /firewall":       d.firewall,
		"GET /decisions":      d.decisions,
		"GET /decisions/{id}": d.decision,
	} {
		mounts = append(mounts, api.Mount{Pattern: pattern, Handler: d.serve(build), Unauthorized: http.HandlerFunc(askForToken)})
	}
	return append(mounts, d.inboxMounts()...)
}

// A page is a template and what it shows.
type page struct {
	template       string
	Title, Section string
	Body           any

	Version string       // what /live answered before the page was read; empty if the page is not live
	Writer  ledger.Stats // of the connection that records
	SignOut bool
	// BadPolicies says why policies that were changed are not in force.
	BadPolicies []string
	Pending     int64 // reviews
	// Unkept are the policies that are silent on review.keep, so that what they stop is lost.
	Unkept []string
}

// A problem is an error that has a page of its own.
type problem struct {
	status              int
	Title, Reason, Hint string
}

func (p *problem) Error() string { return p.Reason }

func badRequest(format string, args ...any) error {
	return &problem{status: http.StatusBadRequest, Title: "This address has a mistake", Reason: fmt.Sprintf(format, args...)}
}

func explain(err error) *problem {
	if errors.Is(err, ledger.ErrBadQuery) {
		err = badRequest("%v", err)
	}
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	return &problem{http.StatusServiceUnavailable, "The ledger cannot be read", err.Error(),
		"Check the file or server that --db names. Screening goes on meanwhile, and this page comes back by itself."}
}

func (d *dashboard) serve(build func(*http.Request) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Read first, so that a write which the page misses still counts as news.
		version, status := d.version(r.Context()), http.StatusOK
		p, err := build(r)
		if err != nil {
			why := explain(err)
			p, status = page{template: "problem", Title: why.Title, Body: why}, why.status
		}
		p.Version, p.Writer, p.SignOut = version, d.writer(), api.CallerOf(r.Context()).Name != ""
		p.Pending, p.Unkept = d.pending(r), d.unkept(r)
		p.BadPolicies = d.Agents.Problems(api.CallerOf(r.Context()))
		render(w, status, p)
	}
}

func (d *dashboard) writer() ledger.Stats {
	if l := d.Firewall.Ledger(); l != nil {
		return l.Stats()
	}
	return ledger.Stats{}
}

// version changes whenever a page may have.
func (d *dashboard) version(ctx context.Context) string {
	n, err := d.Ledger.Changes(ctx)
	if err != nil {
		return "unreadable"
	}
	return fmt.Sprint(n, "-", d.writer().Err == nil, "-", crc32.ChecksumIEEE(fmt.Append(nil, d.Agents.Problems(api.CallerOf(ctx)))))
}

// live is polled. A stream for each tab would use up the six connections that
// a browser allows to one host.
func (d *dashboard) live(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write([]byte(d.version(r.Context())))
}

func render(w http.ResponseWriter, status int, p page) {
	var html bytes.Buffer
	if err := templates()[p.template].Execute(&html, p); err != nil {
		slog.Error("a dashboard page failed", "page", p.template, "error", err)
		api.WriteError(w, http.StatusInternalServerError, "internal", "the page could not be drawn: please report it, with the error in the server's log")
		return
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cache-Control", "no-store")
	// With no-referrer, browsers would send the sign-in form with a null Origin.
	h.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_, _ = w.Write(html.Bytes())
}
