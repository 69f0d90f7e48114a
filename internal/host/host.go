// Package host lets the private engine tell a firewall whose visit it works in,
// without a public name for that.
package host

// Key is the context key of the *tollhouse.Firewall that recorded the visit.
// Decisions and charges are filed in that firewall's ledger too, its budget
// holds too, and its prices fill the gaps.
type Key struct{}
