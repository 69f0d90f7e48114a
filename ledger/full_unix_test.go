//go:build unix

package ledger_test

import (
	"errors"
	"log"
	"syscall"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

// outgrowTheDisk records while its process may write nothing, then lifts the limit.
func outgrowTheDisk(l *ledger.Ledger) {
	var limit syscall.Rlimit
	err := errors.Join(l.Flush(ctx), syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}))
	enter(l, "t", "a", "b", "c")
	queued := l.Stats().Queued
	if err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit), l.Close(ctx)); err != nil || queued != 3 {
		log.Fatal(err, queued)
	}
}

func TestFullDisk(t *testing.T) {
	s := newFile(t)
	cmd := spawn("cramped", s)
	cmd.Stderr = nil // It may be a file, which the child cannot write.
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	equal(t, route(t, s.open(t), "t"), ">a a>b b>c*")
}
