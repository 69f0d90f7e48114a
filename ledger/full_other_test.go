//go:build !unix

package ledger_test

import "github.com/tollhouse/tollhouse/ledger"

func outgrowTheDisk(*ledger.Ledger) {}
