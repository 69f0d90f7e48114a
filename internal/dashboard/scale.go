package dashboard

import (
	"slices"
	"time"
)

// A lull is at least minLull long, and lullFactor times all that is shorter put together.
const (
	minLull    = 5 * time.Second
	lullFactor = 2
	thinnest   = 0.004
)

// A stretch is a part of the timeline's width.
type stretch struct{ X, Width float64 }

// A scale maps time to the timeline's width. It shortens lulls, or a night's
// wait for approval would leave no room for the seconds of work around it.
type scale struct {
	instants []time.Time
	xs       []float64
	breaks   []stretch
}

func newScale(instants []time.Time) scale {
	slices.SortFunc(instants, time.Time.Compare)
	s := scale{instants: slices.CompactFunc(instants, time.Time.Equal), xs: []float64{0}}
	var lengths []time.Duration
	for i, t := range s.instants[1:] {
		lengths = append(lengths, t.Sub(s.instants[i]))
	}
	var busy time.Duration
	lulls := slices.Sorted(slices.Values(lengths))
	for len(lulls) > 0 && (busy == 0 || lulls[0] < minLull || lulls[0]/lullFactor < busy || len(lulls) > 8) {
		busy, lulls = busy+lulls[0], lulls[1:]
	}
	const lullWidth = 0.2 // of the busy time
	whole := 1 + lullWidth*float64(len(lulls))
	for i, length := range lengths {
		width := share(length, busy) / whole
		if len(lulls) > 0 && length >= lulls[0] {
			width = lullWidth / whole
			s.breaks = append(s.breaks, stretch{s.xs[i], width})
		}
		s.xs = append(s.xs, s.xs[i]+width)
	}
	return s
}

func (s scale) x(t time.Time) float64 {
	i, _ := slices.BinarySearchFunc(s.instants, t, time.Time.Compare)
	if i == 0 || i == len(s.instants) {
		return s.xs[max(i-1, 0)]
	}
	return s.xs[i-1] + (s.xs[i]-s.xs[i-1])*share(t.Sub(s.instants[i-1]), s.instants[i].Sub(s.instants[i-1]))
}

func (s scale) stretch(from, to time.Time) stretch {
	x := min(s.x(from), 1-thinnest)
	return stretch{x, max(s.x(to)-x, thinnest)}
}

// ticks label the quarters of the width with the time since origin, except in a lull.
func (s scale) ticks(origin time.Time) (ticks []tick) {
	for _, x := range []float64{0, 0.25, 0.5, 0.75, 1} {
		if 0 < x && x < 1 && slices.ContainsFunc(s.breaks, func(b stretch) bool { return b.X < x && x < b.X+b.Width }) {
			continue
		}
		i, _ := slices.BinarySearch(s.xs, x)
		t := s.instants[min(i, len(s.xs)-1)]
		if 0 < i && i < len(s.xs) {
			t = t.Add(-time.Duration(float64(t.Sub(s.instants[i-1])) * (s.xs[i] - x) / (s.xs[i] - s.xs[i-1])))
		}
		ticks = append(ticks, tick{x, duration(t.Sub(origin))})
	}
	return ticks
}
