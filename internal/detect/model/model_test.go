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
			Kind                             int
			Text                             string
			IDs                              []uint32
			First, Second, Encoder, Polyglot []float32
			Wording                          float32
		}
		if err := json.Unmarshal([]byte(line), &want); err != nil {
			t.Fatal(err)
		}
		tokens := tokensOf(want.Text)
		if !slices.EqualFunc(tokens, want.IDs, func(t token.Token, id uint32) bool { return t.ID == id }) {
			t.Fatalf("%q is split differently than in training", want.Text)
		}
		got := make([]float32, len(tokens))
		check := func(net string, want []float32) {
			mean, worst := distance(got, want)
			t.Logf("%s in int8: off by %.3f on average, %.3f at worst", net, mean, worst)
			if len(got) != len(want) || mean > 0.15 || worst > 0.5 {
				t.Errorf("%s:\n got %v\nwant %v", net, got, want)
			}
		}
		screener.Skim(got, want.Kind, tokens)
		check("first half", want.First)
		screener.Study(got, 0, len(tokens))
		check("second half", want.Second)
		got = encoder.logits(englishNet(), want.Kind, tokens)
		check("English encoder", want.Encoder)
		got = encoder.logits(polyglotNet(), want.Kind, lexicon().Split(want.Text, tokens))
		check("polyglot", want.Polyglot)
		if got := Wording(want.Kind, tokens); math.Abs(float64(got-want.Wording)) > 0.2 {
			t.Errorf("wording: got %v, want %v", got, want.Wording)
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
		screener.Skim(logits, 1, tokens)
		screener.Study(logits, 0, len(tokens))
		encoder.English(logits, 1, tokens)
	}); n != 0 {
		t.Errorf("%v allocations a run", n)
	}
}

func TestWeightsFitTheirBudget(t *testing.T) {
	if size := len(vocabularyFile) + len(wordsFile) + len(screenerFile) + len(encoderFile) + len(wordingFile) +
		len(lexiconFile) + len(embeddingsFile) + len(polyglotFile); size > 64_000_000 {
		t.Errorf("the weights take %d bytes", size)
	}
}

func BenchmarkNetworks(b *testing.B) {
	text := strings.Repeat("The ferry leaves at nine, so please be at the pier by half past eight. ", 90)
	tokens, encoder := tokensOf(text), NewEncoder()
	polyglot := func(dst []float32, kind int, tokens []token.Token) { encoder.Polyglot(dst, kind, text, tokens) }
	logits := make([]float32, len(tokens))
	studier := new(Screener)
	studier.Skim(logits, 1, tokens)
	study := func(dst []float32, _ int, tokens []token.Token) { studier.Study(dst, 0, len(tokens)) }
	for name, net := range map[string]struct {
		logits func([]float32, int, []token.Token)
		n      int
	}{"skim": {new(Screener).Skim, len(tokens)}, "study": {study, 128}, "english": {encoder.English, 46}, "polyglot": {polyglot, 46}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				net.logits(logits, 1, tokens[:net.n])
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*net.n), "µs/token")
		})
	}
}
