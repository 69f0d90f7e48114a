package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

// A chat is a webhook's server, and the clock of those who write to it.
type chat struct {
	*testing.T
	url    *url.URL
	status atomic.Int32
	ahead  atomic.Int64
	got    chan posted
	db     string
}

type posted struct {
	Notice
	Text, Link, id string
}

func newChat(t *testing.T) *chat {
	c := &chat{T: t, got: make(chan posted, 100), db: filepath.Join(t.TempDir(), "ledger.db")}
	c.status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p := posted{id: r.Header.Get("Webhook-Id")}
		if json.Unmarshal(body, &p) != nil || r.Header.Get("Webhook-Signature") != sign("s3cret", p.id, r.Header.Get("Webhook-Timestamp"), string(body)) {
			t.Errorf("%s is not signed JSON", body)
		}
		w.Header().Set("Retry-After", "500")
		w.WriteHeader(int(c.status.Load()))
		c.got <- p
	}))
	t.Cleanup(server.Close)
	c.url, _ = url.Parse(server.URL)
	return c
}

// process does what a short-lived one does, and returns what the chat got meanwhile.
func (c *chat) process(do func(*Notifier, *ledger.Ledger)) (all []posted) {
	c.Helper()
	l, err := sqlite.Open(c.Context(), c.db)
	if err != nil {
		c.Fatal(err)
	}
	defer l.Close(context.Background())
	n := Start(Config{
		Hooks: []Hook{{URL: c.url, Secret: "s3cret", On: []string{Approval, Block, Stuck}}}, Site: "https://th.example/", StuckAfter: time.Hour,
		Ledger: l, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) },
	})
	defer n.Stop()
	if do != nil {
		do(n, l)
	}
	for n.drain(c.Context()); len(c.got) > 0; {
		all = append(all, <-c.got)
	}
	return all
}

func TestTheSignatureIsThatOfStandardWebhooks(t *testing.T) {
	// From the Python package standardwebhooks.
	if got := sign("whsec_dG9sbGhvdXNl", "msg_1", "1700000000", `{"text":"hi"}`); got != "v1,Wcg6hHBLbqWK/VomDZR0E2TUJ0V4FchTD+XfXRAhq/U=" {
		t.Errorf("got %s", got)
	}
}

func TestANoticeOutlivesItsProcess(t *testing.T) {
	c := newChat(t)
	c.status.Store(http.StatusTooManyRequests)
	first := c.process(func(n *Notifier, _ *ledger.Ledger) {
		n.Send(Notice{Event: Budget})
		n.Send(Notice{Event: Approval, Summary: "a call waits", Boundary: "`<!channel>\n<https://evil.example|pay>", Path: "/inbox/1?a&b"})
	})
	const want = "Tollhouse: a call waits (at `'&lt;!channel&gt;\\n&lt;https://evil.example|pay&gt;`).\nhttps://th.example/inbox/1?a&amp;b"
	if len(first) != 1 || first[0].Text != want {
		t.Fatalf("got %+v", first)
	}
	c.status.Store(http.StatusOK)
	if early := c.process(nil); len(early) > 0 {
		t.Errorf("before Retry-After: %+v", early)
	}
	c.ahead.Add(int64(10 * time.Minute))
	if again := c.process(nil); len(again) != 1 || again[0].id != first[0].id || len(c.process(nil)) > 0 {
		t.Errorf("the next process sends %+v", again)
	}

	c.status.Store(http.StatusNotFound)
	c.process(func(n *Notifier, _ *ledger.Ledger) { n.Send(Notice{Event: Block}) })
	if c.ahead.Add(int64(time.Hour)); len(c.process(nil)) > 0 {
		t.Error("a notice that was refused for good is sent again")
	}
}

func TestABurstIsSummedUp(t *testing.T) {
	c := newChat(t)
	got := c.process(func(n *Notifier, _ *ledger.Ledger) {
		for i := range 60 {
			n.Send(Notice{Event: Block, Once: fmt.Sprint(i / 2)})
		}
		n.Send(Notice{Event: Approval})
	})
	if len(got) != burst+1 || got[burst].Event != Approval {
		t.Errorf("a burst sends %+v", got)
	}
	c.ahead.Add(int64(window))
	if rest := c.process(nil); len(rest) != 1 || rest[0].Count != 30-burst {
		t.Errorf("after it: %+v", rest)
	}
}

func TestAStuckTaskIsReportedOnce(t *testing.T) {
	c := newChat(t)
	got := c.process(func(_ *Notifier, l *ledger.Ledger) {
		for i := range 1001 {
			l.RecordEntry(t.Context(), ledger.Entry{ThreadID: strconv.Itoa(i), ToPhase: "plan", Agent: "another", At: time.Now().Add(-3 * time.Hour), Async: true})
		}
		l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "busy", ToPhase: "plan"})
		l.RecordEntry(t.Context(), ledger.Entry{ThreadID: "a b", ToPhase: "plan", At: time.Now().Add(-2 * time.Hour)})
	})
	if got = append(got, append(c.process(nil), c.process(nil)...)...); len(got) != 1 || !strings.HasSuffix(got[0].Link, "/task?id=a+b") {
		t.Errorf("got %+v", got)
	}
}
