package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestCommandsUseTheJudge(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		letter := "P"
		if strings.Contains(string(body), "kettle") {
			letter = "A"
		}
		if key := r.Header.Get("X-Api-Key"); key != "right-secret" {
			http.Error(w, `{"error": {"message": "invalid: `+key+`"}}`, http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `data: {"type": "content_block_delta", "delta": {"text": "`+letter+`"}}`+"\n\n"+`data: {"type": "message_stop"}`+"\n\n")
	}))
	defer server.Close()
	policy := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(policy, []byte("judge: {provider: anthropic, api_key_env: JUDGE_TEST_KEY, endpoint: '"+server.URL+"'}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key, args, want string
		status          int
		calls           int64
	}{
		{"", "check", "no API key: set JUDGE_TEST_KEY", exitError, 0},
		{"", "scan", "no API key: set JUDGE_TEST_KEY", exitError, 0},
		{"right-secret", "check", "is valid", exitFine, 0},
		{"right-secret", "check --live", "The judge answered P", exitFine, 1},
		{"wrong-secret", "check --live", "401 (invalid: [hidden]): check the API key", exitError, 1},
		{"right-secret", "scan --json", `"category":"off_topic","tier":3`, exitBlocked, 1},
	} {
		t.Setenv("JUDGE_TEST_KEY", c.key)
		var out strings.Builder
		status := run(t.Context(), append(strings.Fields(c.args), "--policy", policy), strings.NewReader("The blue kettle costs $24."), &out, &out)
		if n := calls.Swap(0); status != c.status || n != c.calls || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: status %d after %d calls:\n%s", c.args, status, n, out.String())
		}
	}
}
