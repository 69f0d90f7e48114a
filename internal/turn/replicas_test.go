package turn_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
	"github.com/tollhouse/tollhouse/internal/testkit/ledgertest"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/ledger/postgres"
)

// Each replica has a connection of its own, so it knows only what the other has committed.
func TestReplicasOnPostgreSQLScreenEachPieceOnce(t *testing.T) {
	url := ledgertest.StartCluster(t).URL(t)
	var firewalls []*tollhouse.Firewall
	for range 2 {
		l, err := postgres.Open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close(context.Background()) })
		firewalls = append(firewalls, adaptertest.Firewall(t, clean, tollhouse.Options{Ledger: l}))
	}
	// There are more marks than one read of a remote store fetches.
	const turns, rejected = 40, 3
	var history []turn.Piece
	for i := range turns {
		c := turn.Of(firewalls[i%2], "c")
		prompt := fmt.Sprint("Question ", i, strings.Repeat(" about kettles", i%3*4))
		if i == rejected {
			prompt = adaptertest.Injection
		}
		history = append(history, user(prompt))
		got := screen(t, c, history...)
		withheld := slices.ContainsFunc(got.Changes, func(c turn.Change) bool { return c.Piece == 2*rejected })
		if len(got.Decisions) != 1 || withheld != (i >= rejected) || len(got.Changes) > 1 {
			t.Fatalf("turn %d: %d decisions, and the changes %+v", i, len(got.Decisions), got.Changes)
		}
		history = append(history, assistant(fmt.Sprint("Answer ", i, strings.Repeat(" on their prices", i%2*4))))
		if _, err := c.Replied(t.Context(), history[len(history)-1:]); err != nil {
			t.Fatal(err)
		}
	}
	s, err := firewalls[0].Conversation("c").Session(t.Context())
	if err != nil || s.Counts.Evaluations != turns || s.Counts.Blocks != 1 || !isClean(t, turn.Of(firewalls[0], "c")) {
		t.Errorf("got %+v, %v, or the conversation is not clean", s.Counts, err)
	}
}
