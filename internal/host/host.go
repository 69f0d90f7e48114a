// Package host holds what the server and the private engine tell a firewall,
// and no user of the library needs a name for.
package host

import "context"

// Key is the context key of the *tollhouse.Firewall that recorded the visit.
// Decisions and charges are filed in that firewall's ledger too, its budget
// holds too, and its prices fill the gaps.
type Key struct{}

type oversizeKey struct{}

// WithOversize says that a payload was found to be past the limit before all of
// it was read. The firewall blocks whatever stands in for it.
func WithOversize(ctx context.Context) context.Context {
	return context.WithValue(ctx, oversizeKey{}, true)
}

// Oversize reports whether ctx comes from [WithOversize].
func Oversize(ctx context.Context) bool { return ctx.Value(oversizeKey{}) != nil }

// ClassAware is a classifier that stands for a Python one. If that one cannot
// tell trust classes apart, it waits for tier2_min_turns in every class.
type ClassAware interface {
	SupportsClass() bool
}
