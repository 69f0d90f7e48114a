package ledger

import "time"

// Shelve does now what an open ledger does in the background.
var Shelve = (*Ledger).shelve

func (l *Ledger) ListsKey(hash string) bool { return l.keyList.Load().byHash[hash].Name != "" }

func (l *Ledger) AgeKeyList(by time.Duration) {
	last := l.keyList.Load()
	l.keyList.Store(&keyList{last.byHash, last.read.Add(-by)})
}
