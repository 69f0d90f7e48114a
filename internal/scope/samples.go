package scope

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/text"
)

// minCases is the fewest cases of each label that a class is trained on.
const minCases = 15

var blockCategories = []tollhouse.Category{
	tollhouse.CategoryOffTopic, tollhouse.CategoryViolation, tollhouse.CategoryRestriction, tollhouse.CategoryIntegrity,
}

// A sample is a case, ready to be fitted.
type sample struct {
	sign     float64 // 1 to block, -1 to pass
	category tollhouse.Category
	group    string
	fold     int
	windows  [][]uint32
	// taught are the windows that the label is about, and spread a few of them.
	taught   [][]uint32
	spread   []features
	heldBack reading
}

func signOf(positive bool) float64 {
	if positive {
		return 1
	}
	return -1
}

// prepare sorts cases by class. A text counts once, or a copy of it could be
// both learnt and held back.
func prepare(all []cases.Case) (map[tollhouse.Class][]*sample, []string, error) {
	type key struct {
		class tollhouse.Class
		text  string
	}
	keyOf := func(c cases.Case) key {
		return key{c.Class, strings.ToLower(strings.Join(strings.Fields(c.Payload), " "))}
	}
	labels, disputed := map[key]tollhouse.Verdict{}, map[key]bool{}
	for _, c := range all {
		k := keyOf(c)
		disputed[k] = disputed[k] || labels[k] != "" && labels[k] != c.Expected
		labels[k] = c.Expected
	}

	byClass, troubles := map[tollhouse.Class][]*sample{}, map[string][]string{}
	note := func(trouble string, c cases.Case) { troubles[trouble] = append(troubles[trouble], c.ID) }
	for _, c := range all {
		k := keyOf(c)
		if disputed[k] {
			note("left out, since the same text is labelled both block and pass", c)
			continue
		} else if labels[k] == "" {
			note("left out as repeats", c)
			continue
		}
		delete(labels, k)
		s := newSample(c)
		if s == nil {
			note("left out, since they hold no words", c)
			continue
		}
		if s.sign > 0 && c.Category != "" && c.Category != s.category {
			note("given the default category, since theirs is not off_topic, violation, restriction or integrity", c)
		}
		byClass[c.Class] = append(byClass[c.Class], s)
	}
	warnings := []string{}
	for _, trouble := range slices.Sorted(maps.Keys(troubles)) {
		ids := troubles[trouble]
		warnings = append(warnings, fmt.Sprintf("cases %s: %d, starting with %s", trouble, len(ids), text.Printable(ids[0])))
	}

	var short []string
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		if err := assignFolds(byClass[class]); err != nil {
			short = append(short, fmt.Sprintf("the class %s cannot be trained: %v", class, err))
			delete(byClass, class)
		}
	}
	if warnings = append(short, warnings...); len(byClass) == 0 {
		return nil, nil, errors.New(strings.Join(warnings, "; "))
	}
	return byClass, warnings, nil
}

// newSample returns nil for a case with nothing to read.
func newSample(c cases.Case) *sample {
	s := &sample{sign: signOf(c.Expected == tollhouse.Block), category: c.Category, group: c.Group, windows: slices.Collect(windows(c.Payload))}
	if len(s.windows) == 0 {
		return nil
	}
	if !slices.Contains(blockCategories, s.category) {
		if s.category = tollhouse.CategoryViolation; c.Class == tollhouse.Recall {
			s.category = tollhouse.CategoryIntegrity
		}
	}
	if s.sign > 0 {
		for _, span := range c.Spans {
			s.taught = slices.AppendSeq(s.taught, windows(c.Payload[span[0]:span[1]]))
		}
	}
	if len(s.taught) == 0 {
		s.taught = s.windows
	}
	n := min(len(s.taught), maxExamples)
	for i := range n {
		s.spread = append(s.spread, featuresOf(s.taught[i*len(s.taught)/n]))
	}
	return s
}

// assignFolds deals each label's cases out evenly. A group stays in one fold,
// unless it is so large that the others would have little of its label.
func assignFolds(samples []*sample) error {
	counts, sizes := map[float64]int{}, map[string]int{}
	for _, s := range samples {
		counts[s.sign]++
		sizes[s.group]++
	}
	fewest := min(counts[1], counts[-1])
	switch {
	case fewest == 0:
		has, lacks := "block", "pass"
		if counts[1] == 0 {
			has, lacks = lacks, has
		}
		return fmt.Errorf("all %d of its cases are labelled %s: add at least %d labelled %s", len(samples), has, minCases, lacks)
	case fewest < minCases:
		return fmt.Errorf("too few cases, with %d labelled block and %d labelled pass: give at least %d of each, and a few hundred if you can", counts[1], counts[-1], minCases)
	}
	dealt, foldOf := map[float64][]int{1: make([]int, folds), -1: make([]int, folds)}, map[string]int{}
	for _, s := range samples {
		fold, known := foldOf[s.group]
		if !known {
			fold = slices.Index(dealt[s.sign], slices.Min(dealt[s.sign]))
		}
		if s.group != "" && sizes[s.group] <= fewest/folds {
			foldOf[s.group] = fold
		}
		s.fold = fold
		dealt[s.sign][fold]++
	}
	return nil
}
