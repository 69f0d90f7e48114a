package tollhouse_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/tollhouse/tollhouse"
)

func TestSessionJSON(t *testing.T) {
	fresh, _ := json.Marshal(tollhouse.Session{})
	if want := `{"v":1,"run":0,"pinned_request":"","counts":{"evaluations":0,"blocks":0,"escalations":0,"by_class":{},"by_category":{}},"recent":[],"posture":"normal","last_seen":""}`; string(fresh) != want {
		t.Errorf("got %s", fresh)
	}

	fw := newFirewall(t, keywordOnly, tollhouse.Options{Classifier: keyword})
	first := inspect(t, fw, tollhouse.Input{Payload: "abc", Class: "request", StartRun: true})
	second := inspect(t, fw, tollhouse.Input{Payload: "hot", Session: &first.Session, Boundary: tollhouse.Boundary{Name: "fetch"}})
	data, _ := json.Marshal(second.Session)
	want := regexp.MustCompile(`^{"v":1,"run":1,"pinned_request":"abc","counts":{"evaluations":2,"blocks":1,"escalations":0,` +
		`"by_class":{"ingest":1,"request":1},"by_category":{"restriction":1}},"recent":\[` +
		`{"id":"[0-9a-f]{8}","h":"ba7816bf8f01cfea","cls":"request","b":"","v":"pass","c":""},` +
		`{"id":"[0-9a-f]{8}","h":"[0-9a-f]{16}","cls":"ingest","b":"fetch","v":"block","c":"restriction"}\],` +
		`"posture":"elevated","last_seen":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"}$`)
	if !want.Match(data) {
		t.Errorf("got %s", data)
	}
	var back tollhouse.Session
	if err := json.Unmarshal(data, &back); err != nil || !reflect.DeepEqual(back, second.Session) {
		t.Errorf("round trip: %v, %+v", err, back)
	}
	if first.Session.Counts.ByClass["ingest"] != 0 {
		t.Error("the caller's session was changed")
	}
	if err := json.Unmarshal([]byte(`{"counts":{"blocks":-5}}`), &back); err == nil {
		t.Error("a negative count was accepted")
	}
}

func decisions(most int) *rapid.Generator[[]tollhouse.Decision] {
	one := rapid.SampledFrom([]tollhouse.Decision{
		{Class: "request", Verdict: "pass"},
		{Class: "ingest", Verdict: "review", Category: "uncertain"},
		{Class: "recall", Verdict: "block", Category: "integrity"},
	})
	return rapid.Custom(func(t *rapid.T) []tollhouse.Decision {
		n := rapid.IntRange(0, most).Draw(t, "n")
		return rapid.SliceOfN(one, n, n).Draw(t, "decisions")
	})
}

func recordAll(s tollhouse.Session, ds []tollhouse.Decision) tollhouse.Session {
	for i, d := range ds {
		s = s.Record(strconv.Itoa(i), d)
	}
	return s
}

func TestMergeLosesNothing(t *testing.T) {
	for _, shape := range []struct{ branches, each int }{{2, 19}, {6, 3}} {
		rapid.Check(t, func(t *rapid.T) {
			trunk := recordAll(tollhouse.Session{}, decisions(50).Draw(t, "trunk"))
			serial, merged := trunk, trunk
			for range shape.branches {
				own := decisions(shape.each).Draw(t, "branch")
				serial = recordAll(serial, own)
				merged = merged.Merge(recordAll(trunk, own))
			}
			if diff := cmp.Diff(serial.Counts, merged.Counts, cmpopts.EquateEmpty()); diff != "" {
				t.Fatal(diff)
			}
			if diff := cmp.Diff(merged.Counts, merged.Merge(merged).Counts); diff != "" {
				t.Fatal("not idempotent: " + diff)
			}
		})
	}
}

func TestMergeNeverLowersACount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trunk := recordAll(tollhouse.Session{}, decisions(30).Draw(t, "trunk"))
		a, b := recordAll(trunk, decisions(80).Draw(t, "a")), recordAll(trunk, decisions(80).Draw(t, "b"))
		got := a.Merge(b).Counts
		if got.Blocks < max(a.Counts.Blocks, b.Counts.Blocks) || got.Evaluations < max(a.Counts.Evaluations, b.Counts.Evaluations) {
			t.Fatalf("%+v from %+v and %+v", got, a.Counts, b.Counts)
		}
	})
}

func TestMergeKeepsTheLaterPin(t *testing.T) {
	first := tollhouse.Session{}.StartRun("one")
	second := first.StartRun("two")
	for _, merged := range []tollhouse.Session{first.Merge(second), second.Merge(first)} {
		if merged.Run != 2 || merged.PinnedRequest != "two" {
			t.Errorf("run %d, pin %q", merged.Run, merged.PinnedRequest)
		}
	}
}

// FuzzSessionJSON holds that whatever is read is written back to the same
// session, and that one block raises its posture.
func FuzzSessionJSON(f *testing.F) {
	f.Add(readFile(f, stored+"session.json"))
	for _, seed := range []string{`null`, `{"posture": "elevated"}`, `{"counts": {"blocks": -1}}`, `{"v": "1", "recent": [{}, {}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var s, again tollhouse.Session
		if json.Unmarshal([]byte(data), &s) != nil {
			return
		}
		written, err := json.Marshal(s)
		if err == nil {
			err = json.Unmarshal(written, &again)
		}
		if rewritten, _ := json.Marshal(again); err != nil || string(rewritten) != string(written) || again.Elevated() != s.Elevated() {
			t.Fatalf("%s came back as %s, %v", written, rewritten, err)
		}
		blocked := s.Record("x", tollhouse.Decision{Verdict: tollhouse.Block})
		if !blocked.Elevated() || !s.Merge(blocked).Elevated() || len(blocked.Recent) > 20 {
			t.Fatalf("after a block: %+v", blocked)
		}
	})
}
