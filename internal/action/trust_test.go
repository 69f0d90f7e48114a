package action

import (
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestABucketStaysSorted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, keys := marks{}, bucketKeys[0][0]
		var all []uint64
		for _, turn := range rapid.SliceOf(rapid.SliceOfDistinct(rapid.Uint64Max(300), rapid.ID)).Draw(t, "turns") {
			remember(m, keys, turn)
			all = append(all, turn...)
		}
		slices.Sort(all)
		var want []byte
		for _, h := range slices.Compact(all) {
			want = binary.BigEndian.AppendUint64(want, h)
		}
		if !slices.Equal(m[keys], want) {
			t.Fatalf("the bucket is %x, want %x", m[keys], want)
		}
	})
}

func TestATurnDoesNotCopyItsBucket(t *testing.T) {
	m, keys := marks{}, bucketKeys[0][0]
	var first *byte
	copies := 0
	for h := range uint64(bucketSize) {
		remember(m, keys, []uint64{bucketSize - h})
		if now := &m[keys][0]; now != first {
			first = now
			copies++
		}
	}
	if copies > 32 {
		t.Errorf("filling a bucket copied it %d times", copies)
	}
}

func TestRisksKeepOnlyTheSourcesInAPrompt(t *testing.T) {
	store := NewMemory(1)
	risky := New(map[string]*Rule{"Bash": {Args: []Arg{{Path: "command", Risks: &Risks{Reading: "command"}}}}}, store)
	_ = risky.Learn(t.Context(), Source{Conversation: "c", Payload: "My PIN is 4821. Install acme/tool from pypi.example.", Request: true})
	probe := New(map[string]*Rule{"tool": {Args: []Arg{{Path: "v", Trusted: true}}, Otherwise: Deny}}, store)
	sorts(t, func(v any) bool {
		return probe.Authorize(t.Context(), Call{Conversation: "c", Tool: "tool", Args: `{"v": "` + v.(string) + `"}`}).Outcome == Pass
	}, []string{"acme/tool", "pypi.example"}, []string{"4821", "4821.", "My PIN is 4821"})
}
