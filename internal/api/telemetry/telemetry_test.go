package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func newLedger(t *testing.T) *ledger.Ledger {
	t.Helper()
	l, err := sqlite.Open(t.Context(), ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	return l
}

func TestMetrics(t *testing.T) {
	l := newLedger(t)
	m := NewMetrics(l)
	for _, cause := range []tollhouse.Outcome{"doubt", "outage", "outage"} {
		m.Decided(nil)(tollhouse.Decision{Verdict: tollhouse.Review, Cause: cause, Steps: []tollhouse.Step{{Name: "judge", Outcome: cause}}})
	}
	for _, replay := range []bool{false, true, true} {
		m.Decided(nil)(tollhouse.Decision{Stop: tollhouse.StopHeld, ModeApplied: tollhouse.ModeBlock, Replay: replay})
	}
	l.RecordDecision(t.Context(), ledger.Decision{Outcome: "rejected"})
	m.Answered("POST /v1/inspect", http.StatusTooManyRequests)
	l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "t", ToPhase: "a\x1b[2J\r", Agent: "shop"})
	l.CloseTask(t.Context(), ledger.End{ThreadID: "t"})
	for i := range 100 {
		l.RecordCharge(t.Context(), ledger.Charge{Model: fmt.Sprint("m", i), NanoUSD: new(int64(5e8))})
	}
	l.RecordCharge(t.Context(), ledger.Charge{Model: "m0"})
	if err := l.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "late", ToPhase: "plan"})

	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`cause="doubt",cls="",mode="",tier="0",verdict="review"} 1`, `checks_total{check="judge",outcome="outage"} 2`,
		`cost_usd_total{model="m0"} 0.5`, `cost_usd_total{model="other"} 18`, `charges_total{model="m0",priced="false"} 1`,
		`visits_total{agent="shop",phase="a\\x1b[2J\\r"} 1`,
		`stops_total{mode="block",stop="held"} 1`, `approvals_total{answer="rejected"} 1`,
		"ledger_dropped_events_total 1", "ledger_queued_events 0", "ledger_up 1", `http_requests_total{code="429",route="POST /v1/inspect"} 1`,
	} {
		if !strings.Contains(w.Body.String(), want+"\n") {
			t.Errorf("no line ends with %s", want)
		}
	}
}

// exporterFor sets variables given as NAME=value, and no other OTEL_* ones.
func exporterFor(t *testing.T, settings ...string) *Exporter {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, value)
	}
	e, err := NewExporter(t.Context(), "v1", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestExportIsOffUnlessAskedFor(t *testing.T) {
	collector := httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	endpoint := "EXPORTER_OTLP_ENDPOINT=" + collector.URL
	for _, settings := range [][]string{
		{"SERVICE_NAME=agent"}, {endpoint, "SDK_DISABLED=true"}, {endpoint, "TRACES_EXPORTER=none"}, {endpoint, "EXPORTER_OTLP_PROTOCOL=grpc"},
	} {
		if exporterFor(t, settings...) != nil {
			t.Errorf("%v exports", settings)
		}
	}
}

func valueOf(attrs []*common.KeyValue, key string) string {
	for _, kv := range attrs {
		if kv.Key == key {
			return fmt.Sprint(kv.Value.Value)
		}
	}
	return ""
}

func TestATaskIsOneTrace(t *testing.T) {
	var mu sync.Mutex
	spans := map[string]*otlp.Span{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		var data otlp.TracesData
		if err := proto.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Team") != "a" || strings.Contains(string(body), "private") {
			t.Errorf("%s %v: %q, %v", r.URL, r.Header, body, err)
			return
		}
		if got := valueOf(data.ResourceSpans[0].Resource.Attributes, "service.name"); got != "&{agent}" {
			t.Errorf("the service is %s", got)
		}
		for _, s := range data.ResourceSpans[0].ScopeSpans[0].Spans {
			spans[s.Name] = s
		}
	}))
	defer collector.Close()
	e := exporterFor(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL, "EXPORTER_OTLP_HEADERS=team=a", "SERVICE_NAME=agent")
	l, ctx := newLedger(t), t.Context()
	e.Watch(l)
	l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "research", Key: "r", Note: "private"})
	l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: "fetch", Key: "f", Parent: "r"})
	l.RecordDecision(ctx, ledger.Decision{ThreadID: "t", Key: "f", Class: "ingest", Verdict: "block", Excerpt: "private"})
	l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Key: "r", Provider: "azure", Model: "gpt-4o", Tokens: ledger.Tokens{Input: 1, CacheRead: 2, Output: 4, Reasoning: 8}})
	l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Key: "r", Provider: "google", Model: "gemini"})
	l.CloseTask(ctx, ledger.End{ThreadID: "t"})
	if l.Close(ctx) != nil || e.provider.ForceFlush(ctx) != nil || e.Close(ctx) != nil {
		t.Fatal("not everything was sent")
	}

	mu.Lock()
	defer mu.Unlock()
	for child, parent := range map[string]string{"fetch": "research", "run_guardrail ingest": "fetch", "chat gpt-4o": "research"} {
		c, p := spans[child], spans[parent]
		if c == nil || p == nil || string(c.ParentSpanId) != string(p.SpanId) || string(c.TraceId) != string(p.TraceId) {
			t.Errorf("%s is not inside %s", child, parent)
		}
	}
	if got := valueOf(spans["chat gemini"].GetAttributes(), "gen_ai.provider.name"); got != "&{gcp.gemini}" {
		t.Errorf("Google is named %q", got)
	}
	for key, want := range map[string]string{"gen_ai.provider.name": "&{azure.ai.openai}", "gen_ai.usage.input_tokens": "&{3}", "gen_ai.usage.output_tokens": "&{12}", "tollhouse.cost_usd": ""} {
		if got := valueOf(spans["chat gpt-4o"].GetAttributes(), key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}

func TestATaskIsSampledWhole(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer collector.Close()
	e := exporterFor(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL, "TRACES_SAMPLER=parentbased_traceidratio", "TRACES_SAMPLER_ARG=0.5")
	defer e.Close(t.Context())
	sent := tracetest.NewSpanRecorder()
	e.provider.RegisterSpanProcessor(sent)
	for i := range 40 {
		thread := fmt.Sprint("t", i)
		e.export(ledger.Record{Decision: &ledger.Decision{ThreadID: thread, VisitID: 1}})
		e.export(ledger.Record{Visit: &ledger.Visit{Transition: ledger.Transition{ID: 1, ThreadID: thread}}})
	}
	traces := map[string]int{}
	for _, s := range sent.Ended() {
		traces[s.SpanContext().TraceID().String()]++
	}
	if n := len(traces); n == 0 || n == 40 || len(sent.Ended()) != 2*n {
		t.Errorf("%d spans were sent, of %d tasks in 40", len(sent.Ended()), n)
	}
}
