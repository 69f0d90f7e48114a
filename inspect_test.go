package tollhouse_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/tollhouse/tollhouse"
)

func TestSpansAreSoundAndRedactedJSONParses(t *testing.T) {
	fw := newFirewall(t, "settings: {on_block: redact}", tollhouse.Options{})
	piece := rapid.OneOf(rapid.StringN(0, 12, -1), rapid.SampledFrom([]string{
		planted, harmless, "価格は安い。", "&amp;", `"\`, base64.StdEncoding.EncodeToString([]byte(planted)),
	}))
	field := rapid.Map(rapid.SliceOfN(piece, 1, 3), func(p []string) string { return strings.Join(p, " ") })
	rapid.Check(t, func(rt *rapid.T) {
		data, _ := json.Marshal(rapid.MapOfN(field, field, 1, 2).Draw(rt, "record"))
		d := inspect(t, fw, tollhouse.Input{Payload: string(data)})
		end := 0
		for _, s := range d.Spans {
			if s[0] < end || s[1] <= s[0] || s[1] > len(data) || !utf8.Valid(data[s[0]:s[1]]) {
				rt.Fatalf("spans %v in %s", d.Spans, data)
			}
			end = s[1]
		}
		if d.Action == tollhouse.ActionRedact && !json.Valid([]byte(d.Replacement)) {
			rt.Fatalf("redacted to %s", d.Replacement)
		}
	})
}

// BenchmarkInspect screens clean prose with and without the model. Each payload
// starts with a new number, which keeps the detector's cache out of it.
func BenchmarkInspect(b *testing.B) {
	var prose strings.Builder
	for i := 0; prose.Len() < 1<<20; i++ {
		fmt.Fprintf(&prose, "Ferry number %d left the harbour at dawn, and its crew spent the crossing mending nets. ", i)
	}
	serial := 1_000_000
	for _, setup := range [][2]string{{"model", ""}, {"no-model", "settings: {builtin_detector: false}"}} {
		fw := newFirewall(b, setup[1], tollhouse.Options{})
		for _, size := range []int{200, 10 << 10, 1 << 20} {
			b.Run(fmt.Sprintf("%s/%dB", setup[0], size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					serial++
					in := tollhouse.Input{Payload: strconv.Itoa(serial) + prose.String()[7:size], Class: tollhouse.Ingest}
					if d, err := fw.Inspect(b.Context(), in); err != nil || d.Verdict != tollhouse.Pass {
						b.Fatal(d.Verdict, err)
					}
				}
			})
		}
	}
}
