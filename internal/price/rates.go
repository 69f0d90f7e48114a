package price

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"
)

// MaxUSD bounds one amount, so that sums of nano-dollars fit in 64 bits.
const MaxUSD = 1_000_000

// Nano converts dollars to nano-dollars.
func Nano(usd float64) (int64, error) {
	if !(usd >= 0 && usd <= MaxUSD) {
		return 0, fmt.Errorf("%v is out of range: give dollars, from 0 to %d", usd, MaxUSD)
	}
	return int64(math.Round(usd * 1e9)), nil
}

// Rates are one model's prices. The zero value prices nothing.
type Rates struct {
	steps [buckets][]step // in rising order
}

const maxSteps = 100

// A step holds for a whole request whose prompt is longer than above.
type step struct {
	above int64
	nano  int64 // for a million tokens, or a thousand searches
}

// Set gives a bucket's price in dollars for a million tokens, or for a
// thousand searches. With above > 0, it is the price for longer prompts only.
func (r *Rates) Set(b Bucket, above int64, usd float64) error {
	nano, err := Nano(usd)
	if err != nil {
		return err
	}
	if len(r.steps[b]) == maxSteps {
		return fmt.Errorf("a price has more than %d tiers", maxSteps)
	}
	steps := append(r.steps[b], step{above, nano})
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.above, b.above) })
	r.steps[b] = steps
	return nil
}

// parent is the bucket whose price holds for one that has none of its own.
var parent = map[Bucket]Bucket{
	CacheRead: Input, CacheWrite: Input, CacheWrite1h: CacheWrite, AudioInput: Input,
	AudioCacheRead: CacheRead, Reasoning: Output, AudioOutput: Output,
}

func (r *Rates) rate(b Bucket, prompt int64) (nano int64, ok bool) {
	for _, s := range r.steps[b] {
		if s.above == 0 || prompt > s.above {
			nano, ok = s.nano, true
		}
	}
	if up, has := parent[b]; has && !ok {
		return r.rate(up, prompt)
	}
	return nano, ok
}

// Cost returns the nano-dollars that u costs, rounded once. It reports false
// if something was used that has no price, or the cost is past MaxUSD.
func (r *Rates) Cost(u Usage) (int64, bool) {
	const million = 1_000_000
	sum := big.NewInt(million / 2)
	for b := range buckets {
		n := u[b]
		if n == 0 {
			continue
		}
		nano, ok := r.rate(b, u.prompt())
		if !ok {
			return 0, false
		}
		if b == WebSearch {
			n *= 1000
		}
		sum.Add(sum, new(big.Int).Mul(big.NewInt(n), big.NewInt(nano)))
	}
	if sum.Div(sum, big.NewInt(million)).Cmp(big.NewInt(MaxUSD*1e9)) > 0 {
		return 0, false
	}
	return sum.Int64(), true
}

// A period is a model's rates from a day on, or in a window of each day.
type period struct {
	from       time.Time
	start, end time.Duration // since midnight UTC; equal for the whole day
	rates      Rates
}

type schedule []*period

// at returns the last rates that hold at t, or else the first.
func (s schedule) at(t time.Time) *Rates {
	clock := sinceMidnight(t)
	for _, p := range slices.Backward(s) {
		inside := clock >= p.start && clock < p.end
		if p.end <= p.start {
			inside = clock >= p.start || clock < p.end
		}
		if inside && !t.Before(p.from) {
			return &p.rates
		}
	}
	return &s[0].rates
}

func sinceMidnight(t time.Time) time.Duration { return t.Sub(t.Truncate(24 * time.Hour)) }
