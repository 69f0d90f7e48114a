package ledger_test

import (
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// increment adds one to a conversation's count.
func increment(l *ledger.Ledger) error {
	p := l.Shared().QueueSession("c", nil, func(old []byte) ([]byte, error) {
		n, _ := strconv.Atoi(string(old))
		return strconv.AppendInt(nil, int64(n+1), 10), nil
	})
	for !p.Done() { // A machine that stalls may end a wait early.
		_ = p.Wait(ctx)
	}
	return p.Wait(ctx)
}

func TestConversations(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		session, err := l.Shared().Session(ctx, "c")
		ok(t, err)
		equal(t, session == nil, true)

		ok(t, increment(l))
		refusal := errors.New("no")
		err = l.Shared().QueueSession("c", nil, func([]byte) ([]byte, error) { return []byte("9"), refusal }).Wait(ctx)
		equal(t, errors.Is(err, refusal), true)
		ok(t, increment(l))
		session, err = l.Shared().Session(ctx, "c")
		ok(t, err)
		equal(t, string(session), "2")
	})
}

func TestMarks(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		ok(t, updateMarks(l, "s", func(m ledger.Marks) error {
			m.Put("empty", nil)
			m.Put("a\x00", []byte("old"))
			m.Put("a\x00", []byte{0, 255})
			return nil
		}))
		refusal := errors.New("no")
		equal(t, errors.Is(updateMarks(l, "s", func(m ledger.Marks) error { m.Put("undone", nil); return refusal }), refusal), true)
		equal(t, updateMarks(l, "s", func(m ledger.Marks) error { m.Put("big", make([]byte, 1<<20)); return nil }) != nil, true)
		ok(t, updateMarks(l, "s", func(m ledger.Marks) error {
			value, _ := m.Get("a\x00")
			_, empty := m.Get("empty")
			_, undone := m.Get("undone")
			equal(t, []any{value, empty, undone}, []any{[]byte{0, 255}, true, false})
			return nil
		}))
		equal(t, marked(t, l, "other", "empty"), false)
	})
}

func marked(t *testing.T, l *ledger.Ledger, scope, key string) (found bool) {
	t.Helper()
	ok(t, updateMarks(l, scope, func(m ledger.Marks) error { _, found = m.Get(key); return nil }))
	return found
}

// A conversation that read a page long ago and has gone on since must stay tainted.
func TestPruneKeepsMarksThatAreStillRead(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		for _, scope := range []string{"in use", "idle"} {
			ok(t, updateMarks(l, scope, func(m ledger.Marks) error { m.Put("k", nil); return nil }))
		}
		s.exec(t, `UPDATE tollhouse_scopes SET updated_at = 1`)
		marked(t, l, "in use", "k")
		_, err := l.Prune(ctx, ledger.PruneQuery{Before: time.Now().Add(-time.Hour)})
		ok(t, err)
		equal(t, []bool{marked(t, l, "in use", "k"), marked(t, l, "idle", "k")}, []bool{true, false})
	})
}

func TestAClaimIsTakenOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		ledgers := []*ledger.Ledger{s.open(t), s.open(t)}
		var taken atomic.Int64
		together(32, func(i int) {
			var held bool
			err := updateMarks(ledgers[i%2], "task", func(m ledger.Marks) error {
				if _, held = m.Get("refund"); !held {
					m.Put("refund", nil)
				}
				return nil
			})
			if err == nil && !held {
				taken.Add(1)
			}
		})
		equal(t, taken.Load(), 1)
	})
}

func TestSecret(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		secret := func(l *ledger.Ledger) string {
			b, err := l.Shared().Secret(ctx)
			ok(t, err)
			return string(b)
		}
		first := secret(s.open(t))
		equal(t, secret(s.open(t)), first)
		equal(t, len(first) >= 32 && first != secret(store(":memory:").open(t)), true)
	})
}

func updateMarks(l *ledger.Ledger, scope string, fn func(ledger.Marks) error) error {
	return l.Shared().UpdateMarks(ctx, []string{scope}, func(m []ledger.Marks) error { return fn(m[0]) })
}

func TestQueuedMarksOutlastAnOutage(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		unlock := s.lock(t)
		var last *ledger.Pending
		for i := range 100 { // more than are fetched together
			last = l.Shared().QueueMarks("s", 0, func(m ledger.Marks) {
				old, _ := m.Get("all")
				m.Put("all", append(old, "0123456789"...))
				m.Cache(name("k", i), nil)
				m.Delete(name("k", i-50))
			})
		}
		equal(t, errors.Is(last.Wait(ctx), ledger.ErrQueued), true)
		unlock()
		flush(t, l)
		ok(t, last.Wait(ctx))
		var got []any
		ok(t, s.open(t).Shared().ReadMarks(ctx, "s", func(m ledger.Marks) {
			all, _ := m.Get("all")
			_, deleted := m.Get("k49")
			_, kept := m.Get("k99")
			got = []any{len(all), deleted, kept}
		}))
		equal(t, got, []any{1000, false, true})

		ok(t, l.Close(ctx))
		var cause error
		l.Shared().QueueMarks("s", 0, func(ledger.Marks) {}).OnLoss(func(err error) { cause = err })
		equal(t, errors.Is(cause, ledger.ErrClosed), true)
	})
}

func TestPruneKeepsClaimsAndLiveConversations(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		scopes := []string{"done in ledger 1", "done in task gone", "done in task running", "read in idle", "read in c", "seen in c", "read in recent", "seen in recent"}
		for _, scope := range scopes {
			ok(t, updateMarks(l, scope, func(m ledger.Marks) error { m.Put("k", nil); return nil }))
		}
		ok(t, increment(l))
		play(l, "running", "+a")
		l.RecordDecision(ctx, ledger.Decision{ThreadID: "running", Conversation: "c", At: at(1)})
		for claims, want := range [][]string{
			{"done in ledger 1", "done in task gone", "done in task running", "read in c", "seen in c", "read in recent", "seen in recent"},
			{"done in task running", "read in c", "seen in c", "read in recent", "seen in recent"},
		} {
			s.exec(t, `UPDATE tollhouse_conversations SET updated_at = 1; UPDATE tollhouse_scopes SET updated_at = 1 WHERE scope <> 'seen in recent'`)
			pruned, err := l.Prune(ctx, ledger.PruneQuery{Before: time.Now().Add(-time.Hour), Claims: claims == 1})
			ok(t, err)
			equal(t, pruned, ledger.Pruned{})
			equal(t, slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return !marked(t, l, scope, "k") }), want)
		}
	})
}

func TestAConversationBelongsToItsAgent(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		ok(t, increment(l))
		s.exec(t, `DELETE FROM tollhouse_meta WHERE name = 'owner'`) // as version 1 left it
		l = s.open(t)
		l.Shared().Of("shop").Claim()
		l.Shared().Of("mail").QueueSession("c", nil, func(old []byte) ([]byte, error) { return append(old, 'm'), nil })
		for _, scope := range []string{"read in c", "done in ledger 1"} {
			l.Shared().Of("mail").QueueMarks(scope, 0, func(m ledger.Marks) { m.Put("k", nil) })
		}
		flush(t, l)
		shop, mail := s.open(t).Shared().Of("shop"), s.open(t).Shared().Of("mail")
		var got []any
		for _, agent := range []ledger.Shared{shop, mail} {
			for _, id := range []string{"c", "c\x1fmail"} {
				session, err := agent.Session(ctx, id)
				ok(t, err)
				got = append(got, string(session))
			}
			for _, scope := range []string{"read in c", "done in ledger 1"} {
				ok(t, agent.ReadMarks(ctx, scope, func(m ledger.Marks) { _, found := m.Get("k"); got = append(got, found) }))
			}
		}
		equal(t, got, []any{"1", "", false, true, "m", "", true, true})
	})
}
