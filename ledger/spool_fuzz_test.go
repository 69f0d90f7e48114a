package ledger_test

import (
	"os"
	"path/filepath"
	"testing"
)

// FuzzSpool holds that whatever a spool has come to hold, the ledger gets past it and takes more.
func FuzzSpool(f *testing.F) {
	f.Add(`{"sequence":1,"thread":"t","at":"2030-01-01T00:00:00Z","entry":{"to_phase":"a","key":"1"}}` + "\n" + `{"sequence":2,"thread":"t","charge":{},"decision":{}}` + "\n" + `{"sequence":3,"ex`)
	f.Add(`{"sequence":2,"thread":"t","exit":{}}` + "\n" + `{"sequence":1,"review":{"id":"r"}}` + "\n" + `{"sequence":3,"gap":{"dropped":-1}}` + "\n" + `{"sequence":4,"end":{}}`)
	f.Add(`{"sequence":1,"note":{"scope":"read in c","data":{}}}` + "\n" + `{"sequence":2,"note":{"conversation":"c","data":1}}` + "\n" + `{"sequence":3,"note":{}}`)
	f.Fuzz(func(t *testing.T, lines string) {
		t.Setenv("TOLLHOUSE_SPOOL", "")
		s := newFile(t)
		dir := string(s) + "-spool"
		ok(t, os.MkdirAll(dir, 0o700))
		ok(t, os.WriteFile(filepath.Join(dir, "gone.jsonl"), []byte(lines+"\n"), 0o600))
		l := s.open(t)
		enter(l, "a later task", "a")
		flush(t, l)
		equal(t, route(t, l, "a later task"), ">a*")
		equal(t, len(spools(t, filepath.Dir(dir))), 0)
	})
}
