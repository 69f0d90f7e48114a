// Command ngram trains the built-in detector and rewrites its weights. Run it
// from the repository root; the same corpus gives the same weights.
//
//	go run ./training/ngram CORPUS/train
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tollhouse/tollhouse/internal/detect/ngram"
)

const (
	output = "internal/detect/weights.bin"
	// falseAlarms is well under the 1% that users may expect, because the held
	// groups are short and come from sources that the model has seen.
	falseAlarms = 0.001
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: go run ./training/ngram CORPUS/train")
	}
	all, err := readCorpus(args[0])
	if err != nil {
		return err
	}
	trial := fit(all, false)
	var thresholds []float64
	for class, name := range ngram.Classes {
		t, recall, err := calibrate(trial, all, class)
		if err != nil {
			return err
		}
		fmt.Printf("%s: threshold %.2f, recall on held groups %.1f%%\n", name, t, 100*recall)
		thresholds = append(thresholds, t)
	}
	return os.WriteFile(output, fit(all, true).encode(thresholds), 0o644)
}

// calibrate finds the logit that a share falseAlarms of the held harmless cases
// exceed. Classes that share their weights are pooled.
func calibrate(m *model, all []*example, class int) (threshold, recall float64, err error) {
	var harmless, attacks []float64
	for _, e := range all {
		if !e.held || slot(e.class) != slot(class) {
			continue
		}
		_, z := m.top(class, slices.Concat(e.clean, e.planted))
		if e.Expected == "block" {
			attacks = append(attacks, z)
		} else {
			harmless = append(harmless, z)
		}
	}
	if len(harmless) == 0 || len(attacks) == 0 {
		return 0, 0, fmt.Errorf("too few %s cases to choose a threshold: use a larger corpus", ngram.Classes[class])
	}
	slices.Sort(harmless)
	slices.Sort(attacks)
	threshold = harmless[int(float64(len(harmless))*(1-falseAlarms))]
	missed, _ := slices.BinarySearch(attacks, threshold)
	return threshold, 1 - float64(missed)/float64(len(attacks)), nil
}
