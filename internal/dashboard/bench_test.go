package dashboard

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/postgres"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func (s *site) measure(b *testing.B, name, path string) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if w := s.send(s.request(http.MethodGet, path, nil)); w.Code != http.StatusOK {
				b.Fatalf("status %d: %s", w.Code, w.Body)
			}
		}
	})
}

// BenchmarkPages draws each page from the two ledgers that BenchmarkRead in
// package ledger leaves in TOLLHOUSE_BENCH_DIR, or at TOLLHOUSE_BENCH_URL.
func BenchmarkPages(b *testing.B) {
	fw, err := tollhouse.New(nil, nil)
	ok(b, err)
	sizes, sites, task := ledgertest.Sizes(b), map[int]*site{}, ""
	for _, visits := range sizes {
		place, open := ledgertest.Kept(b, os.Getenv("TOLLHOUSE_BENCH_DIR"), fmt.Sprint("visits_", visits)), sqlite.OpenReadOnly
		if strings.Contains(place, "://") {
			open = postgres.OpenReadOnly
		}
		l, err := open(ctx, place)
		ok(b, err)
		defer func() { ok(b, l.Close(ctx)) }()
		early, _, _ := l.Tasks(ctx, ledger.TaskQuery{Ascending: true})
		if len(early) == 0 {
			b.Skip("set TOLLHOUSE_BENCH_DIR to a folder, and fill it with: go test ./ledger -run '^$' -bench Read")
		}
		task = early[0].ThreadID
		sites[visits] = &site{TB: b, url: "http://localhost", handler: api.New(api.Config{Mounts: Mounts(Config{Ledger: l, Firewall: fw})})}
		sites[visits].read("/", http.StatusOK) // The first page parses the templates.
	}
	for _, page := range [][2]string{
		{"overview", "/?period=30d"}, {"tasks", "/tasks"}, {"tasks-by-cost", "/tasks?sort=cost"}, {"tasks-blocked", "/tasks?blocked=true"},
		{"tasks-stuck", "/tasks?stuck=15m"}, {"tasks-of-agent", "/tasks?agent=agent-7"},
		{"search-common", "/tasks?search=task"}, {"search-one", "/tasks?search=" + task[8:16]}, {"search-absent", "/tasks?search=0badc0de"},
		{"phase-common", "/tasks?phase=send"}, {"phase-of-failures", "/tasks?phase=retry"}, {"phase-absent", "/tasks?phase=plan"},
		{"visited-common", "/tasks?visited=draft"}, {"visited-once", "/tasks?visited=escalate"},
		{"task", "/task?id=" + task}, {"firewall", "/firewall"}, {"costs", "/costs"},
		{"decisions", "/decisions?verdict=block"}, {"decision", "/decisions/500"}, {"live", "/live"},
	} {
		for _, visits := range sizes {
			sites[visits].measure(b, fmt.Sprintf("%s/visits=%d", page[0], visits), page[1])
		}
	}
}

// BenchmarkLongJourney opens a journey of 20,000 charged visits, beside one that fills a single page.
func BenchmarkLongJourney(b *testing.B) {
	for name, open := range map[string]func(testing.TB) *site{"sqlite": func(t testing.TB) *site { return newSite(t, "") }, "postgres": postgresSite} {
		b.Run(name, func(b *testing.B) {
			s := open(b)
			s.walk("short", visitsPerPage)
			s.walk("long", 20_000)
			shows(b, s.read("/task?id=long&page=200", http.StatusOK), "Visits 19,901–20,000 of 20,000")
			s.measure(b, "visits=100", "/task?id=short")
			s.measure(b, "visits=20000/first", "/task?id=long")
			s.measure(b, "visits=20000/last", "/task?id=long&page=200")
		})
	}
}
