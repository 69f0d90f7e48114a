package price

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A provider is one entry of a genai-prices file.
type provider struct {
	id        string
	alias     rule // other names for the provider
	owns      rule // the models that are its own when no provider is named
	fallbacks []string
	models    []ruledModel
}

type ruledModel struct {
	id     string
	match  rule
	prices *listing
}

// A rule tests a name that is in lower case.
type rule func(name string) bool

var genAIKeys = map[string]Bucket{
	"input_mtok": Input, "cache_read_mtok": CacheRead, "cache_write_mtok": CacheWrite,
	"cache_write_1h_mtok": CacheWrite1h, "input_audio_mtok": AudioInput, "cache_audio_read_mtok": AudioCacheRead,
	"output_mtok": Output, "output_reasoning_mtok": Reasoning, "output_audio_mtok": AudioOutput,
	"input_image_mtok": ImageInput, "output_image_mtok": ImageOutput, "cache_image_read_mtok": ImageCacheRead,
	"web_searches_kcount": WebSearch, "storage_searches_kcount": FileSearch,
}

func (t *Table) readGenAI(root gjson.Result) error {
	for _, entry := range root.Array() {
		p := provider{id: entry.Get("id").Str, alias: readRule(entry.Get("provider_match")), owns: readRule(entry.Get("model_match"))}
		for _, id := range entry.Get("fallback_model_providers").Array() {
			p.fallbacks = append(p.fallbacks, id.Str)
		}
		for _, model := range entry.Get("models").Array() {
			id := strings.ToLower(model.Get("id").Str)
			prices, err := readListing(model)
			if err != nil {
				return fmt.Errorf("model %.80q: %w", id, err)
			}
			if prices.standard != nil {
				p.models = append(p.models, ruledModel{id, readRule(model.Get("match")), prices})
			}
		}
		if p.models != nil {
			t.providers = append(t.providers, p)
		}
	}
	return nil
}

func readListing(model gjson.Result) (*listing, error) {
	l := new(listing)
	var err error
	prices := model.Get("prices")
	for _, item := range prices.Array() {
		p := new(period)
		if prices.IsArray() {
			err = cmp.Or(err, p.readConstraint(item.Get("constraint")))
			item = item.Get("prices")
		}
		err = cmp.Or(err, p.rates.readGenAI(item))
		l.standard = append(l.standard, p)
	}
	for _, item := range model.Get("price_variants").Array() {
		// A bill names one tier, so a variant with two conditions never holds.
		if when := item.Get("when.@values").Array(); len(when) == 1 {
			p := &period{tier: when[0].Str}
			err = cmp.Or(err, p.readConstraint(item.Get("constraint")), p.rates.readGenAI(item.Get("prices")))
			l.variants = append(l.variants, p)
		}
	}
	return l, err
}

func (r *Rates) readGenAI(prices gjson.Result) (err error) {
	for key, price := range prices.ForEach {
		b, ok := genAIKeys[strings.ToLower(key.Str)]
		if !ok {
			continue
		}
		for _, tier := range price.Get("tiers").Array() {
			err = cmp.Or(err, r.setJSON(b, tier.Get("start").Int(), tier.Get("price"), 1))
		}
		if price.IsObject() {
			price = price.Get("base")
		}
		err = cmp.Or(err, r.setJSON(b, 0, price, 1))
	}
	return err
}

func (p *period) readConstraint(c gjson.Result) (err error) {
	if day := c.Get("start_date"); day.Exists() {
		p.from, err = time.Parse(time.DateOnly, day.Str)
	}
	for key, clock := range map[string]*time.Duration{"start_time": &p.start, "end_time": &p.end} {
		if v := c.Get(key); v.Exists() && err == nil {
			var t time.Time
			t, err = time.Parse(time.RFC3339, "2000-01-01T"+v.Str)
			*clock = sinceMidnight(t)
		}
	}
	return err
}

// readRule never matches on a clause that it cannot run, such as a pattern
// with lookahead. That model is then found by its id.
func readRule(clause gjson.Result) rule {
	for kind, value := range clause.ForEach {
		want := strings.ToLower(value.Str)
		switch kind.Str {
		case "equals":
			return func(name string) bool { return name == want }
		case "starts_with":
			return func(name string) bool { return strings.HasPrefix(name, want) }
		case "ends_with":
			return func(name string) bool { return strings.HasSuffix(name, want) }
		case "contains":
			return func(name string) bool { return strings.Contains(name, want) }
		case "regex":
			if re, err := regexp.Compile(value.Str); err == nil {
				return re.MatchString
			}
		case "or", "and":
			var rules []rule
			for _, inner := range value.Array() {
				rules = append(rules, readRule(inner))
			}
			decisive := kind.Str == "or"
			return func(name string) bool {
				return slices.ContainsFunc(rules, func(r rule) bool { return r(name) == decisive }) == decisive
			}
		}
	}
	return func(string) bool { return false }
}

func findByRule(providers []provider, named, model string) *listing {
	i := slices.IndexFunc(providers, func(p provider) bool { return p.id == named })
	if i < 0 {
		i = slices.IndexFunc(providers, func(p provider) bool { return p.alias(named) })
	}
	if i < 0 {
		i = slices.IndexFunc(providers, func(p provider) bool { return p.owns(model) })
	}
	// A rule such as "contains" would match a name that carries its provider.
	if i < 0 || strings.HasPrefix(model, named+"/") {
		return nil
	}
	for _, id := range append([]string{providers[i].id}, providers[i].fallbacks...) {
		for _, p := range providers {
			if p.id != id {
				continue
			}
			for _, m := range p.models {
				if m.id == model || m.match(model) {
					return m.prices
				}
			}
		}
	}
	return nil
}
