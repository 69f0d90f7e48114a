package api

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

func init() {
	register(func(s *server) {
		s.handle("POST /v1/tasks/{thread_id}/entries", recordEntry)
		s.handle("POST /v1/tasks/{thread_id}/exits", recordExit)
		s.handle("POST /v1/tasks/{thread_id}/close", closeTask)
		s.handle("POST /v1/tasks/{thread_id}/charges", recordCharge)
		s.handle("POST /v1/tasks/{thread_id}/reservations", reserve)
		s.handle("DELETE /v1/tasks/{thread_id}/reservations/{id}", release)
	})
}

// requestLedger returns the ledger of the request's firewall. If there is
// none, it writes the error and reports false.
func requestLedger(w http.ResponseWriter, r *http.Request) (*ledger.Ledger, bool) {
	fw, ok := Firewall(w, r)
	if !ok {
		return nil, false
	}
	if fw.Ledger() == nil {
		WriteError(w, http.StatusBadRequest, "no_ledger", "this firewall has no ledger: give it one to record tasks")
	}
	return fw.Ledger(), fw.Ledger() != nil
}

// writeCommitted is a 200 either way: an event that is queued must not be sent again.
func writeCommitted(w http.ResponseWriter, committed bool) {
	WriteJSON(w, http.StatusOK, map[string]bool{"committed": committed})
}

// A move holds the fields of an entry, an exit or a close.
type move struct {
	ToPhase string    `json:"to_phase"`
	Status  string    `json:"status"`
	Note    string    `json:"note"`
	Key     Verbatim  `json:"key"`
	Parent  Verbatim  `json:"parent"`
	Step    int       `json:"step"`
	At      time.Time `json:"at"`
}

func readMove(w http.ResponseWriter, r *http.Request) (l *ledger.Ledger, m move, ok bool) {
	if l, ok = requestLedger(w, r); !ok || !ReadJSON(w, r, &m) {
		return nil, m, false
	}
	// A task's time never runs backwards, so one in the future would stick.
	if m.At.After(time.Now()) {
		m.At = time.Time{}
	}
	return l, m, true
}

func recordEntry(w http.ResponseWriter, r *http.Request) {
	l, m, ok := readMove(w, r)
	if !ok {
		return
	}
	if m.ToPhase == "" {
		invalid(`"to_phase" is missing: name the phase that the task enters, as in {"to_phase": "plan"}`).write(w)
		return
	}
	writeCommitted(w, l.RecordEntry(r.Context(), ledger.Entry{ThreadID: r.PathValue("thread_id"), ToPhase: m.ToPhase,
		Status: m.Status, Note: m.Note, Key: string(m.Key), Parent: string(m.Parent), Step: m.Step, At: m.At}))
}

func recordExit(w http.ResponseWriter, r *http.Request) {
	if l, m, ok := readMove(w, r); ok {
		writeCommitted(w, l.RecordExit(r.Context(), ledger.Exit{ThreadID: r.PathValue("thread_id"),
			Key: string(m.Key), Status: m.Status, Note: m.Note, At: m.At}))
	}
}

func closeTask(w http.ResponseWriter, r *http.Request) {
	if l, m, ok := readMove(w, r); ok {
		writeCommitted(w, l.CloseTask(r.Context(), ledger.End{ThreadID: r.PathValue("thread_id"), Status: m.Status, Note: m.Note, At: m.At}))
	}
}

func recordCharge(w http.ResponseWriter, r *http.Request) {
	var req struct {
		CostUSD     *float64        `json:"cost_usd"`
		Provider    string          `json:"provider"`
		Model       string          `json:"model"`
		Usage       json.RawMessage `json:"usage"`
		ID          Verbatim        `json:"id"`
		Key         Verbatim        `json:"key"`
		Reservation string          `json:"reservation"`
		Provisional bool            `json:"provisional"`
	}
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.CostUSD == nil && req.Model == "" && len(req.Usage) == 0 {
		invalid(`the charge is empty: send "cost_usd", or "provider", "model" and the provider's "usage" object`).write(w)
		return
	}
	receipt, err := fw.Charge(r.Context(), tollhouse.Charge{Thread: r.PathValue("thread_id"), Visit: string(req.Key),
		ID: string(req.ID), Provisional: req.Provisional, Reservation: req.Reservation,
		Provider: req.Provider, Model: req.Model, Usage: req.Usage, CostUSD: req.CostUSD})
	if err != nil {
		invalid("%v", err).write(w)
		return
	}
	WriteJSON(w, http.StatusOK, receipt)
}

func reserve(w http.ResponseWriter, r *http.Request) {
	var req struct {
		CostUSD      *float64 `json:"cost_usd"`
		Provider     string   `json:"provider"`
		Model        string   `json:"model"`
		InputTokens  int64    `json:"input_tokens"`
		OutputTokens int64    `json:"output_tokens"`
	}
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.CostUSD == nil && (req.Model == "" || req.InputTokens == 0 && req.OutputTokens == 0) {
		invalid(`there is no estimate: send "cost_usd", or "model" with the most "input_tokens" and "output_tokens" that the call may use`).write(w)
		return
	}
	grant, err := fw.Reserve(r.Context(), tollhouse.Estimate{Thread: r.PathValue("thread_id"), CostUSD: req.CostUSD,
		Provider: req.Provider, Model: req.Model, InputTokens: req.InputTokens, OutputTokens: req.OutputTokens})
	if err != nil {
		invalid("%v", err).write(w)
		return
	}
	WriteJSON(w, http.StatusOK, grant)
}

func release(w http.ResponseWriter, r *http.Request) {
	if l, ok := requestLedger(w, r); ok {
		writeCommitted(w, l.Release(r.Context(), r.PathValue("id")))
	}
}
