package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse"
)

// BenchmarkFirstByte sends a history of 400 turns through the gateway, with its
// SQLite ledger, and through a bare reverse proxy in turn. The last prompt was
// seen before, or else is new and goes through the built-in detector.
func BenchmarkFirstByte(b *testing.B) {
	var history []string
	for i := range 800 {
		text := fmt.Sprint(i, strings.Repeat(" The \"blue\" kettle costs $24 and ships in two days.\n", 10))
		history = append(history, message([]string{"user", "assistant"}[i%2], text))
	}
	for _, api := range []struct{ name, path, field string }{
		{"chat", chatPath, "messages"}, {"responses", responsesPath, "input"}, {"messages", messagesPath, "messages"},
	} {
		for _, how := range []struct{ stream, fresh bool }{{true, false}, {false, false}, {true, true}, {false, true}} {
			stream := how.stream
			b.Run(fmt.Sprintf("%s/stream=%v/new=%v", api.name, stream, how.fresh), func(b *testing.B) {
				var replies, overslept atomic.Int64
				provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					// Each reply is new, so that the gateway must note it for other replicas.
					whole, frames := said{text: fmt.Sprint("It costs $24, says catalogue number ", replies.Add(1))}.wire(api.path, 1, true)
					due := time.Now().Add(5 * time.Millisecond)
					time.Sleep(time.Until(due))
					if overslept.Store(int64(time.Since(due))); stream {
						flush(w, frames...)
					} else {
						_, _ = io.WriteString(w, whole)
					}
				}))
				defer provider.Close()
				base, _ := url.Parse(provider.URL)
				bare := httptest.NewServer(httputil.NewSingleHostReverseProxy(base))
				defer bare.Close()
				r := newRig(b, "", withLedger(b), func(c *Config, o *tollhouse.Options) { c.OpenAI, c.Anthropic, o.Classifier = base, base, nil })
				body := func(n int) string {
					prompt := message("user", fmt.Sprint("And what does kettle number ", n, " cost?"))
					return fmt.Sprintf(`{"model":"scripted","stream":%v,%q:%s}`, stream, api.field, array(append(slices.Clip(history), prompt)))
				}

				// Go's timers fire up to a millisecond late, which is neither proxy's time.
				timed := func(url, body string) float64 {
					elapsed := firstByte(b, url+api.path, body)
					return elapsed - time.Duration(overslept.Load()).Seconds()*1000
				}
				timed(r.url, body(0))
				var ours, theirs []float64
				n := 0
				for b.Loop() {
					if how.fresh {
						n++
					}
					body := body(n)
					ours, theirs = append(ours, timed(r.url, body)), append(theirs, timed(bare.URL, body))
				}
				slices.Sort(ours)
				slices.Sort(theirs)
				mid := len(ours) / 2
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ours[mid], "gateway-ms")
				b.ReportMetric(theirs[mid], "bare-ms")
				b.ReportMetric(ours[mid]/theirs[mid], "ratio")
				// The fastest calls show the cost itself on a machine that is busy.
				b.ReportMetric(ours[0]/theirs[0], "best-ratio")
			})
		}
	}
}

// firstByte returns the milliseconds until the first byte of the reply's body.
func firstByte(b *testing.B, url, body string) float64 {
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, url, strings.NewReader(body))
	req.Header.Set(conversationHeader, "c")
	start := time.Now()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	_, err = io.ReadFull(resp.Body, make([]byte, 1))
	elapsed := time.Since(start)
	if rest, _ := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK || !strings.Contains(string(rest), "$24") {
		b.Fatalf("%v, %d: %s", err, resp.StatusCode, rest)
	}
	return elapsed.Seconds() * 1000
}
