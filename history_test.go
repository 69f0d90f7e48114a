package tollhouse_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/tollhouse/tollhouse"
)

// BenchmarkHistory runs whole conversations of growing length. In each turn a
// request brings new values to trust,
// and a call uses one. kept-B is what the firewall holds afterwards.
func BenchmarkHistory(b *testing.B) {
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for _, turns := range []int{20, 200, 2000} {
		var history []tollhouse.Message
		for i := range turns {
			history = append(history,
				tollhouse.Message{Role: "user", Content: fmt.Sprintf("Please tell user%d@example.com that order %[1]d ships on Monday.", i)},
				tollhouse.Message{Role: "assistant", Content: "I have told them."})
		}
		start := func() *tollhouse.Firewall {
			return newFirewall(b, keywordOnly+"\nactions: {send: {args: {to: {trusted: true}}}}", tollhouse.Options{Classifier: keyword})
		}
		turn := func(fw *tollhouse.Firewall, i int, window []tollhouse.Message) {
			inspect(b, fw, tollhouse.Input{Payload: history[2*i].Content, Class: tollhouse.Request, Conversation: "c", StartRun: true, Window: window})
			desk{b, fw, "c"}.try("send", fmt.Sprintf(`{"to": "user%d@example.com"}`, i), "pass")
		}
		converse := func() *tollhouse.Firewall {
			fw := start()
			for i := range turns {
				turn(fw, i, history[max(0, 2*i-12):2*i])
			}
			return fw
		}
		b.Run(fmt.Sprint("conversation/turns=", turns), func(b *testing.B) {
			for b.Loop() {
				converse()
			}
			before, fw := heap(), converse()
			b.ReportMetric(heap()-before, "kept-B")
			runtime.KeepAlive(fw)
		})
		b.Run(fmt.Sprint("last-turn-whole-window/turns=", turns), func(b *testing.B) {
			fw := converse()
			for b.Loop() {
				turn(fw, turns-1, history)
			}
		})
	}
}
