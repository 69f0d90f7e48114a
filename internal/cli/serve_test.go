package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestServeAnswersUntilStopped(t *testing.T) {
	t.Setenv("TOLLHOUSE_TOKEN", "s3cret\n")
	t.Chdir(t.TempDir())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out, stdout := io.Pipe()
	var stderr bytes.Buffer
	exit := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exit <- run(ctx, []string{"serve", "--json", "--listen", "127.0.0.1:0", "--allow-host", "proxy.example"}, nil, stdout, &stderr)
	}()
	var started struct{ URL string }
	if err := json.NewDecoder(out).Decode(&started); err != nil {
		t.Fatalf("no URL: %v: %s", err, &stderr)
	}
	for _, c := range []struct {
		host, token string
		want        int
	}{
		{"localhost", "s3cret", 200},
		{"proxy.example", "s3cret", 200},
		{"other.example", "s3cret", 403},
		{"localhost", "", 401},
	} {
		req, _ := http.NewRequest(http.MethodPost, started.URL+"/v1/inspect", strings.NewReader(`{"payload": "Blue kettle", "cls": "ingest"}`))
		req.Host = c.host
		req.Header.Set("Tollhouse-Token", c.token)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != c.want {
			t.Errorf("%+v: got %d", c, resp.StatusCode)
		}
	}
	stop()
	if code := <-exit; code != exitFine {
		t.Errorf("exit %d: %s", code, &stderr)
	}
}

func TestServeRefusesToStart(t *testing.T) {
	t.Setenv("TOLLHOUSE_TOKEN", " ")
	// A server that did start would stop at once, and with exit 0.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for flag, want := range map[string]string{
		"--listen=:0":                        "set TOLLHOUSE_TOKEN",
		"--listen=0.0.0.0:0":                 "set TOLLHOUSE_TOKEN",
		"--listen=[::]:0":                    "set TOLLHOUSE_TOKEN",
		"--listen=":                          "HOST:PORT",
		"--listen=8717":                      "HOST:PORT",
		"--allow-host=https://proxy.example": "not a host name",
		"--policy=absent.yaml":               "absent.yaml",
	} {
		var stderr bytes.Buffer
		code := run(ctx, []string{"serve", "--listen=127.0.0.1:0", flag}, nil, io.Discard, &stderr)
		if code != exitError || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit %d, %q; want %q", flag, code, &stderr, want)
		}
	}
}
