package price

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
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

// scale sets the price of each token to a multiple of its price in from.
func (r *Rates) scale(from *Rates, factor float64) (err error) {
	for b := range WebSearch {
		for _, s := range from.steps[b] {
			err = cmp.Or(err, r.Set(b, s.above, float64(s.nano)*factor/1e9))
		}
	}
	return err
}

// parent is the bucket whose price holds for one that has none of its own.
var parent = map[Bucket]Bucket{
	CacheRead: Input, CacheWrite: Input, CacheWrite1h: CacheWrite, AudioInput: Input,
	AudioCacheRead: CacheRead, Reasoning: Output, AudioOutput: Output,
	ImageCacheRead: CacheRead, CacheWrite12h: CacheWrite, ImageInput: Input, ImageOutput: Output,
}

func (r *Rates) rate(b Bucket, prompt int64) (nano int64, ok bool) {
	for _, s := range r.steps[b] {
		if s.above == 0 || prompt > s.above {
			nano, ok = s.nano, true
		}
	}
	if up, has := parent[b]; has && !ok {
		nano, ok = r.rate(up, prompt)
		// OpenAI doubles the price of a write, and not every price file says so.
		if b == CacheWrite12h {
			nano *= 2
		}
	}
	return nano, ok
}

// cost returns the nano-dollars that u costs, rounded once. It reports false
// if something was used that has no price, or the cost is past MaxUSD.
func (r *Rates) cost(u Usage) (int64, bool) {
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
		if b >= WebSearch {
			n *= 1000
		}
		sum.Add(sum, new(big.Int).Mul(big.NewInt(n), big.NewInt(nano)))
	}
	if sum.Div(sum, big.NewInt(million)).Cmp(big.NewInt(MaxUSD*1e9)) > 0 {
		return 0, false
	}
	return sum.Int64(), true
}
