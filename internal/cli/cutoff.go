package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// parseCutoff reads an age or a date, and returns a time that is not after now.
func parseCutoff(flag, s string, now time.Time) (time.Time, error) {
	const longest = 200 * 365 * 24 * time.Hour
	age, err := time.ParseDuration(s)
	for suffix, unit := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if digits, ok := strings.CutSuffix(s, suffix); ok {
			if n, bad := strconv.ParseFloat(digits, 64); bad == nil && n >= 0 {
				age, err = time.Duration(min(n*float64(unit), float64(longest))), nil
			}
		}
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, bad := time.Parse(layout, s); bad == nil {
			age, err = now.Sub(t), nil
		}
	}
	if err != nil || age < 0 {
		return time.Time{}, fmt.Errorf("%s is %.40q: give an age such as 30d, 2w or 12h, or a past date such as 2026-01-31", flag, s)
	}
	return now.Add(-age), nil
}
