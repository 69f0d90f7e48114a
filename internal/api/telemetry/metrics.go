// Package telemetry shows a firewall and its ledger to Prometheus and
// OpenTelemetry. Neither gets any screened text.
package telemetry

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/ledger"
)

// Metrics counts what one process does, and serves the counts.
type Metrics struct {
	http.Handler
	requests, decisions, checks, visits, tokens, cost, charges *prometheus.CounterVec
	stops, answers                                             *prometheus.CounterVec
	latency, worked                                            *prometheus.HistogramVec
	categories, phases, models, checkNames, agents             labelSet
}

// NewMetrics watches l. Give what [Metrics.Decided] returns to each firewall as OnDecision,
// so that decisions are counted even while the ledger is away.
func NewMetrics(l *ledger.Ledger) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: "tollhouse_" + name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, label string) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: "tollhouse_" + name, Help: help, Buckets: buckets}, []string{"agent", label})
	}
	m := &Metrics{
		Handler:  promhttp.HandlerFor(withoutEmptyAgent(registry), promhttp.HandlerOpts{}),
		requests: counter("http_requests_total", "Requests that were answered.", "route", "code"),
		decisions: counter("decisions_total", "Decisions. The cause of a review is doubt or outage.",
			"agent", "cls", "verdict", "category", "action", "mode", "tier", "cause"),
		stops:   counter("stops_total", "What was stopped, or in log mode would have been: attack, outage, doubt, leak, refused or held.", "agent", "stop", "mode"),
		answers: counter("approvals_total", "Held calls that a person answered: approved or rejected.", "agent", "answer"),
		checks:  counter("checks_total", "Checks that ran, by outcome.", "agent", "check", "outcome"),
		latency: histogram("decision_duration_seconds", "Time to a decision.", prometheus.ExponentialBuckets(0.0001, 4, 10), "cls"),
		visits:  counter("visits_total", "Visits that finished.", "agent", "phase"),
		worked:  histogram("visit_duration_seconds", "Time in a visit, without waits.", prometheus.ExponentialBuckets(0.01, 4, 10), "phase"),
		charges: counter("charges_total", "Charges, with or without a known price.", "agent", "model", "priced"),
		cost:    counter("cost_usd_total", "Dollars in charges with a known price.", "agent", "model"),
		tokens:  counter("tokens_total", "Tokens, in buckets that never overlap.", "agent", "model", "bucket"),
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "tollhouse_ledger_queued_events", Help: "Events waiting to be written."},
		func() float64 { return float64(l.Stats().Queued) })
	auto.NewCounterFunc(prometheus.CounterOpts{Name: "tollhouse_ledger_dropped_events_total", Help: "Events that were lost."},
		func() float64 { return float64(l.Stats().Dropped) })
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "tollhouse_ledger_up", Help: "0 while writes to the ledger fail, else 1."},
		func() float64 {
			if l.Stats().Err != nil {
				return 0
			}
			return 1
		})
	l.Observe(m.recorded)
	return m
}

// Answered counts a request under its route's pattern, which is empty if it had none.
func (m *Metrics) Answered(pattern string, status int) {
	m.requests.WithLabelValues(pattern, strconv.Itoa(status)).Inc()
}

// withoutEmptyAgent leaves out the label of a policy that has no name.
func withoutEmptyAgent(all prometheus.Gatherer) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		families, err := all.Gather()
		for _, family := range families {
			for _, metric := range family.Metric {
				metric.Label = slices.DeleteFunc(slices.Clone(metric.Label), func(l *dto.LabelPair) bool { return l.GetName() == "agent" && l.GetValue() == "" })
			}
		}
		return families, err
	}
}

// Decided returns a function that counts the decisions of a policy, which may be nil.
func (m *Metrics) Decided(policy *tollhouse.Policy) func(tollhouse.Decision) {
	agent := m.agents.admit(cmp.Or(policy, &tollhouse.Policy{}).Name)
	return func(d tollhouse.Decision) {
		if d.Replay {
			return
		} else if d.Stop != "" {
			m.stops.WithLabelValues(agent, string(d.Stop), string(d.ModeApplied)).Inc()
		}
		m.decisions.WithLabelValues(agent, string(d.Class), string(d.Verdict), m.categories.admit(string(d.Category)),
			string(d.Action), string(d.ModeApplied), strconv.Itoa(d.Tier), string(d.Cause)).Inc()
		m.latency.WithLabelValues(agent, string(d.Class)).Observe(d.ElapsedMS / 1000)
		for _, s := range d.Steps {
			m.checks.WithLabelValues(agent, m.checkNames.admit(s.Name), string(s.Outcome)).Inc()
		}
	}
}

func (m *Metrics) recorded(r ledger.Record) {
	agent := m.agents.admit(r.Agent)
	if d := r.Decision; d != nil && (d.Outcome == "approved" || d.Outcome == "rejected") {
		m.answers.WithLabelValues(agent, d.Outcome).Inc()
	}
	if v := r.Visit; v != nil {
		phase := m.phases.admit(v.ToPhase)
		m.visits.WithLabelValues(agent, phase).Inc()
		m.worked.WithLabelValues(agent, phase).Observe(v.Worked(v.ExitedAt).Seconds())
	}
	// A counter cannot take back a provisional charge when it is replaced.
	if c := r.Charge; c != nil && !c.Provisional {
		model, t := m.models.admit(cmp.Or(c.Model, "unknown")), c.Tokens
		m.charges.WithLabelValues(agent, model, strconv.FormatBool(c.NanoUSD != nil)).Inc()
		if c.NanoUSD != nil {
			m.cost.WithLabelValues(agent, model).Add(float64(*c.NanoUSD) / 1e9)
		}
		for bucket, n := range map[string]int64{"input": t.Input, "cache_read": t.CacheRead,
			"cache_write": t.CacheWrite + t.CacheWrite1h, "output": t.Output, "reasoning": t.Reasoning} {
			m.tokens.WithLabelValues(agent, model, bucket).Add(float64(n))
		}
	}
}

// A labelSet bounds a label whose values callers choose.
type labelSet struct {
	mu   sync.Mutex
	seen map[string]bool
}

const maxLabelValues, maxLabelBytes = 64, 100

func (s *labelSet) admit(value string) string {
	value = text.Printable(text.Clip(value, maxLabelBytes))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.seen[value] && len(s.seen) >= maxLabelValues {
		return "other"
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	s.seen[value] = true
	return value
}
