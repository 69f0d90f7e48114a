package ledger

import (
	"context"
	"encoding/json"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// maxList bounds each list in a decision.
const maxList = 1024

// A Decision is what the ledger keeps of a firewall's answer.
type Decision struct {
	Seq      int64     `json:"decision_id,omitempty"`   // set by the ledger
	VisitID  int64     `json:"transition_id,omitempty"` // set by the ledger; 0 if it belongs to no visit
	At       time.Time `json:"at,omitzero"`             // zero means now
	ThreadID string    `json:"thread_id,omitempty"`     // may be empty
	// Key names the visit; empty means the newest one that was open at At.
	Key          string   `json:"key,omitempty"`
	Conversation string   `json:"conversation_id,omitempty"`
	Class        string   `json:"cls,omitempty"`
	Boundary     string   `json:"boundary,omitempty"`
	ToolCallID   string   `json:"tool_call_id,omitempty"`
	Verdict      string   `json:"verdict,omitempty"` // "block" counts as a block in any mode
	Category     string   `json:"category,omitempty"`
	Action       string   `json:"action,omitempty"`
	Mode         string   `json:"mode,omitempty"`
	Tier         int      `json:"tier"`
	Cause        string   `json:"cause,omitempty"`
	Probability  *float64 `json:"probability,omitempty"` // nil if nothing was scored
	Hash         string   `json:"hash,omitempty"`        // of the payload
	Spans        [][2]int `json:"spans,omitempty"`
	Unread       int      `json:"unread,omitempty"` // parts that were not screened
	ElapsedMS    float64  `json:"elapsed_ms"`
	Steps        []Step   `json:"steps,omitempty"`
	Excerpt      string   `json:"excerpt,omitempty"`
	// Reason is a plain sentence that says why. It must quote no screened text.
	Reason string `json:"reason,omitempty"`
	// Agent and PolicyVersion name the policy that decided.
	Agent         string `json:"agent,omitempty"`
	PolicyVersion string `json:"policy_version,omitempty"`
	// For an authorization, Rule is the rule that failed, and ReadBefore the
	// boundaries that had been read before the call.
	Rule       string   `json:"rule,omitempty"`
	ReadBefore []string `json:"read_before,omitempty"`
	// Outcome is what was done, or in log mode would have been: one of [Stops],
	// or "held", "approved", "rejected", "cleared" or "unread". A plain pass has none.
	Outcome string `json:"outcome,omitempty"`
	// Review is the id of what was held for a person, and By is who answered.
	Review string `json:"review,omitempty"`
	By     string `json:"answered_by,omitempty"`

	Async bool `json:"-"` // as in an [Entry]
}

// A Step is one check's part in a decision.
type Step struct {
	Name      string  `json:"name"`
	Outcome   string  `json:"outcome"`
	ElapsedMS float64 `json:"elapsed_ms"`
}

const decisionColumns = `thread_id, transition_id, decided_at, conversation_id, class, boundary, verdict, category, action, mode, agent, detail`

const selectDecisions = `SELECT decision_id, ` + decisionColumns + ` FROM tollhouse_decisions`

func scanDecision(r ledgerdb.Row) Decision {
	d := Decision{Seq: r.Int(), ThreadID: r.Text(), VisitID: r.Int(), At: fromMicros(r.Int()), Conversation: r.Text(),
		Class: r.Text(), Boundary: r.Text(), Verdict: r.Text(), Category: r.Text(), Action: r.Text(), Mode: r.Text(), Agent: r.Text()}
	_ = json.Unmarshal([]byte(r.Text()), &d) // Damaged detail must not hide the verdict.
	return d
}

// detail is the JSON of the fields that have no column.
func (d Decision) detail() string {
	d.Seq, d.VisitID, d.At, d.ThreadID, d.Conversation = 0, 0, time.Time{}, "", ""
	d.Class, d.Boundary, d.Verdict, d.Category, d.Action, d.Mode, d.Agent = "", "", "", "", "", "", ""
	text, _ := json.Marshal(d) // It fails only for numbers that clean has replaced.
	return string(text)
}

// clean makes d storable, and shares no memory with the caller afterwards.
func (d *Decision) clean() {
	number := func(x float64) float64 {
		if math.IsNaN(x) {
			return 0
		}
		return min(max(x, 0), 1e9)
	}
	for _, s := range []*string{&d.ThreadID, &d.Key, &d.Conversation, &d.ToolCallID, &d.Rule} {
		*s = cleanID(*s)
	}
	for _, s := range []*string{&d.Class, &d.Boundary, &d.Verdict, &d.Category, &d.Action, &d.Mode, &d.Cause, &d.Hash, &d.Agent, &d.PolicyVersion, &d.Outcome, &d.Review, &d.By} {
		*s = cleanName(*s)
	}
	d.VisitID, d.Excerpt, d.ElapsedMS = 0, cleanText(d.Excerpt, maxNote), number(d.ElapsedMS)
	d.Reason = cleanText(d.Reason, maxID)
	if d.Probability != nil {
		d.Probability = new(number(*d.Probability))
	}
	d.Spans, d.Steps, d.ReadBefore = head(d.Spans), head(d.Steps), head(d.ReadBefore)
	for i, s := range d.Steps {
		d.Steps[i] = Step{cleanName(s.Name), cleanName(s.Outcome), number(s.ElapsedMS)}
	}
	for i, s := range d.ReadBefore {
		d.ReadBefore[i] = cleanName(s)
	}
}

func head[T any](list []T) []T { return slices.Clone(list[:min(len(list), maxList)]) }

// RecordDecision adds a decision. It keeps the first 1,024 items of each list.
func (l *Ledger) RecordDecision(ctx context.Context, d Decision) (committed bool) {
	d.clean()
	c := &change{Thread: d.ThreadID, At: d.At, Key: d.Key, Decision: &d}
	d.At = time.Time{}
	return l.record(ctx, c, len(d.Excerpt)+len(d.Reason)+16*len(d.Spans)+maxName*(len(d.Steps)+len(d.ReadBefore))/4, d.Async)
}

func (g *group) decide(t *task, d Decision, v *Visit, at time.Time) {
	detail := d.detail()
	if d.At, d.Async = at, false; v != nil {
		d.VisitID, d.Key, d.At = v.ID, v.Key, later(at, v.EnteredAt).Truncate(time.Microsecond)
	}
	g.insert(&d.Seq, "tollhouse_decisions", "decision_id", decisionColumns+", outcome",
		d.ThreadID, d.VisitID, d.At.UnixMicro(), d.Conversation, d.Class, d.Boundary, d.Verdict, d.Category, d.Action, d.Mode, d.Agent, detail, d.Result())
	t.touch(at)
	t.adoptAgent(d.Agent)
	t.Decisions++
	t.Blocks += count(d.blocked())
	g.tallyDecision(&d, 1)
	g.records = append(g.records, Record{Decision: &d, Agent: d.Agent})
}

func (g *group) tallyDecision(d *Decision, sign int64) {
	g.totals.Add(ledgerdb.Hours, sign, ledgerdb.Values{3: 1, 4: count(d.blocked())}, d.At.Format(ledgerdb.HourLayout))
	g.totals.Add(ledgerdb.Rulings, sign, ledgerdb.Values{1, int64(d.ElapsedMS * 1000)}, d.Boundary, d.Class, d.Category, d.Verdict, d.Mode)
	g.tallyOutcome(d, sign)
	for _, s := range d.Steps {
		us := int64(s.ElapsedMS * 1000)
		g.totals.Add(ledgerdb.Checks, sign, ledgerdb.Values{1, us, ledgerdb.Latest: d.At.UnixMicro()}, s.Name, s.Outcome, strconv.Itoa(bits.Len64(uint64(us))))
	}
}
