package review

import (
	"strconv"
	"strings"
	"time"
)

// ParseAge reads a length of time such as 90s, 12h, 7d or 2w.
func ParseAge(s string) (time.Duration, bool) {
	const longest = 200 * 365 * 24 * time.Hour
	if strings.Contains(s, "M") { // Elsewhere it means months.
		return 0, false
	}
	s = strings.ToLower(strings.ReplaceAll(s, " ", ""))
	age, err := time.ParseDuration(s)
	for suffix, unit := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if digits, ok := strings.CutSuffix(s, suffix); ok {
			if n, bad := strconv.ParseFloat(digits, 64); bad == nil && n >= 0 {
				age, err = time.Duration(min(n*float64(unit), float64(longest))), nil
			}
		}
	}
	return min(age, longest), err == nil && age >= 0
}
