package ledgerdb

import "context"

// Package ledger sets these, so that the rest of this module can reach more of
// a *ledger.Ledger than its public API promises.
var (
	// Open returns the *ledger.Ledger that is kept in a driver's database.
	Open func(context.Context, Driver) (any, error)
	// Behind returns the inside of a *ledger.Ledger.
	Behind func(ledger any) Inside
)

// Inside is what a ledger keeps for a firewall, and its tables for the dashboard.
//
// Updates never queue: they commit or return an error. Each is atomic among
// all who share the store. Its function runs at most once, and must be quick
// and not call the ledger; if it fails, nothing is stored and its error is returned.
type Inside interface {
	// Read runs fn on one snapshot. ready says whether Tollhouse's tables exist.
	Read(ctx context.Context, fn func(tx *Tx, ready bool) error) error
	// Crowded reports whether the store works, but callers are queuing for it.
	Crowded() bool
	// Conversation returns a stored session. An absent one is nil with no
	// error; an error means that the store could not say.
	Conversation(ctx context.Context, id string) ([]byte, error)
	// UpdateConversation replaces a session with what change makes of it.
	UpdateConversation(ctx context.Context, id string, change func(session []byte) ([]byte, error)) error
	// UpdateMarks runs fn on one scope's marks. Its changes survive a power cut.
	UpdateMarks(ctx context.Context, scope string, fn func(Marks) error) error
	// Secret returns random bytes made with the ledger, for salting hashes.
	// Whoever can read the store can read them.
	Secret(ctx context.Context) ([]byte, error)
}

// Marks are the small values kept under one scope, such as the deeds that a
// task has done. If a method fails, UpdateMarks does, and what was read is void.
type Marks interface {
	Get(key string) (value []byte, ok bool)
	// Put sets a mark. Its value may be empty, and at most 64 KiB.
	Put(key string, value []byte)
}
