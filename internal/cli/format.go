package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse/ledger"
)

// formatCost shows cents at least, and never rounds a cost away.
func formatCost(c ledger.Cost) string {
	digits := 6
	if c.NanoUSD < 1000 {
		digits = 9
	}
	s := strconv.FormatFloat(float64(c.NanoUSD)/1e9, 'f', digits, 64)
	cents := len(s) - digits + 2
	s = "$" + s[:cents] + strings.TrimRight(s[cents:], "0")
	switch {
	case c.Unpriced == 0:
		return s
	case c.NanoUSD == 0:
		return "unknown"
	}
	return s + " + unknown"
}

// phrases collects the parts of a line that apply.
type phrases []string

func (p *phrases) add(when bool, format string, args ...any) {
	if when {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

// share is nil if there is nothing to divide by.
func share(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}

func percent(share *float64) string {
	if share == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f%%", 100**share)
}
