package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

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

// agentOf returns the name of the policy of a request that has a ledger.
func agentOf(r *http.Request) string {
	return r.Context().Value(firewallKey{}).(*tollhouse.Firewall).Policy().Name
}

type committedJSON struct {
	Committed bool `json:"committed"`
}

// writeCommitted is a 200 either way: an event that is queued must not be sent again.
func writeCommitted(w http.ResponseWriter, committed bool) {
	WriteJSON(w, http.StatusOK, committedJSON{committed})
}

// An exitRequest is also that of a close, where the key names the visit that the task ends in.
type exitRequest struct {
	Key    Verbatim `json:"key"`
	Status string   `json:"status"`
	Note   string   `json:"note"`
	At     pastTime `json:"at"`
}

type entryRequest struct {
	ToPhase string      `json:"to_phase"`
	Parent  Verbatim    `json:"parent"`
	Step    int         `json:"step"`
	Tags    ledger.Tags `json:"tags"`
	exitRequest
}

// A pastTime is zero, which means now, if it is given as later than now: a
// task's time never runs backwards, so one in the future would stick.
type pastTime struct{ time.Time }

func (t *pastTime) UnmarshalJSON(data []byte) error {
	if t.Time.UnmarshalJSON(data) != nil {
		return fmt.Errorf(`"at" is %.40q: give a time with its zone, such as 2026-01-31T09:00:00Z`, bytes.Trim(data, `"`))
	}
	if t.After(time.Now()) {
		t.Time = time.Time{}
	}
	return nil
}

func recordEntry(w http.ResponseWriter, r *http.Request) {
	var req entryRequest
	l, ok := requestLedger(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.ToPhase == "" {
		invalid(`"to_phase" is missing: name the phase that the task enters, as in {"to_phase": "plan"}`).write(w)
		return
	}
	if err := req.Tags.Check(); err != nil {
		invalid("%v", err).write(w)
		return
	}
	writeCommitted(w, l.RecordEntry(r.Context(), ledger.Entry{ThreadID: r.PathValue("thread_id"), ToPhase: req.ToPhase, Agent: agentOf(r), Tags: req.Tags,
		Status: req.Status, Note: req.Note, Key: string(req.Key), Parent: string(req.Parent), Step: req.Step, At: req.At.Time}))
}

func recordExit(w http.ResponseWriter, r *http.Request) {
	var req exitRequest
	if l, ok := requestLedger(w, r); ok && ReadJSON(w, r, &req) {
		writeCommitted(w, l.RecordExit(r.Context(), ledger.Exit{ThreadID: r.PathValue("thread_id"),
			Key: string(req.Key), Status: req.Status, Note: req.Note, At: req.At.Time}))
	}
}

func closeTask(w http.ResponseWriter, r *http.Request) {
	var req exitRequest
	if l, ok := requestLedger(w, r); ok && ReadJSON(w, r, &req) {
		writeCommitted(w, l.CloseTask(r.Context(), ledger.End{ThreadID: r.PathValue("thread_id"),
			Key: string(req.Key), Agent: agentOf(r), Status: req.Status, Note: req.Note, At: req.At.Time}))
	}
}

type gapRequest struct {
	Dropped int64    `json:"dropped"`
	First   pastTime `json:"first_at"`
	Last    pastTime `json:"last_at"`
}

func recordGap(w http.ResponseWriter, r *http.Request) {
	var req gapRequest
	l, ok := requestLedger(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.Dropped < 1 {
		invalid(`"dropped" is missing or below 1: give the number of events that were lost`).write(w)
		return
	}
	writeCommitted(w, l.RecordGap(r.Context(), ledger.Gap{ThreadID: r.PathValue("thread_id"), Dropped: req.Dropped, First: req.First.Time, Last: req.Last.Time}))
}

type chargeRequest struct {
	CostUSD     *float64        `json:"cost_usd"`
	Provider    string          `json:"provider"`
	Model       string          `json:"model"`
	Usage       json.RawMessage `json:"usage"`
	ServiceTier string          `json:"service_tier"`
	ID          Verbatim        `json:"id"`
	Key         Verbatim        `json:"key"`
	Reservation string          `json:"reservation"`
	Provisional bool            `json:"provisional"`
	Tags        ledger.Tags     `json:"tags"`
	At          pastTime        `json:"at"`
}

func recordCharge(w http.ResponseWriter, r *http.Request) {
	var req chargeRequest
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.CostUSD == nil && req.Model == "" && len(req.Usage) == 0 {
		invalid(`the charge is empty: send "cost_usd", or "provider", "model" and the provider's "usage" object`).write(w)
		return
	}
	charge := req.charge()
	charge.Thread = r.PathValue("thread_id")
	receipt, err := fw.Charge(r.Context(), charge)
	writeResult(w, r, receipt, err)
}

func (req *chargeRequest) charge() tollhouse.Charge {
	return tollhouse.Charge{Visit: string(req.Key), ID: string(req.ID), Provisional: req.Provisional, Reservation: req.Reservation, Tags: req.Tags, At: req.At.Time,
		Provider: req.Provider, Model: req.Model, Usage: req.Usage, ServiceTier: req.ServiceTier, CostUSD: req.CostUSD}
}

type reserveRequest struct {
	CostUSD      *float64    `json:"cost_usd"`
	Provider     string      `json:"provider"`
	Model        string      `json:"model"`
	InputTokens  int64       `json:"input_tokens"`
	OutputTokens int64       `json:"output_tokens"`
	Tags         ledger.Tags `json:"tags"`
	// With TextBytes, the tokens are estimated as for a turn.
	TextBytes   *int   `json:"text_bytes"`
	Files       int    `json:"files"`
	MaxOutput   int64  `json:"max_output_tokens"`
	ServiceTier string `json:"service_tier"`
}

func reserve(w http.ResponseWriter, r *http.Request) {
	var req reserveRequest
	fw, ok := Firewall(w, r)
	if !ok || !ReadJSON(w, r, &req) {
		return
	}
	if req.TextBytes != nil {
		estimate := turn.Estimate{Provider: req.Provider, Model: req.Model, ServiceTier: req.ServiceTier, MaxOutput: req.MaxOutput, Tags: req.Tags}
		grant, err := turn.Of(fw, r.PathValue("thread_id")).Reserve(r.Context(), estimate, turn.Size{Bytes: *req.TextBytes, Files: req.Files})
		writeResult(w, r, grant, err)
		return
	}
	if req.CostUSD == nil && (req.Model == "" || req.InputTokens == 0 && req.OutputTokens == 0) {
		invalid(`there is no estimate: send "cost_usd", or "model" with the most "input_tokens" and "output_tokens" that the call may use`).write(w)
		return
	}
	grant, err := fw.Reserve(r.Context(), tollhouse.Estimate{Thread: r.PathValue("thread_id"), CostUSD: req.CostUSD, Tags: req.Tags,
		Provider: req.Provider, Model: req.Model, InputTokens: req.InputTokens, OutputTokens: req.OutputTokens, ServiceTier: req.ServiceTier})
	writeResult(w, r, grant, err)
}

func release(w http.ResponseWriter, r *http.Request) {
	if l, ok := requestLedger(w, r); ok {
		writeCommitted(w, l.Release(r.Context(), r.PathValue("id")))
	}
}
