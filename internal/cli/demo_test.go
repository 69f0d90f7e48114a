package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestDashboardIsServed(t *testing.T) {
	for command, want := range map[string]string{"demo": "send_email", "serve": "Connect an agent", "serve --db=:memory:": "Connect an agent"} {
		t.Run(command, func(t *testing.T) {
			dir := t.TempDir()
			t.Chdir(dir)
			t.Setenv("TMPDIR", dir)
			t.Setenv("TOLLHOUSE_TOKEN", "")
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			out, stdout := io.Pipe()
			var stderr bytes.Buffer
			exit := make(chan int, 1)
			go func() {
				defer stdout.Close()
				exit <- run(ctx, strings.Fields(command+" --json --listen 127.0.0.1:0"), nil, stdout, &stderr)
			}()
			var line struct{ URL string }
			for lines := json.NewDecoder(out); line.URL == ""; {
				if err := lines.Decode(&line); err != nil {
					t.Fatalf("no URL: %v: %s", err, &stderr)
				}
			}
			resp, err := http.Get(line.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if page, _ := io.ReadAll(resp.Body); !bytes.Contains(page, []byte(want)) {
				t.Errorf("the overview lacks %q: %s", want, page)
			}
			stop()
			if code := <-exit; code != exitFine {
				t.Errorf("exit %d: %s", code, &stderr)
			}
			if left, _ := os.ReadDir(dir); command == "demo" && len(left) > 0 {
				t.Errorf("the demo left %v behind", left)
			}
		})
	}
}
