package ledger_test

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

func TestAChargeBelongsToOneVisit(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		for i, phase := range []string{"draft", "check", "draft"} {
			l.RecordEntry(ctx, ledger.Entry{ThreadID: "t", ToPhase: phase, Key: name("k", i)})
			for range 2 { // A repeated delivery counts once.
				l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: name("r", i), NanoUSD: new(int64(i+1) * dollar),
					Tokens: ledger.Tokens{Input: 1, CacheRead: 2, CacheWrite: 3, CacheWrite1h: 4, Output: 5, Reasoning: 6}})
			}
		}
		l.CloseTask(ctx, ledger.End{ThreadID: "t"})
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Key: "k0", NanoUSD: new(dollar / 2), Usage: []byte(`{"n":1}`)})
		j := journey(t, l, "t")
		equal(t, []float64{*j.Visits[0].Cost.USD(), *j.Visits[1].Cost.USD(), *j.Visits[2].Cost.USD(), *j.Task.Cost.USD()}, []float64{1.5, 2, 3, 6.5})
		equal(t, j.Visits[1].Tokens, ledger.Tokens{Input: 1, CacheRead: 2, CacheWrite: 3, CacheWrite1h: 4, Output: 5, Reasoning: 6})
		equal(t, j.Task.Tokens, ledger.Tokens{Input: 3, CacheRead: 6, CacheWrite: 9, CacheWrite1h: 12, Output: 15, Reasoning: 18})
		equal(t, string(j.Charges[1].Usage), `{"n":1}`)
		equal(t, j.Task.State, ledger.StateDone)
	})
}

func TestUnknownCostStaysUnknown(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		enter(l, "t", "a")
		budget := ledger.Reservation{ThreadID: "t", NanoUSD: dollar * 6 / 10, TaskCap: dollar}
		id, err := l.Reserve(ctx, budget)
		ok(t, err)
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", Reservation: id})
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", NanoUSD: new(int64(7))})
		j := journey(t, l, "t")
		equal(t, j.Task.Cost, ledger.Cost{NanoUSD: 7, Charges: 2, Unpriced: 1})
		equal(t, j.Visits[0].Cost.USD(), nil)
		equal(t, j.Charges[0].NanoUSD, nil)
		_, err = l.Reserve(ctx, budget)
		equal(t, errors.Is(err, ledger.ErrOverBudget), true)
	})
}

func TestADroppedStreamKeepsItsCharge(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		enter(l, "t", "a")
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: "cut", Provisional: true, NanoUSD: new(dollar)})
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: "whole", Provisional: true, NanoUSD: new(dollar)})
		enter(l, "t", "b")
		l.RecordCharge(ctx, ledger.Charge{ThreadID: "t", ID: "whole", NanoUSD: new(int64(5))})
		j := journey(t, l, "t")
		equal(t, j.Task.Cost, ledger.Cost{NanoUSD: dollar + 5, Charges: 2})
		equal(t, j.Visits[0].Cost, j.Task.Cost)
	})
}

func TestWorkersStayUnderTheCap(t *testing.T) {
	const price = dollar * 3 / 100
	for kind, budget := range map[string]ledger.Reservation{"task": {TaskCap: dollar}, "day": {DayCap: dollar}} {
		t.Run(kind, func(t *testing.T) {
			onBoth(t, func(t *testing.T, s store) {
				ledgers := []*ledger.Ledger{s.open(t), s.open(t)}
				var spent atomic.Int64
				day := time.Now().UTC().Day()
				together(32, func(i int) {
					l, r := ledgers[i%2], budget
					if r.ThreadID, r.NanoUSD = "t", price; kind == "day" {
						r.ThreadID = name("t", i)
					}
					for range 1000 {
						id, err := l.Reserve(ctx, r)
						if errors.Is(err, ledger.ErrOverBudget) {
							return
						} else if err == nil {
							spent.Add(price)
							l.RecordCharge(ctx, ledger.Charge{ThreadID: r.ThreadID, Reservation: id, NanoUSD: new(price)})
						}
					}
				})
				if day != time.Now().UTC().Day() {
					t.Skip("the day changed")
				}
				equal(t, spent.Load(), 33*price)
			})
		})
	}
}

func TestReservations(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		enter(l, "t", "a")
		all := ledger.Reservation{ThreadID: "t", NanoUSD: dollar, TaskCap: dollar, TTL: time.Nanosecond}
		_, err := l.Reserve(ctx, all)
		ok(t, err)
		all.TTL = time.Hour
		id, err := l.Reserve(ctx, all) // The first has expired.
		ok(t, err)
		l.Release(ctx, id)
		_, err = l.Reserve(ctx, all)
		ok(t, err)

		all.NanoUSD = math.MaxInt64
		_, err = l.Reserve(ctx, all)
		equal(t, errors.Is(err, ledger.ErrOverBudget), true)
		l.CloseTask(ctx, ledger.End{ThreadID: "t", Status: ledger.Failed})
		equal(t, route(t, l, "t"), ">a:PARKED")
		equal(t, journey(t, l, "t").Task.State, ledger.StateParked)

		_, err = l.Reserve(ctx, ledger.Reservation{ThreadID: "t", NanoUSD: -1})
		equal(t, err != nil && !errors.Is(err, ledger.ErrOverBudget), true)
	})
}
