package gateway

import (
	"bufio"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

const inbox = "actions: {pay: {always: ask}}\nreview: {keep: 1h, approvals: inbox, wait: "

func payment(id, invoice string) made { return made{id, "pay", `{"invoice":"` + invoice + `"}`} }

func TestACallWaitsForItsReviewer(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		r := newRig(t, inbox+"1h}")
		c := s.client(setup{url: r.url})
		c.user("Pay both invoices")
		var reviewer sync.WaitGroup
		reviewer.Go(func() {
			adaptertest.Answer(t, r.fw, "approve")
			adaptertest.Answer(t, r.fw, "reject")
		})
		expectCalls(t, r, c, "Paid.", []made{payment("1", "A"), payment("2", "B")}, payment("1", "A"))
		reviewer.Wait()
	})
}

func TestACallComesBackLater(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		r := newRig(t, inbox+"0s}")
		c := s.client(setup{url: r.url})
		c.user("Pay the invoice")
		expectCalls(t, r, c, "", []made{payment("1", "A")})
		adaptertest.Answer(t, r.fw, "approve")
		c.user("It is approved now")
		expectCalls(t, r, c, "Paid.", []made{payment("2", "A")}, payment("2", "A"))
		expectCalls(t, r, c, "", []made{payment("3", "A")})
	})
}

func TestAWaitingStreamIsKeptAlive(t *testing.T) {
	r := newRig(t, inbox+"1h}")
	r.say(said{calls: []made{payment("1", "A")}})
	resp, err := http.Post(r.url+"/openai/v1/chat/completions", "application/json",
		strings.NewReader(`{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "Pay"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var order string
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), ": waiting") && order == "" {
			order += "comment " + adaptertest.Answer(t, r.fw, "approve").State
		} else if strings.Contains(lines.Text(), `"pay"`) {
			order += " call"
		}
	}
	if order != "comment approved call" {
		t.Errorf("the stream went: %s", order)
	}
}

func TestAFalseAlarmReachesARememberedHistory(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		if s.stored {
			return // The provider has the notice, and the client never sends the text again.
		}
		r := newRig(t, "review: {keep: 1h}")
		c, fetch := s.client(setup{url: r.url, id: "c"}), made{"1", "fetch_url", "{}"}
		reads := func(want bool) {
			t.Helper()
			mustAsk(t, c)
			if _, body := r.last(); strings.Contains(body, "unit cost") != want {
				t.Fatalf("the model reads the page: %t, in %s", !want, body)
			}
			c.user("Go on")
		}
		c.user("Read the page")
		expectCalls(t, r, c, adaptertest.Injection, []made{fetch}, fetch)
		reads(false)
		reads(false)
		held := adaptertest.Answer(t, r.fw, "false_alarm")
		reads(true)
		reads(true)
		if err := (review.Inbox{Ledger: r.fw.Ledger()}).Revoke(t.Context(), held.ID); err != nil {
			t.Fatal(err)
		}
		reads(false)
	})
}

func TestTheInboxThroughLiteLLM(t *testing.T) {
	r := newRig(t, inbox+"1h}")
	action := func(fields string) string {
		_, got := r.post(t, liteLLMPath, `{"request_headers":{"tollhouse-conversation":"c"},`+fields+"}")
		return gjson.Get(got, "action").Str
	}
	for answer, want := range map[string]string{"approve": "NONE", "reject": "BLOCKED"} {
		var reviewer sync.WaitGroup
		reviewer.Go(func() { adaptertest.Answer(t, r.fw, answer) })
		if got := action(`"input_type":"response","tool_calls":[{"id":"1","function":{"name":"pay","arguments":` + quote(payment("1", answer).args) + `}}]`); got != want {
			t.Errorf("%s: %s", answer, got)
		}
		reviewer.Wait()
	}
	page := quote(adaptertest.Injection)
	history := `"input_type":"request","texts":[` + page + `],"structured_messages":[{"role":"tool","tool_call_id":"2","content":` + page + `}]`
	before := action(history)
	if adaptertest.Answer(t, r.fw, "false_alarm"); before != "GUARDRAIL_INTERVENED" || action(history) != "NONE" {
		t.Errorf("a false alarm was %s, and is now %s", before, action(history))
	}
}
