package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestServeForwardsToItsUpstreams(t *testing.T) {
	t.Setenv("TOLLHOUSE_TOKEN", "s3cret")
	t.Chdir(t.TempDir())
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " ", r.Header.Get("Authorization"), r.Header.Get("Tollhouse-Token"))
	}))
	defer provider.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out, stdout := io.Pipe()
	var stderr bytes.Buffer
	exit := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exit <- run(ctx, []string{"serve", "--json", "--listen", "127.0.0.1:0",
			"--openai-upstream", provider.URL + "/v1/", "--anthropic-upstream", provider.URL}, nil, stdout, &stderr)
	}()
	var started struct{ URL string }
	if err := json.NewDecoder(out).Decode(&started); err != nil {
		t.Fatalf("no URL: %v: %s", err, &stderr)
	}
	for _, path := range []string{"/openai/v1/models", "/anthropic/v1/models"} {
		req, _ := http.NewRequest(http.MethodGet, started.URL+path, nil)
		req.Header.Set("Tollhouse-Token", "s3cret")
		req.Header.Set("Authorization", "Bearer key")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if string(got) != "/v1/models Bearer key" {
			t.Errorf("%s: %s", path, got)
		}
	}
	stop()
	if code := <-exit; code != exitFine {
		t.Errorf("exit %d: %s", code, &stderr)
	}
}

func TestServeRefusesABadUpstream(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, flag := range []string{"--openai-upstream=provider.example/v1?key=hunter22", "--anthropic-upstream=", "--upstream-timeout=0"} {
		var stderr bytes.Buffer
		name, _, _ := strings.Cut(flag, "=")
		code := run(t.Context(), []string{"serve", "--listen", "127.0.0.1:0", flag}, nil, io.Discard, &stderr)
		if code == exitFine || !strings.Contains(stderr.String(), name) || strings.Contains(stderr.String(), "hunter22") {
			t.Errorf("%s: exit %d: %s", flag, code, &stderr)
		}
	}
}
