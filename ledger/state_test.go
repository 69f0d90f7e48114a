package ledger_test

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/internal/ledgerdb"
	"github.com/tollhouse/tollhouse/ledger"
)

// increment adds one to a conversation's count. A machine that stalls may
// refuse an update, which then must not have counted.
func increment(l *ledger.Ledger) (err error) {
	for range 100 {
		err = ledgerdb.Behind(l).UpdateConversation(ctx, "c", func(old []byte) ([]byte, error) {
			n, _ := strconv.Atoi(string(old))
			return strconv.AppendInt(nil, int64(n+1), 10), nil
		})
		if err == nil {
			break
		}
	}
	return err
}

func TestConversations(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		session, err := ledgerdb.Behind(l).Conversation(ctx, "c")
		ok(t, err)
		equal(t, session == nil, true)

		ok(t, increment(l))
		refusal := errors.New("no")
		err = ledgerdb.Behind(l).UpdateConversation(ctx, "c", func([]byte) ([]byte, error) { return []byte("9"), refusal })
		equal(t, errors.Is(err, refusal), true)
		func() {
			defer func() { _ = recover() }()
			_ = ledgerdb.Behind(l).UpdateConversation(ctx, "c", func([]byte) ([]byte, error) { panic("boom") })
		}()
		ok(t, increment(l))
		session, err = ledgerdb.Behind(l).Conversation(ctx, "c")
		ok(t, err)
		equal(t, string(session), "2")
	})
}

func TestMarks(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		ok(t, ledgerdb.Behind(l).UpdateMarks(ctx, "s", func(m ledgerdb.Marks) error {
			m.Put("empty", nil)
			m.Put("a\x00", []byte("old"))
			m.Put("a\x00", []byte{0, 255})
			return nil
		}))
		refusal := errors.New("no")
		equal(t, errors.Is(ledgerdb.Behind(l).UpdateMarks(ctx, "s", func(m ledgerdb.Marks) error { m.Put("undone", nil); return refusal }), refusal), true)
		equal(t, ledgerdb.Behind(l).UpdateMarks(ctx, "s", func(m ledgerdb.Marks) error { m.Put("big", make([]byte, 1<<20)); return nil }) != nil, true)
		ok(t, ledgerdb.Behind(l).UpdateMarks(ctx, "s", func(m ledgerdb.Marks) error {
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
	ok(t, ledgerdb.Behind(l).UpdateMarks(ctx, scope, func(m ledgerdb.Marks) error { _, found = m.Get(key); return nil }))
	return found
}

// A conversation that read a page long ago and has gone on since must stay tainted.
func TestPruneKeepsMarksThatAreStillRead(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		l := s.open(t)
		for _, scope := range []string{"in use", "idle"} {
			ok(t, ledgerdb.Behind(l).UpdateMarks(ctx, scope, func(m ledgerdb.Marks) error { m.Put("k", nil); return nil }))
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
			err := ledgerdb.Behind(ledgers[i%2]).UpdateMarks(ctx, "task", func(m ledgerdb.Marks) error {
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
			b, err := ledgerdb.Behind(l).Secret(ctx)
			ok(t, err)
			return string(b)
		}
		first := secret(s.open(t))
		equal(t, secret(s.open(t)), first)
		equal(t, len(first) >= 32 && first != secret(store(":memory:").open(t)), true)
	})
}
