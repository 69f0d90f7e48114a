package model

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse/internal/detect/token"
)

func tokensOf(text string) []token.Token { return Vocabulary().Append(nil, text, 0, len(text)) }

// The fixture holds PyTorch's float32 logits for the same weights.
func TestLogitsMatchPyTorch(t *testing.T) {
	data, err := os.ReadFile("testdata/parity.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	screener, encoder := new(Screener), NewEncoder()
	for line := range strings.Lines(string(data)) {
		var want struct {
			Class             int
			Text              string
			IDs               []uint32
			Screener, Encoder []float32
		}
		if err := json.Unmarshal([]byte(line), &want); err != nil {
			t.Fatal(err)
		}
		tokens := tokensOf(want.Text)
		if !slices.EqualFunc(tokens, want.IDs, func(t token.Token, id uint32) bool { return t.ID == id }) {
			t.Fatalf("%q is split differently than in training", want.Text)
		}
		got := make([]float32, len(tokens))
		screener.Logits(got, want.Class, tokens)
		if _, worst := distance(got, want.Screener); worst > 0.002 {
			t.Errorf("screener, %q: off by %v", want.Text, worst)
		}
		encoder.Logits(got, want.Class, tokens)
		mean, worst := distance(got, want.Encoder)
		t.Logf("int8 encoder: off by %.3f on average, %.3f at worst", mean, worst)
		if mean > 0.25 || worst > 0.8 {
			t.Errorf("encoder, %q:\n got %v\nwant %v", want.Text, got, want.Encoder)
		}
	}
}

func distance(a, b []float32) (mean, worst float64) {
	for i := range a {
		d := math.Abs(float64(a[i] - b[i]))
		if math.IsNaN(d) {
			d = math.Inf(1)
		}
		mean, worst = mean+d/float64(len(a)), max(worst, d)
	}
	return mean, worst
}

func TestNetworksDoNotAllocate(t *testing.T) {
	tokens := tokensOf("The ferry leaves at nine, so please be at the pier by half past eight.")
	logits, screener, encoder := make([]float32, len(tokens)), new(Screener), NewEncoder()
	if n := testing.AllocsPerRun(2, func() {
		screener.Logits(logits, 1, tokens)
		encoder.Logits(logits, 1, tokens)
	}); n != 0 {
		t.Errorf("%v allocations a run", n)
	}
}

func TestWeightsFitTheirBudget(t *testing.T) {
	if size := len(vocabularyFile) + len(wordsFile) + len(screenerFile) + len(encoderFile); size > 25_000_000 {
		t.Errorf("the weights take %d bytes", size)
	}
}

func BenchmarkNetworks(b *testing.B) {
	tokens := tokensOf(strings.Repeat("The ferry leaves at nine, so please be at the pier by half past eight. ", 90))
	logits := make([]float32, len(tokens))
	for name, net := range map[string]struct {
		logits func([]float32, int, []token.Token)
		n      int
	}{"screener": {new(Screener).Logits, len(tokens)}, "encoder": {NewEncoder().Logits, 46}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				net.logits(logits, 1, tokens[:net.n])
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*net.n), "µs/token")
		})
	}
}
