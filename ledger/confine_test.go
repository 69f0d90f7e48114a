package ledger_test

import (
	"errors"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

func TestConfinedAgentsKeepToTheirOwnTasks(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		ledgers, agents := []*ledger.Ledger{s.open(t), s.open(t)}, []string{"shop", "mail"}
		ledgers[0].Shared().Of("shop").Claim()
		enter(ledgers[0], "old", "plan")
		stored := func(i int, id string) string {
			id, err := ledgers[i].Shared().Of(agents[i]).TaskID(ctx, id)
			ok(t, err)
			return id
		}
		equal(t, []string{stored(0, "old"), stored(1, "old"), stored(1, "new@@shop")}, []string{"old", "old@@mail", "new@@shop@@mail"})

		together(2, func(i int) {
			l, agent := ledgers[i], agents[i]
			ctx := l.Shared().Of(agent).Confine(ctx)
			for n := range 20 {
				id := name("t", n)
				l.RecordEntry(ctx, ledger.Entry{ThreadID: id, ToPhase: agent, Agent: agent, Tags: ledger.Tags{"of": agent}, Async: n%2 == 0})
				call := ledger.Reservation{ThreadID: id, Agent: agent, NanoUSD: 6, TaskCap: 10}
				held, err := l.Reserve(ctx, call)
				if err != nil {
					t.Error(err)
				}
				l.RecordCharge(ctx, ledger.Charge{ThreadID: id, Agent: agent, ID: "r", Reservation: held, NanoUSD: new(int64(5 + i))})
				l.RecordDecision(ctx, ledger.Decision{ThreadID: id, Agent: agent})
				if i == 1 {
					_, err = l.Reserve(ctx, call)
					equal(t, errors.Is(err, ledger.ErrOverBudget), true)
				}
			}
		})
		flush(t, ledgers...)
		for n := range 20 {
			for i, agent := range agents {
				j := journey(t, ledgers[i], stored(i, name("t", n)))
				equal(t, []any{j.Task.Agent, j.Task.Phase, j.Task.Tags["of"], j.Task.State, j.Task.Cost.NanoUSD, len(j.Visits), len(j.Charges), len(j.Decisions)},
					[]any{agent, agent, agent, []ledger.State{"running", "parked"}[i], int64(5 + i), 1, 1, 1})
				decisions, err := ledgers[i].Decisions(ctx, ledger.DecisionQuery{ThreadID: name("t", n), Agent: agent})
				ok(t, err)
				equal(t, decisions, j.Decisions)
			}
		}
		equal(t, s.number(t, `SELECT COUNT(*) FROM tollhouse_reserved`), 0)
	})
}
