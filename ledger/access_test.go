package ledger_test

import (
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

func TestAnOutageBringsNoRevokedKeyBack(t *testing.T) {
	onBoth(t, func(t *testing.T, s store) {
		server, admin := s.open(t), s.open(t)
		holder := func(hash string) string {
			k, err := server.Shared().FindKey(ctx, hash)
			if err != nil {
				return "unknown"
			}
			return k.Name
		}
		for _, name := range []string{"kept", "revoked"} {
			ok(t, admin.Shared().AddKey(ctx, ledger.AccessKey{Name: name, Role: "agent"}, name))
		}
		equal(t, holder("revoked"), "revoked")
		ok(t, admin.Shared().RevokeKey(ctx, "revoked"))
		for server.ListsKey("revoked") { // A loaded machine may be late.
			time.Sleep(10 * time.Millisecond)
		}
		ok(t, server.Close(ctx))
		equal(t, []string{holder("kept"), holder("revoked")}, []string{"kept", "unknown"})
		server.AgeKeyList(16 * time.Minute)
		equal(t, holder("kept"), "unknown")
	})
}
