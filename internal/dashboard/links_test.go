package dashboard

import (
	"net/http"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

func TestLinksAndBarsMatchTheirFigures(t *testing.T) {
	s := newSite(t, "")
	for id, cost := range map[string]float64{"over": 24, "within": 1} {
		s.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: "plan"})
		s.RecordCharge(ctx, ledger.Charge{ThreadID: id, NanoUSD: usd(cost)})
		s.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: "write"})
	}
	s.settle()
	markup := func(path string) string { return s.send(s.request(http.MethodGet, path, nil)).Body.String() }
	shows(t, markup("/"), `class="node" href="/tasks?visited=plan"`, `href="/costs?since=20`)
	shows(t, markup("/task?id=over"), `<small class="over">`, `class="wide over"`)
	shows(t, markup("/task?id=within"), `!class="over"`, `!class="wide over"`)
}
