package dashboard

import (
	"cmp"
	"time"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

// stuckAfter is how long a running task may be silent before it is called stuck.
const stuckAfter = 15 * time.Minute

// A badge is a word and its colour: good, busy, wait, warn, bad or plain.
type badge struct{ Label, Tone string }

var stateTones = map[ledger.State]string{
	ledger.StateRunning: "busy", ledger.StateWaiting: "wait", ledger.StateDone: "good",
	ledger.StateParked: "warn", ledger.StateFailed: "bad",
}

func standing(t ledger.Task) badge {
	if t.State == ledger.StateRunning && time.Since(t.UpdatedAt) > stuckAfter {
		return badge{"Stuck", "warn"}
	}
	return badge{capital(t.State), cmp.Or(stateTones[t.State], "plain")}
}

var enforced = map[tollhouse.Action]badge{
	tollhouse.ActionReject: {"Rejected", "bad"}, tollhouse.ActionWithhold: {"Withheld", "bad"},
	tollhouse.ActionRedact: {"Redacted", "bad"}, tollhouse.ActionDeny: {"Refused", "bad"},
	tollhouse.ActionAsk: {"Asked", "wait"},
}

// outcomeOf says what became of the text or the call.
func outcomeOf(d ledger.Decision) badge {
	if b, ok := enforced[tollhouse.Action(d.Action)]; ok {
		return b
	}
	switch verdict, mode := tollhouse.Verdict(d.Verdict), tollhouse.Mode(d.Mode); {
	case verdict == tollhouse.Block && mode == tollhouse.ModeLog:
		return badge{"Would block", "warn"}
	case verdict == tollhouse.Block:
		return badge{"Blocked", "bad"}
	case verdict == tollhouse.Review:
		return badge{"Review", "warn"}
	case mode == tollhouse.ModePassthrough || mode == tollhouse.ModeOff:
		return badge{"Not screened", "plain"}
	case d.Rule != "":
		return badge{"Approved", "good"}
	}
	return badge{"Passed", "good"}
}

// where names a decision's boundary, or failing that its class.
func where(d ledger.Decision) string { return cmp.Or(d.Boundary, d.Class, "unnamed") }
