package ledger_test

import (
	"os"
	"path/filepath"
	"testing"
)

// TestWriteSamplesOfTheSpool makes the spool of a process that ended while its ledger was locked.
func TestWriteSamplesOfTheSpool(t *testing.T) {
	dir := os.Getenv("TOLLHOUSE_SAMPLES")
	if dir == "" {
		t.Skip("TOLLHOUSE_SAMPLES is not set")
	}
	spool, s := ownSpool(t), newFile(t)
	l := s.open(t)
	flush(t, l)
	defer s.lock(t)()
	work(l, "")
	equal(t, closeAtOnce(l) != nil, true)
	lines, err := os.ReadFile(spools(t, spool)[0])
	ok(t, err)
	ok(t, os.WriteFile(filepath.Join(dir, "spool.jsonl"), lines, 0o644))
}

func TestEachReleasesSpool(t *testing.T) {
	t.Setenv("TOLLHOUSE_SPOOL", "")
	direct := store(":memory:").open(t)
	work(direct, "")
	eachRelease(t, "spool.jsonl", func(t *testing.T, lines []byte) {
		s := newFile(t)
		ok(t, os.Mkdir(string(s)+"-spool", 0o700))
		ok(t, os.WriteFile(filepath.Join(string(s)+"-spool", "0006000000000000-WRITER.jsonl"), lines, 0o600))
		equal(t, journey(t, s.open(t), "t"), journey(t, direct, "t"))
	})
}
