package dashboard

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
)

// A period is the stretch of time that the charts cover.
type period struct {
	Name, Label string
	step        time.Duration
	bars, every int // every is how many bars lie between two labels
	layout      string
}

var periods = []period{
	{"24h", "24 hours", time.Hour, 24, 6, "15:04"},
	{"7d", "7 days", 6 * time.Hour, 28, 8, "2 Jan"},
	{"30d", "30 days", 24 * time.Hour, 30, 7, "2 Jan"},
}

func (p period) start(now time.Time) time.Time {
	return now.UTC().Truncate(p.step).Add(-time.Duration(p.bars-1) * p.step)
}

// A chart's coordinates are fractions of its size, so it stretches while its text does not.
type chart struct {
	Title, Total, Tone string
	Top, Middle        string // labels of the grid lines
	Bars               []bar
	Ticks              []tick
}

type bar struct {
	X, Y, Width, Height float64
	Label               string
	Unknown             bool
}

type tick struct {
	X     float64
	Label string
}

func (p period) charts(now time.Time, hours []ledger.Hour) (spend, blocks chart) {
	start := p.start(now)
	costs, spent, blocked := make([]ledger.Cost, p.bars), make([]int64, p.bars), make([]int64, p.bars)
	var total ledger.Cost
	var totalBlocks int64
	for _, h := range hours {
		if i := int(h.Start.Sub(start) / p.step); 0 <= i && i < p.bars {
			costs[i], total = addCost(costs[i], h.Cost), addCost(total, h.Cost)
			spent[i] = costs[i].NanoUSD
			blocked[i] += h.Blocks
			totalBlocks += h.Blocks
		}
	}
	round := func(nano int64) string { return strings.TrimSuffix(dollars(nano), ".00") }
	spend = p.draw(start, spent, 20_000_000, round, func(i int) string { return cost(costs[i]) })
	for i := range spend.Bars {
		if b := &spend.Bars[i]; costs[i].Unpriced > 0 {
			b.Unknown, b.Height, b.Y = true, max(b.Height, 0.06), min(b.Y, 0.94)
		}
	}
	total.Charges = max(total.Charges, 1) // Nothing spent reads as $0.
	spend.Title, spend.Total, spend.Tone = "Spend", cost(total), "accent"
	blocks = p.draw(start, blocked, 2, count, func(i int) string { return plural(blocked[i], "block") })
	blocks.Title, blocks.Total, blocks.Tone = "Blocks", count(totalBlocks), "bad"
	return spend, blocks
}

func (p period) draw(start time.Time, values []int64, top int64, format func(int64) string, describe func(int) string) chart {
	for _, value := range values {
		top = max(top, roundUp(value))
	}
	c, slot := chart{Top: format(top), Middle: format(top / 2)}, 1/float64(p.bars)
	for i, value := range values {
		at, height := start.Add(time.Duration(i)*p.step), share(value, top)
		if value > 0 {
			height = max(height, 0.02)
		}
		c.Bars = append(c.Bars, bar{X: (float64(i) + 0.14) * slot, Y: 1 - height, Width: 0.72 * slot, Height: height,
			Label: at.Format("2 Jan, 15:04 UTC: ") + describe(i)})
		// A label at either end would be cut off.
		if at.Unix()/int64(p.step.Seconds())%int64(p.every) == 0 && i > 0 && i < p.bars-1 {
			c.Ticks = append(c.Ticks, tick{(float64(i) + 0.5) * slot, at.Format(p.layout)})
		}
	}
	return c
}

// roundUp returns a round number, at least n, whose half is round too.
func roundUp(n int64) int64 {
	unit := 2 * int64(math.Pow10(len(strconv.FormatInt(max(n, 0), 10))-1))
	return (n + unit - 1) / unit * unit
}
