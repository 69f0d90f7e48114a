package ledger_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

// letters are notes that each add to one mark.
func letters(l *ledger.Ledger) ledger.Notes[string] {
	return ledger.Notes[string]{In: l.Shared().Of("shop"), Apply: func(m ledger.Marks, note string) {
		old, _ := m.Get("all")
		m.Put("all", append(old, note[0]))
	}}
}

func spelt(t *testing.T, l *ledger.Ledger) (all string) {
	t.Helper()
	ok(t, letters(l).Read(ctx, "read in c", func(m ledger.Marks) { value, _ := m.Get("all"); all = string(value) }))
	return all
}

func TestNotesOutliveTheirProcessAndCountOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		dir := ownSpool(t)
		l := s.open(t)
		l.Shared().Of("owner").Claim()
		letters(l).Queue("read in c", 0, "a")
		flush(t, l)
		unlock := s.lock(t)
		letters(l).Queue("read in c", 0, strings.Repeat("b", 200<<10))
		letters(l).Queue("read in c", 0, "c")
		l.Shared().Of("shop").QueueSession("c", 7, func([]byte) ([]byte, error) { return nil, nil })
		equal(t, closeAtOnce(l) != nil, true)
		unlock()
		file := spools(t, dir)[0]
		lines, err := os.ReadFile(file)
		ok(t, err)
		for _, want := range []string{"abc", "abcd"} { // The second time, its sender died before it could remove the file.
			ok(t, os.WriteFile(file, lines, 0o600))
			l = s.open(t)
			flush(t, l)
			session, err := l.Shared().Of("shop").Session(ctx, "c")
			equal(t, []any{spelt(t, l), string(session), err}, []any{want, "\n7", nil})
			letters(l).Queue("read in c", 0, "d")
			ok(t, l.Close(ctx))
		}
		equal(t, s.number(t, `SELECT COUNT(*) FROM tollhouse_marks`), 1)
	})
}

func TestANoteThatOverflowsMemoryWaitsOnDisk(t *testing.T) {
	s := newFile(t)
	l := s.open(t)
	unlock := s.lock(t)
	letters(l).Queue("read in c", 64<<20, "a")
	equal(t, errors.Is(letters(l).Queue("read in c", 0, "b").Wait(ctx), ledger.ErrQueued), true)
	unlock()
	flush(t, l)
	equal(t, []any{spelt(t, l), l.Stats()}, []any{"ab", ledger.Stats{}})
}
