package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A tally gathers what all clients saw.
type tally struct {
	mu               sync.Mutex
	counts, failures map[string]int
	times            map[string][]time.Duration
	recent           []time.Duration
}

func newTally() *tally {
	return &tally{counts: map[string]int{}, failures: map[string]int{}, times: map[string][]time.Duration{}}
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) fail(kind, why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures[kind+": "+why]++
}

func (t *tally) took(kind string, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.times[kind], t.recent = append(t.times[kind], d), append(t.recent, d)
}

// lap returns the times since the last lap, and the refusals so far.
func (t *tally) lap() (times []time.Duration, refused int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	times, t.recent = t.recent, nil
	return times, t.counts["answered 429"] + t.counts["answered 503"]
}

// report prints the tally once the clients have stopped, and counts the errors.
func (t *tally) report() (failed int) {
	fmt.Printf("\n%-18s %9s %9s %9s %9s\n", "request", "answers", "p50 ms", "p99 ms", "max ms")
	for _, kind := range slices.Sorted(maps.Keys(t.times)) {
		times := t.times[kind]
		fmt.Printf("%-18s %9d %9.1f %9.1f %9.1f\n", kind, len(times), quantile(times, 0.5), quantile(times, 0.99), quantile(times, 1))
	}
	fmt.Println()
	for _, what := range []string{"answered 429", "answered 503", "queued before its commit"} {
		fmt.Printf("%s: %d\n", what, t.counts[what])
	}
	for i, why := range slices.Sorted(maps.Keys(t.failures)) {
		if failed += t.failures[why]; i < 20 {
			fmt.Printf("%d times, %s\n", t.failures[why], why)
		}
	}
	fmt.Println("errors:", failed)
	return failed
}

// quantile sorts times, and answers in milliseconds.
func quantile(times []time.Duration, q float64) float64 {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[int(q*float64(len(times)-1))].Seconds() * 1000
}
