package api

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// params reads a query string, and keeps a complaint about it.
type params struct {
	url.Values
	refused *refusal
}

func param[T any](p *params, name, want string, parse func(string) (T, error)) (v T) {
	if s := p.Get(name); s != "" {
		var err error
		if v, err = parse(s); err != nil {
			p.refused = invalid("%s is %.40q: give %s", name, s, want)
		}
	}
	return v
}

func (p *params) count(name string) int {
	return int(param(p, name, "a whole number that is not negative", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, strconv.IntSize-1) }))
}

func (p *params) day(name string) time.Time {
	return param(p, name, "a date in UTC such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z", func(s string) (time.Time, error) {
		if len(s) > len(time.DateOnly) {
			return time.Parse(time.RFC3339, s)
		}
		return time.Parse(time.DateOnly, s)
	})
}

// through reads the end of a period. A date includes its day.
func (p *params) through(name string) time.Time {
	if len(p.Get(name)) == len(time.DateOnly) {
		return p.day(name).AddDate(0, 0, 1)
	}
	return p.day(name)
}

// only complains of a parameter that a route does not know, since a filter that is ignored shows too much.
func (p *params) only(names string) {
	for _, name := range slices.Sorted(maps.Keys(p.Values)) {
		if known := strings.Fields(names); !slices.Contains(known, name) {
			p.refused = invalid("there is no parameter %.40q: use %s", name, strings.Join(known, ", "))
		}
	}
}

func (p *params) oneOf(name string, values ...string) string {
	if value := p.Get(name); value != "" && !slices.Contains(values, value) {
		p.refused = invalid("%s is %.40q: give one of %s", name, value, strings.Join(values, ", "))
	}
	return p.Get(name)
}
