package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/postgres"
)

func usd(dollars float64) *int64 { return new(int64(dollars * 1e9)) }

func TestAJourneyAccountsForItsMoney(t *testing.T) {
	s := newSite(t, "")
	at := func(hours int) time.Time { return time.Date(2026, 3, 1, hours, 0, 0, 0, time.UTC) }
	s.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "outer", Key: "o", At: at(0), Agent: "Shop", Tags: ledger.Tags{"customer": "acme"}})
	s.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "quick", Key: "q", Parent: "o", At: at(1)})
	for range 30 {
		s.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Model: "cheap", NanoUSD: usd(0.001), At: at(2), Async: true})
	}
	s.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Model: "dear", NanoUSD: usd(1.5), At: at(3)})
	s.RecordExit(ctx, ledger.Exit{ThreadID: "t", Key: "q", At: at(4)})
	s.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Key: "o", Model: "later", NanoUSD: usd(22.47), At: at(30)})
	s.CloseTask(ctx, ledger.End{ThreadID: "t", Status: "ERROR", At: at(31)})
	s.settle()
	shows(t, s.read("/task?id=t", 200), "dear $1.50", "6 more are not listed", "task had spent $1.53 of $2.00", "over its $2.00",
		"$22.47 of its own, $24.00 with what ran inside", "quick 1 3 h $1.53", "2 Mar 06:00:00", "Failed", "!Done", "customer: acme")
	shows(t, s.read("/costs", 200), "$24.00 in 32 charges", "By agent Shop $24.00", "By customer acme $24.00", "later $22.47", "quick $1.53", "2026-03-02 $22.47")
	shows(t, s.read("/costs?by=model&since=2026-03-01&until=2026-03-01", 200), "dear $1.50", "!later", "!By agent")
	s.read("/costs?by=whim", 400)
}

func TestALongTaskOpensOnItsFailure(t *testing.T) {
	s := newSite(t, "")
	for i := range 230 {
		s.RecordEntry(ctx, ledger.Entry{ThreadID: "a/b", ToPhase: fmt.Sprint("step", i%3), Async: true})
	}
	s.CloseTask(ctx, ledger.End{ThreadID: "a/b", Status: ledger.Failed, Note: "out of stock"})
	s.settle()
	shows(t, s.read("/task?id=a/b", 200), "Failed in step1 : out of stock", "Visits 201–230")
	shows(t, s.read("/task?id=a/b&page=1", 200), "out of stock", "Visits 1–100")
	for path, want := range map[string]string{"/task/a/b": "/task?id=a%2Fb", "/tasks/a%2Fb": "/task?id=a%2Fb", "/tasks/": "/tasks", "/task/": "/tasks"} {
		if got := s.send(s.request(http.MethodGet, path, nil)).Header().Get("Location"); got != want {
			t.Errorf("%s leads to %q", path, got)
		}
	}
	shows(t, s.read("/tasks?visited=step0", 200), "a/b")
	shows(t, s.read("/tasks?visited=step3", 200), "!a/b")
}

func TestAStepThatComesAgainIsNotParallel(t *testing.T) {
	s := newSite(t, "")
	for i, phase := range []string{"fetch", "model", "read", "mail"} {
		key := fmt.Sprint(i)
		s.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: phase, Key: key, Step: map[bool]int{true: 1}[phase != "model"]})
		s.RecordExit(ctx, ledger.Exit{ThreadID: "t", Key: key})
	}
	s.settle()
	shows(t, s.read("/task?id=t", 200), "!fetch parallel", "read parallel", "mail parallel")
}

func TestBrowserBreaksNoShortWord(t *testing.T) {
	s := newSite(t, "").fill()
	id := "ticket-" + strings.Repeat("0d9c1f7e", 5)
	s.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: "research_competitors"})
	s.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: "publish"})
	s.RecordCharge(ctx, ledger.Charge{ThreadID: id, NanoUSD: usd(1236.08)})
	s.RecordDecision(ctx, ledger.Decision{ThreadID: id, Boundary: "fetch_page", Verdict: "block", Outcome: "attack"})
	s.settle()
	b := visit(t, s, "/")
	for _, width := range []int64{1280, 320} {
		b.resize(width, 700)
		for _, path := range []string{"/", "/tasks", "/task?id=order-1", "/costs", "/firewall", "/decisions"} {
			b.open(path)
			b.has(`[...document.querySelectorAll("main *")].flatMap(e => [...e.childNodes]).filter(n => n.nodeType == Node.TEXT_NODE).flatMap(n =>
				[...n.data.matchAll(/[\w$.,]+/g)].filter(({0: word, index}) => {
					const range = new Range()
					range.setStart(n, index), range.setEnd(n, index + word.length)
					return word.length <= 10 && new Set([...range.getClientRects()].map(box => box.top)).size > 1
				}).map(word => innerWidth + location.pathname + " " + word))`, "")
			b.has(`[...document.querySelectorAll(".node text")].filter(e => e.getBBox().x < 2).map(e => e.textContent)`, "")
		}
	}
}

func TestBrowserOnPostgreSQLKeepsItsPlace(t *testing.T) {
	l, err := postgres.Open(ctx, ledgertest.StartCluster(t).URL(t))
	ok(t, err)
	s := serveLedgers(t, l, l, nil, "")
	for i := range 120 {
		s.RecordEntry(ctx, ledger.Entry{ThreadID: fmt.Sprintf("MÜNCHEN-%03d", i), ToPhase: "plan", Async: true})
	}
	for _, key := range []string{"first", "second"} {
		s.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: key, Key: key, Step: 1})
	}
	s.settle()
	b := visit(t, s, "/task?id=t")
	act(b, chromedp.Click(`details:last-of-type > summary`))
	s.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "child", Key: "child", Parent: "first"})
	b.await(`document.querySelectorAll("details").length == 3`)
	b.has(`[...document.querySelectorAll("details")].map(d => d.open) + " " + document.activeElement.querySelector(".name").textContent`, "false,false,true second")
	s.CloseTask(ctx, ledger.End{ThreadID: "t", Key: "child", Status: ledger.Failed, Note: "no stock"})
	b.await(`document.querySelector("#ending")?.textContent.includes("no stock") && document.querySelectorAll("details")[1].open`)

	b.open("/tasks")
	act(b, chromedp.Focus(`a[href$="-119"]`))
	s.RecordEntry(ctx, ledger.Entry{ThreadID: "MÜNCHEN-119", ToPhase: "write"})
	s.RecordEntry(ctx, ledger.Entry{ThreadID: "newer", ToPhase: "plan"})
	b.await(`document.querySelector("a[href$=newer]")`)
	b.has(`document.activeElement.textContent`, "MÜNCHEN-119")

	b.follow(chromedp.SendKeys(`input[name=search]`, "münchen\r"))
	b.sees("120 found")
	b.click(`a[rel=next]`)
	b.click(`a[rel=next]`)
	b.click(`a[rel=prev]`)
	b.sees("MÜNCHEN-069", "MÜNCHEN-020", "!MÜNCHEN-070", "!MÜNCHEN-019")
	b.click(`a[rel=prev]`)
	b.has(`document.querySelector("tbody a").textContent + !document.querySelector("a[rel=prev]")`, "MÜNCHEN-119true")
	b.follow(chromedp.SendKeys(`input[name=search]`, "-00\r"))
	b.eval(`setTimeout(() => history.back())`)
	// A page that comes back from the browser's cache sends no event to wait for.
	for start, got := time.Now(), ""; !strings.HasSuffix(got, "search=m%C3%BCnchen münchen"); time.Sleep(20 * time.Millisecond) {
		moment, cancel := context.WithTimeout(b.ctx, 5*time.Second)
		got, _ = chromedp.Run(moment, chromedp.Evaluate[string](`location.search + " " + document.forms[0].search.value`))
		if cancel(); time.Since(start) > patience {
			t.Fatalf("after Back: %s", got)
		}
	}

	b.resize(320, 700)
	b.open("/tasks")
	b.has(`document.querySelector("tbody td").clientWidth > 110`, "true")
}
