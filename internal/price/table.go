package price

import (
	_ "embed"
	"encoding/csv"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Date is the day on which the built-in prices were last checked.
const Date = "2026-12-25"

// A Table holds the prices from one source.
type Table struct {
	source string
	byName map[string]schedule
	// providers holds a genai-prices file, which finds models by rule.
	providers []provider
}

// NewTable returns a table of the given models. Source names it in charges.
func NewTable(source string, models map[string]Rates) *Table {
	t := &Table{source: source, byName: map[string]schedule{}}
	for name, rates := range models {
		t.byName[strings.ToLower(name)] = schedule{{rates: rates}}
	}
	return t
}

// Tables are searched in order, and the built-in table after them.
type Tables []*Table

// Find returns a model's rates at a time, and their source, or nil.
func (ts Tables) Find(provider, model string, at time.Time) (*Rates, string) {
	if model == "" || len(model) > 512 {
		return nil, ""
	}
	provider = strings.ToLower(provider)
	names := spellings(provider, strings.ToLower(strings.TrimSpace(model)))
	for _, t := range append(ts[:len(ts):len(ts)], builtin()) {
		for _, name := range names {
			s := t.byName[name]
			if s == nil {
				s = findByRule(t.providers, provider, name)
			}
			if s != nil {
				return s.at(at), t.source
			}
		}
	}
	return nil, ""
}

// decorations are what routers, clouds and releases add to a model's name.
// They come off in this order. Any other suffix may mean another price.
var decorations = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`^(openai|azure|anthropic|google|gemini|vertex|bedrock|openrouter|gateway|litellm)[a-z_/-]*:`),
		regexp.MustCompile(`^.*/`),
		regexp.MustCompile(`^([a-z-]+\.)?(anthropic|openai)\.`),
		regexp.MustCompile(`-v\d(:\d)?$`),
		regexp.MustCompile(`(-v\d)?[-@](20\d\d-?\d\d-?\d\d|[01]\d[0-3]\d|00\d|latest)$`),
	}
})

// spellings lists the names that a model may be priced under, exact ones first.
func spellings(provider, model string) []string {
	names := []string{provider + "/" + model, model}
	add := func(name string) {
		if name != model {
			model = name
			names = append(names, provider+"/"+name, name)
		}
	}
	for _, re := range decorations() {
		add(re.ReplaceAllString(model, ""))
	}
	if strings.HasPrefix(model, "claude-") {
		add(strings.ReplaceAll(model, ".", "-"))
	}
	return names
}

//go:embed prices.csv
var builtinCSV string

// builtinColumns follow the names, the first day and the prompt's length.
var builtinColumns = []Bucket{Input, CacheRead, CacheWrite, CacheWrite1h, Output, AudioInput, AudioCacheRead, WebSearch}

var builtin = sync.OnceValue(func() *Table {
	r := csv.NewReader(strings.NewReader(builtinCSV))
	r.Comment = '#'
	t := NewTable("builtin:"+Date, nil)
	var current *period
	for _, row := range must(r.ReadAll())[1:] {
		var above int64
		if row[2] != "" {
			above = must(strconv.ParseInt(row[2], 10, 64))
		} else {
			current = new(period)
			if row[1] != "" {
				current.from = must(time.Parse(time.DateOnly, row[1]))
			}
			for name := range strings.FieldsSeq(row[0]) {
				t.byName[name] = append(t.byName[name], current)
			}
		}
		for i, cell := range row[3:] {
			if cell != "" {
				must(0, current.rates.Set(builtinColumns[i], above, must(strconv.ParseFloat(cell, 64))))
			}
		}
	}
	return t
})

func must[T any](v T, err error) T {
	if err != nil {
		panic("prices.csv: " + err.Error())
	}
	return v
}
