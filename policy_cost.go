package tollhouse

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/price"
)

// A Budget caps spending on models, in dollars. A nil cap is no cap.
type Budget struct {
	TaskUSD *float64 `yaml:"task_usd" json:"task_usd,omitzero"`
	// DayUSD caps all of the agent's tasks together, for each day in UTC.
	DayUSD *float64 `yaml:"day_usd" json:"day_usd,omitzero"`
	// Tags, by a tag's name, caps each value of that tag, such as each customer.
	Tags map[string]TagBudget `yaml:"tags" json:"tags,omitzero"`
	// AllowUnpriced lets a model with no known price run under a cap that
	// cannot count it.
	AllowUnpriced bool `yaml:"allow_unpriced" json:"allow_unpriced,omitzero"`
}

// A TagBudget caps the spending on one value of a tag, for each day and month in UTC.
type TagBudget struct {
	DayUSD   *float64 `yaml:"day_usd" json:"day_usd,omitzero"`
	MonthUSD *float64 `yaml:"month_usd" json:"month_usd,omitzero"`
}

// LedgerSettings say what a ledger may keep.
type LedgerSettings struct {
	// Excerpts keeps the flagged passages and each session's pinned request.
	Excerpts bool `yaml:"excerpts" json:"excerpts,omitzero"`
}

// Prices override the built-in ones: Models first, then File.
type Prices struct {
	// File is the path of a LiteLLM or genai-prices price file.
	File   string                `yaml:"file" json:"file,omitzero"`
	Models map[string]ModelPrice `yaml:"models" json:"models,omitzero"`
}

// A ModelPrice is in dollars for a million tokens. Input and Output are
// required. Cached tokens with no price of their own cost what input does.
type ModelPrice struct {
	Input        *float64 `yaml:"input" json:"input,omitzero"`
	Output       *float64 `yaml:"output" json:"output,omitzero"`
	CacheRead    *float64 `yaml:"cache_read" json:"cache_read,omitzero"`
	CacheWrite   *float64 `yaml:"cache_write" json:"cache_write,omitzero"`
	CacheWrite1h *float64 `yaml:"cache_write_1h" json:"cache_write_1h,omitzero"`
	// WebSearch is for a thousand searches.
	WebSearch *float64 `yaml:"web_search" json:"web_search,omitzero"`
}

func (b Budget) capped() bool { return b.TaskUSD != nil || b.DayUSD != nil || len(b.Tags) > 0 }

// within returns the budget that keeps to both b and other.
func (b Budget) within(other Budget) Budget {
	lower := func(x, y *float64) *float64 {
		if x == nil || y != nil && *y < *x {
			return y
		}
		return x
	}
	tags := maps.Clone(b.Tags)
	if tags == nil {
		tags = other.Tags
	} else {
		for name, o := range other.Tags {
			tags[name] = TagBudget{lower(tags[name].DayUSD, o.DayUSD), lower(tags[name].MonthUSD, o.MonthUSD)}
		}
	}
	return Budget{
		TaskUSD: lower(b.TaskUSD, other.TaskUSD), DayUSD: lower(b.DayUSD, other.DayUSD), Tags: tags,
		AllowUnpriced: (b.AllowUnpriced || !b.capped()) && (other.AllowUnpriced || !other.capped()),
	}
}

func (b Budget) check(c policyCheck) {
	checkUSD(c.at("task_usd"), b.TaskUSD)
	checkUSD(c.at("day_usd"), b.DayUSD)
}

func (b TagBudget) check(c policyCheck) {
	if b.DayUSD == nil && b.MonthUSD == nil {
		c.errorf("the tag has no cap: give day_usd, month_usd or both")
	}
	checkUSD(c.at("day_usd"), b.DayUSD)
	checkUSD(c.at("month_usd"), b.MonthUSD)
}

func checkUSD(c policyCheck, usd *float64) {
	if usd == nil {
		return
	}
	if _, err := price.Nano(*usd); err != nil {
		c.errorf("%w", err)
	}
}

func (m ModelPrice) check(c policyCheck) {
	if m.Input == nil || m.Output == nil {
		c.errorf("a price is missing: give input and output, in dollars for a million tokens (0 if free)")
	}
	for _, p := range m.parts() {
		checkUSD(c.at(p.key), p.usd)
	}
}

type pricePart struct {
	key    string
	bucket price.Bucket
	usd    *float64
}

func (m ModelPrice) parts() []pricePart {
	return []pricePart{
		{"input", price.Input, m.Input}, {"output", price.Output, m.Output},
		{"cache_read", price.CacheRead, m.CacheRead}, {"cache_write", price.CacheWrite, m.CacheWrite},
		{"cache_write_1h", price.CacheWrite1h, m.CacheWrite1h}, {"web_search", price.WebSearch, m.WebSearch},
	}
}

func (p Prices) check(c policyCheck) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(p.Models)) {
		if seen[strings.ToLower(name)] {
			c.at("models", name).errorf("the model is also listed in another letter case: remove one of the two")
		}
		seen[strings.ToLower(name)] = true
	}
}

func (p Prices) tables() (price.Tables, error) {
	models := map[string]price.Rates{}
	for name, m := range p.Models {
		var rates price.Rates
		for _, part := range m.parts() {
			if part.usd == nil {
				continue
			}
			if err := rates.Set(part.bucket, 0, *part.usd); err != nil {
				return nil, err
			}
		}
		models[name] = rates
	}
	tables := price.Tables{price.NewTable("policy", models)}
	if p.File == "" {
		return tables, nil
	}
	file, err := price.LoadFile(p.File)
	return append(tables, file), err
}
