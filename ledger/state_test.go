package ledger_test

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

// increment adds one to a conversation's count. A machine that stalls may
// refuse an update, which then must not have counted.
func increment(l *ledger.Ledger) (err error) {
	for range 100 {
		err = l.UpdateConversation(ctx, "c", func(old []byte) ([]byte, error) {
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
		session, err := l.Conversation(ctx, "c")
		ok(t, err)
		equal(t, session == nil, true)

		ok(t, increment(l))
		refusal := errors.New("no")
		err = l.UpdateConversation(ctx, "c", func([]byte) ([]byte, error) { return []byte("9"), refusal })
		equal(t, errors.Is(err, refusal), true)
		func() {
			defer func() { _ = recover() }()
			_ = l.UpdateConversation(ctx, "c", func([]byte) ([]byte, error) { panic("boom") })
		}()
		ok(t, increment(l))
		session, err = l.Conversation(ctx, "c")
		ok(t, err)
		equal(t, string(session), "2")
	})
}

func TestMarks(t *testing.T) {
	onAll(t, func(t *testing.T, l *ledger.Ledger) {
		ok(t, l.UpdateMarks(ctx, "s", func(m *ledger.Marks) error {
			m.Put("empty", nil)
			m.Put("a\x00", []byte("old"))
			m.Put("a\x00", []byte{0, 255})
			m.Put("gone", nil)
			m.Delete("gone")
			m.Delete("never")
			return nil
		}))
		refusal := errors.New("no")
		equal(t, errors.Is(l.UpdateMarks(ctx, "s", func(m *ledger.Marks) error { m.Put("undone", nil); return refusal }), refusal), true)
		equal(t, l.UpdateMarks(ctx, "s", func(m *ledger.Marks) error { m.Put("big", make([]byte, 1<<20)); return nil }) != nil, true)
		ok(t, l.UpdateMarks(ctx, "s", func(m *ledger.Marks) error {
			value, _ := m.Get("a\x00")
			_, empty := m.Get("empty")
			_, undone := m.Get("undone")
			equal(t, []any{value, empty, undone, m.Count()}, []any{[]byte{0, 255}, true, false, 2})
			return nil
		}))
		ok(t, l.UpdateMarks(ctx, "other", func(m *ledger.Marks) error { equal(t, m.Count(), 0); return nil }))
	})
}

func TestAClaimIsTakenOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		ledgers := []*ledger.Ledger{s.open(t), s.open(t)}
		var taken atomic.Int64
		together(32, func(i int) {
			var held bool
			err := ledgers[i%2].UpdateMarks(ctx, "task", func(m *ledger.Marks) error {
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
			b, err := l.Secret(ctx)
			ok(t, err)
			return string(b)
		}
		first := secret(s.open(t))
		equal(t, secret(s.open(t)), first)
		equal(t, len(first) >= 32 && first != secret(store(":memory:").open(t)), true)
	})
}
