package judge

import (
	"strings"
	"testing"
)

// FuzzReply holds that a letter read from the start of a stream is the one
// that the whole reply gives, wherever the stream is cut.
func FuzzReply(f *testing.F) {
	for _, seed := range []string{"P", "**c**: Because.", "<think>A or B?</think>\nB\nIt pays.", "Pé", "\ufeffD—unsure"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		reply = reply[:min(len(reply), 1024)]
		whole, _ := parse(reply, true)
		if len(whole) > 1 || !strings.Contains("PABCD", string(whole)) {
			t.Fatalf("the letter is %q", whole)
		}
		for cut := range len(reply) + 1 {
			if early, _ := parse(reply[:cut], false); early != "" && early != whole {
				t.Fatalf("%q gave %q, and the whole reply %q", reply[:cut], early, whole)
			}
		}
	})
}
