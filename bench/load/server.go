package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The policy turns on all that keeps state: action rules, a budget and redaction.
const policy = `settings: {on_block: redact, builtin_detector: %t}
actions:
  refund:
    args:
      order_id: {trusted: true}
      amount: {min: 0, max: 200}
    once: [order_id]
budget: {task_usd: 2, day_usd: 1000000}
`

type server struct {
	cmd    *exec.Cmd
	url    string
	client *http.Client
}

func start(o options) (*server, error) {
	file := filepath.Join(o.dir, "agent.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, policy, o.detector), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(o.binary, "serve", "--json", "--listen", "127.0.0.1:0", "--policy", file, "--db", o.db)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TOLLHOUSE_TOKEN="), os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: build it with go build ./cmd/tollhouse, or name it with -binary", err)
	}
	var announced struct{ URL string }
	if json.NewDecoder(out).Decode(&announced) != nil {
		return nil, fmt.Errorf("the server did not start: %w", cmd.Wait())
	}
	transport := &http.Transport{MaxIdleConnsPerHost: o.clients + o.surge, IdleConnTimeout: 10 * time.Second}
	return &server{cmd, announced.URL, &http.Client{Transport: transport, Timeout: 10 * time.Minute}}, nil
}

// stop has the server drain, and fails if it does not exit cleanly.
func (s *server) stop() error {
	s.client.CloseIdleConnections()
	if err := s.cmd.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	return s.cmd.Wait()
}

// send POSTs a body, or with none GETs.
func (s *server) send(path string, body []byte) (status int, answer []byte, err error) {
	var resp *http.Response
	if body == nil {
		resp, err = s.client.Get(s.url + path)
	} else {
		resp, err = s.client.Post(s.url+path, "application/json", bytes.NewReader(body))
	}
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(resp.Body)
	return resp.StatusCode, answer, err
}

func (s *server) resident() int { return s.megabytes("VmRSS") }
func (s *server) peak() int     { return s.megabytes("VmHWM") }

// megabytes are millions of bytes.
func (s *server) megabytes(field string) (n int) {
	_, rest, _ := strings.Cut(s.proc("status"), field+":")
	_, _ = fmt.Sscan(rest, &n)
	return n * 1024 / 1e6
}

// cpu is the processor time used so far, which other work on the machine hardly moves.
func (s *server) cpu() time.Duration {
	_, rest, _ := strings.Cut(s.proc("stat"), ") ")
	var user, system int64 // in ticks of 10 ms
	if fields := strings.Fields(rest); len(fields) > 12 {
		_, _ = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

func (s *server) proc(name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, name))
	return string(text)
}

type object = map[string]any

func encode(v any) []byte {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return b.Bytes()
}
