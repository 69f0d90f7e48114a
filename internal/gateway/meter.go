package gateway

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/price"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger"
)

// A meter is what is known of one round's cost.
type meter struct {
	opened   bool // the ledger has a provisional charge
	free     bool // the provider never took the call, or refused it
	complete bool // the reply came to its end
	model    string
	fellBack bool // another model than the one asked for took over
	usage    string
	facts    price.Facts
	written  int // bytes of output in a stream so far
}

// metered notes the model, usage and tier that a reply, or an event of one, reports.
func (m *meter) metered(o object) {
	m.model = cmp.Or(o.str("model"), m.model)
	if usage := o.get("usage"); usage.IsObject() {
		m.usage = usage.Raw
	}
	m.facts.Note(o.Result)
}

// enter makes the request a visit, unless the client records its task's visits itself.
func (x *exchange) enter() {
	if l := x.fw.Ledger(); l != nil && x.client.thread == "" {
		x.turn.Visit = x.ref
		l.RecordEntry(x.ctx, ledger.Entry{ThreadID: x.turn.Thread, ToPhase: "model", Key: x.ref, Agent: x.fw.Policy().Name, Tags: x.tags(), Async: true})
	}
}

// reserve holds the most that the round may cost, and opens its charge.
func (x *exchange) reserve() error {
	r := x.request
	grant, err := x.turn.Reserve(x.ctx, turn.Estimate{
		Provider: x.provider.name, Model: r.model, ServiceTier: r.tier, Tags: x.tags(),
		MaxOutput: r.maxOutput, Silent: strings.HasSuffix(x.path, "/embeddings"),
	}, x.size)
	switch {
	case err != nil:
		return err
	case grant.Code == "unavailable":
		return &failure{http.StatusServiceUnavailable, grant.Code, grant.Reason}
	case !grant.Granted:
		x.turn.Visit = "" // The task is parked, and should stay so.
		return &failure{http.StatusPaymentRequired, grant.Code, grant.Reason}
	}
	charge := x.charge()
	charge.Provisional, charge.Reservation = true, grant.ID
	_, err = x.turn.Charge(x.ctx, charge)
	x.opened = true
	return err
}

// charge has an id of our own, since some providers give every reply the same.
func (x *exchange) charge() tollhouse.Charge {
	return tollhouse.Charge{Async: true, Tags: x.tags(),
		ID: x.ref + "-" + strconv.Itoa(x.rounds), Provider: x.provider.name, Model: cmp.Or(x.model, x.request.model)}
}

// finish settles the charge and ends the visit, with a fault if there was one.
// It comes before the reply's last byte, so that the client's next request, to
// any replica, finds them and knows the reply.
func (x *exchange) finish(fault string) {
	if x.finished || x.turn == nil {
		return
	}
	x.finished = true
	x.settle()
	switch l, ctx, thread := x.fw.Ledger(), x.ctx, x.turn.Thread; {
	case x.turn.Visit == "":
	case fault != "":
		l.CloseTask(ctx, ledger.End{ThreadID: thread, Status: ledger.Failed, Note: fault, Async: true})
	case len(x.passed) == 0:
		l.CloseTask(ctx, ledger.End{ThreadID: thread, Status: ledger.Done, Async: true})
	default:
		l.RecordExit(ctx, ledger.Exit{ThreadID: thread, Key: x.ref, Async: true})
	}
	if x.reply != nil {
		x.end(x.reply, x.passed)
	}
}

func (x *exchange) settle() {
	if !x.opened {
		return
	}
	charge := x.charge()
	if x.free {
		charge.CostUSD = new(0.0)
	} else if charge.Provisional = !x.complete; charge.Provisional {
		// Anthropic counts the output only at the end, which a cut stream never reaches.
		if out, least := gjson.Get(x.usage, "output_tokens"), int64(x.written/turn.BytesPerToken); out.Exists() && out.Int() < least {
			x.usage = with(x.usage, "output_tokens", strconv.FormatInt(least, 10))
		}
	}
	charge.Usage = json.RawMessage(x.facts.Into(x.usage))
	// The policy's prices go by the name that the client knows.
	if _, priced := x.fw.Policy().Prices.Models[x.request.model]; priced && !x.fellBack {
		charge.Model = x.request.model
	}
	if _, err := x.turn.Charge(x.ctx, charge); err != nil {
		x.log.Warn("an upstream's usage could not be read, so the call's cost is unknown", "provider", x.provider.name)
	}
}
