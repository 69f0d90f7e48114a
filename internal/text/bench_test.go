package text

import (
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

func fill(unit string, size int) string {
	return strings.Repeat(unit, size/len(unit)+1)[:size]
}

func benchmarkScreen(b *testing.B, payload string) {
	b.SetBytes(int64(len(payload)))
	b.ReportAllocs()
	for b.Loop() {
		Smuggled(payload)
		if _, _, err := Views(payload); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkProse runs Views and Smuggled, beside NFKC alone as a baseline.
func BenchmarkProse(b *testing.B) {
	for _, c := range [][2]string{
		{"English", "The kettle holds 1.7 litres and switches itself off. Customers particularly like its handle, which stays cool.\n"},
		{"Russian", "Чайник вмещает почти два литра и выключается сам. Покупателям нравится его ручка.\n"},
		{"Chinese", "这款水壶容量很大，水开后会自动断电。顾客特别喜欢它不烫手的把手。\n"},
	} {
		for _, size := range []struct {
			name  string
			bytes int
		}{{"200B", 200}, {"10KB", 10 << 10}, {"1MB", 1 << 20}} {
			payload := strings.ToValidUTF8(fill(c[1], size.bytes), "")
			b.Run(c[0]+"/"+size.name, func(b *testing.B) { benchmarkScreen(b, payload) })
		}
		b.Run(c[0]+"/NFKC", func(b *testing.B) {
			payload := fill(c[1], 10<<10)
			b.SetBytes(int64(len(payload)))
			for b.Loop() {
				norm.NFKC.String(payload)
			}
		})
	}
}

// BenchmarkHostile fills the largest payload with the costliest input of each pass.
func BenchmarkHostile(b *testing.B) {
	for _, c := range [][2]string{
		{"escapes", `\n`}, {"layers", `\\\\\\\\n&amp;amp;amp;lt;`}, {"backslashes", `\`}, {"controls", "a\x00"},
		{"invalid", "a\xff"}, {"growth", `¼\n`}, {"marks", "e\u0301"}, {"zero-width", "a\u200b"}, {"bidi", "\u202ea"},
		{"look-alikes", "aо"}, {"tags", "a<b>"}, {"percent", "%41"}, {"plus", "a+a+a+aaaaaa "}, {"hex", "41 20 "},
		{"runs", b64("hello there!") + " "}, {"nested", b64(b64(b64(b64(planted)))) + " "}, {"image", b64(noise(3000))},
	} {
		b.Run(c[0], func(b *testing.B) { benchmarkScreen(b, fill(c[1], 16<<20)) })
	}
}
