package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tollhouse/tollhouse/ledger/internal/ledgerdb"
)

// This file holds the rules by which a charge is counted, once.

func (g *group) prepareCharge(t *task, change *change) (apply func()) {
	c, r := *change.Charge, &reserved{}
	c.At, c.Key, c.Reservation, c.Async, c.tallied = change.At, change.Key, change.Reservation, false, true
	if c.ThreadID = t.ThreadID; c.Reservation != "" {
		ids := change.threads() // Another agent may have taken the id since it was reserved.
		r = g.settle(`id = ? AND thread_id IN (?, ?)`, c.Reservation, ids[0], ids[len(ids)-1])
	}
	visit, place := g.findVisitAt(t, c.Key, c.At), g.findPlace(t, &c)
	return func() {
		var old *Charge
		if c.ID, old = place(r.id != ""); old != nil && !old.Provisional {
			return
		}
		t.adoptAgent(cmp.Or(c.Agent, r.agent))
		if c.NanoUSD == nil { // Unknown is not free: the estimate goes on counting.
			c.held = r.amount
		}
		if old != nil {
			visit = g.findVisitWhere(nil, `transition_id = ?`, old.VisitID)
			g.tx.Sync()
			if c.NanoUSD == nil {
				c.held = max(c.held, old.held+old.cost().NanoUSD)
			}
			c.Agent, c.Tags = cmp.Or(c.Agent, old.Agent), old.Tags.with(c.Tags)
			g.spend(t, visit(), old, -1)
			g.tx.Exec(`DELETE FROM `+g.tx.Charges()+` WHERE charge_id = ?`, old.Seq)
		}
		c.Agent, c.Tags = cmp.Or(c.Agent, r.agent, t.Agent), t.Tags.with(r.tags).with(c.Tags)
		g.charge(t, visit(), &c)
	}
}

// findPlace looks for the ID to store a charge under, and the charge that has it.
// Its answer depends on whether the charge settled a reservation.
func (g *group) findPlace(t *task, c *Charge) func(settled bool) (id string, old *Charge) {
	find := func(id string) func() *Charge {
		var old *Charge
		if c.ID != "" && (t.Cost.Charges > 0 || t.ThreadID == "") {
			g.tx.QueryLater(func(r ledgerdb.Row) { old = new(scanCharge(r)) },
				selectCharges+g.tx.Charges()+` WHERE thread_id = ? AND external_id = ? AND external_id <> ''`, c.ThreadID, id)
		}
		return func() *Charge { return old }
	}
	suffixed := func(facts ...any) string {
		sum := sha256.Sum256(fmt.Appendln(nil, facts...))
		return cleanID(fmt.Sprintf("%s#%x", c.ID, sum[:8]))
	}
	first, byReservation := find(c.ID), func() *Charge { return nil }
	if c.Reservation != "" {
		byReservation = find(suffixed(c.Reservation))
	}
	return func(settled bool) (string, *Charge) {
		if old := byReservation(); old != nil {
			return old.ID, old
		}
		old := first()
		if old == nil || old.Provisional && (!settled || !c.Provisional) {
			return c.ID, old
		}
		if !c.Provisional && c.Tokens != (Tokens{}) && (c.Tokens != old.Tokens || c.Model != old.Model) {
			id := suffixed(c.Model, c.Tokens)
			byUsage := find(id)
			if g.tx.Sync(); byUsage() == nil {
				return id, nil
			}
		}
		if settled {
			return suffixed(c.Reservation), nil
		}
		return c.ID, old
	}
}

func (g *group) charge(t *task, v *Visit, c *Charge) {
	if v != nil {
		c.VisitID, c.Key = v.ID, v.Key
	}
	var price any
	if c.NanoUSD != nil {
		price = *c.NanoUSD
	}
	g.insert(&c.Seq, g.tx.Charges(), "charge_id", `nano_usd, `+chargeColumns, append([]any{price, c.ThreadID, c.VisitID, c.At.UnixMicro(),
		c.ID, c.Provider, c.Model, c.PriceSource, count(c.Provisional), c.held, c.Agent, c.Tags.encode(), 1, string(c.Usage)}, c.Tokens.args()...)...)
	t.touch(c.At)
	g.spend(t, v, c, 1)
	g.records = append(g.records, Record{Charge: c, Agent: c.Agent})
}

// spend adds a charge to its task, its day and the totals, or with a sign of -1 takes it out.
func (g *group) spend(t *task, v *Visit, c *Charge, sign int64) {
	t.Cost = t.Cost.plus(c.cost(), sign)
	t.held += sign * c.held
	for i, n := range c.Tokens.buckets() {
		*t.Tokens.buckets()[i] += sign * *n
	}
	g.totals.Add(ledgerdb.Days, sign, ledgerdb.Values{c.cost().NanoUSD + c.held}, c.At.Format(time.DateOnly))
	g.tallyCharge(v, c, sign, sign)
}

// tallyCharge is the part of spend that pruning undoes. It leaves the caps alone if spend is 0.
func (g *group) tallyCharge(v *Visit, c *Charge, sign, spend int64) {
	cost := c.cost()
	g.totals.Add(ledgerdb.Hours, sign, ledgerdb.Values{cost.NanoUSD, 1, cost.Unpriced}, c.At.Format(ledgerdb.HourLayout))
	if v != nil {
		g.tallyEdge(v, sign, ledgerdb.Values{4: cost.NanoUSD, 5: cost.Unpriced})
	}
	g.tallyCosts(v, c, sign, spend)
}
