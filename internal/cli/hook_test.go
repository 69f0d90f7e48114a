package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tollhouse/tollhouse/ledger"
)

// They also race to make the ledger.
func TestTwentyHooksAtOnceLoseNothing(t *testing.T) {
	db := filepath.Join(t.TempDir(), "t.db")
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			for _, event := range []string{"PreToolUse", "PostToolUse"} {
				cmd := exec.Command("tollhouse", "hook", "codex", event, "--db", db)
				cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls"},
					"tool_use_id": "%d", "tool_response": "cart.go"}`, i))
				if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
					t.Errorf("%s: %v", out, err)
				}
			}
		})
	}
	wg.Wait()
	l, err := openLedger(t.Context(), db, true)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close(t.Context())
	j, err := l.Journey(t.Context(), "s", ledger.Page{})
	if err != nil {
		t.Fatal(err)
	}
	if len(j.Visits) != 20 || len(j.Decisions) != 40 || slices.ContainsFunc(j.Visits, func(v ledger.Visit) bool { return v.Status != ledger.Done }) {
		t.Errorf("%d decisions, and the visits %+v", len(j.Decisions), j.Visits)
	}
}

func TestAttachPutsNoPasswordInARepository(t *testing.T) {
	for _, db := range []string{"postgres://app:hunter22@127.0.0.1:1/t", "postgres://app@127.0.0.1:1/t?password=hunter22"} {
		cmd := exec.Command("tollhouse", "attach", "codex", "--project", "--db", db)
		cmd.Dir = t.TempDir()
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "PGPASSWORD") || strings.Contains(string(out), "hunter22") {
			t.Errorf("%s: %v", out, err)
		}
	}
}
