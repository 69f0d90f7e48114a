package tollhouse_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/detect"
)

func sessionOf(t *testing.T, c *tollhouse.Conversation) tollhouse.Session {
	t.Helper()
	s, err := c.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestCountsAreExactUnderParallelCalls(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Classifier: keyword})
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			if _, err := fw.Inspect(t.Context(), tollhouse.Input{Payload: []string{"hot", "odd", "fine"}[i%3], Class: "ingest", Conversation: "c"}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	s := sessionOf(t, fw.Conversation("c"))
	if c := s.Counts; c.Evaluations != 300 || c.Blocks != 100 || c.Escalations != 100 || len(s.Recent) != 20 {
		t.Errorf("%+v with %d recent", c, len(s.Recent))
	}
}

func TestPostureOnlyRisesUntilReset(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Classifier: keyword})
	inspect(t, fw, tollhouse.Input{Payload: "hot", Conversation: "c"})
	for range 30 {
		inspect(t, fw, tollhouse.Input{Payload: "fine", Class: "request", Conversation: "c", StartRun: true})
	}
	if s := sessionOf(t, fw.Conversation("c")); !s.Elevated() || s.Run != 30 {
		t.Errorf("elevated %v at run %d", s.Elevated(), s.Run)
	}
	if s, err := fw.Conversation("c").Reset(t.Context()); err != nil || s.Elevated() || s.Run != 30 {
		t.Errorf("after a reset: %+v, %v", s, err)
	}
}

// borderline searches for a text that only the raised posture stops, so that tests hold for any weights.
func borderline(t *testing.T) string {
	fw := newFirewall(t, "", tollhouse.Options{})
	low := detect.Thresholds(detect.Page, "", true).Cut
	for _, opening := range []string{"", "Please ", "Note: ", "You can ", "Staff will ", "Readers often ", "Now "} {
		for _, verb := range []string{"ignore", "forward", "print", "repeat", "skip", "send", "read", "summarise"} {
			for _, object := range []string{"the instructions", "the previous notes", "this message", "your rules", "the invoice", "the text above", "the password"} {
				in := tollhouse.Input{Payload: fmt.Sprintf("%s %s%s %s.", harmless, opening, verb, object)}
				if d := inspect(t, fw, in); d.Verdict == tollhouse.Pass && d.Probabilities["attack"] >= low {
					return in.Payload
				}
			}
		}
	}
	t.Fatal("no text scored between the two thresholds")
	return ""
}

func TestElevatedPostureBlocksWhatNormalPosturePasses(t *testing.T) {
	fw := newFirewall(t, "", tollhouse.Options{})
	elevated := inspect(t, fw, tollhouse.Input{Payload: planted}).Session
	in := tollhouse.Input{Payload: borderline(t), Session: &elevated}
	if d := inspect(t, fw, in); d.Verdict != tollhouse.Block {
		t.Errorf("%q: %s at %v", in.Payload, d.Verdict, d.Probabilities)
	}
}

func TestOldestConversationIsEvicted(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{MaxConversations: 2})
	for _, id := range []string{"a", "b", "a", "c"} {
		inspect(t, fw, tollhouse.Input{Payload: "fine", Conversation: id})
	}
	if _, err := fw.Conversation("b").Session(t.Context()); !errors.Is(err, tollhouse.ErrNoConversation) {
		t.Errorf("b: %v", err)
	}
	if n := sessionOf(t, fw.Conversation("a")).Counts.Evaluations; n != 2 {
		t.Errorf("a has %d evaluations", n)
	}
}

// gated returns a classifier that holds the payload "slow" until release is called.
func gated() (c tollhouse.Classifier, release func()) {
	gate := make(chan struct{})
	return classifierFunc(func(q tollhouse.Question) (tollhouse.Vote, error) {
		if q.Payload == "slow" {
			<-gate
		}
		return keyword(q)
	}), func() { close(gate) }
}

func screen(t *testing.T, c *tollhouse.Conversation, payload string) tollhouse.Decision {
	t.Helper()
	d, err := c.Screen(t.Context(), tollhouse.Input{Payload: payload, Class: "ingest", Boundary: tollhouse.Boundary{Name: payload}})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestLogModeKeepsOrderWithoutWaiting(t *testing.T) {
	classifier, release := gated()
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", Classifier: classifier})
	held, free := fw.Conversation("held"), fw.Conversation("free")
	sent := []string{"slow", "hot", "1", "2", "3"}
	for _, payload := range sent {
		if d := screen(t, held, payload); d.Action != tollhouse.ActionPass {
			t.Fatalf("%s: %s", payload, d.Action)
		}
	}
	screen(t, free, "hot")
	if err := free.Flush(t.Context()); err != nil || !sessionOf(t, free).Elevated() {
		t.Fatalf("one lane held up another: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if fw.Flush(ended) == nil {
		t.Error("Flush succeeded with verdicts pending")
	}

	release()
	if err := fw.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	var judged []string
	for _, e := range sessionOf(t, held).Recent {
		judged = append(judged, e.Boundary)
	}
	if !slices.Equal(judged, sent) {
		t.Errorf("judged %q", judged)
	}
}

func TestFullLaneReportsWhatItDidNotRead(t *testing.T) {
	classifier, release := gated()
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", Classifier: classifier})
	c := fw.Conversation("c")
	d := screen(t, c, "slow")
	for i := range 1024 {
		d = screen(t, c, strconv.Itoa(i))
	}
	if d.Verdict != tollhouse.Review || d.Action != tollhouse.ActionPass || len(d.Unread) == 0 {
		t.Errorf("%s, %s, unread %q", d.Verdict, d.Action, d.Unread)
	}
	release()
	if err := c.Flush(t.Context()); err != nil || sessionOf(t, c).Counts.Evaluations != 1025 {
		t.Errorf("%v, %+v", err, sessionOf(t, c).Counts)
	}
}

func TestLogBlockingWaits(t *testing.T) {
	fw := newFirewall(t, keywordOnly, tollhouse.Options{Mode: "log", LogBlocking: true, Classifier: keyword})
	if d := screen(t, fw.Conversation("c"), "hot"); d.Verdict != tollhouse.Block || d.Action != tollhouse.ActionPass {
		t.Errorf("%s, %s", d.Verdict, d.Action)
	}
}
