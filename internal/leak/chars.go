package leak

import (
	"math"
	"strings"
)

func isLower(c byte) bool  { return c-'a' < 26 }
func isUpper(c byte) bool  { return c-'A' < 26 }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isDigit(c byte) bool  { return c-'0' < 10 }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isSpace(c byte) bool  { return c == ' ' || c-'\t' <= '\r'-'\t' }
func isQuote(c byte) bool  { return c == '"' || c == '\'' || c == '`' }
func isBase64(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
func isName(c byte) bool   { return isAlnum(c) || c == '_' || c == '-' }

func oneOf(set string) func(byte) bool {
	return func(c byte) bool { return strings.IndexByte(set, c) >= 0 }
}

// forward returns the end of the run that starts at i, at most limit bytes on.
func forward(s string, i, limit int, in func(byte) bool) int {
	for end := min(len(s), i+limit); i < end && in(s[i]); {
		i++
	}
	return i
}

// backward returns the start of the run that ends at i, at most limit bytes back.
func backward(s string, i, limit int, in func(byte) bool) int {
	for start := max(0, i-limit); i > start && in(s[i-1]); {
		i--
	}
	return i
}

// byteAt is s[i], or 0 outside s.
func byteAt(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func containsAnyOf(s string, parts []string) bool {
	for _, part := range parts {
		if strings.Contains(s, part) {
			return true
		}
	}
	return false
}

// entropy is Shannon's, in bits a byte.
func entropy(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, n := range counts {
		if n > 0 {
			p := float64(n) / float64(len(s))
			bits -= p * math.Log2(p)
		}
	}
	return bits
}

// follows lists, for each letter, those that commonly come next in English and in code.
var follows = [26]string{
	"bcdgiklmnprstuvy", "aeiloruy", "acehiklortu", "aeiosu", "acdeflmnprstvwxy", "aefioru", "aehilnru", "aeiot", "acdefglmnoprstvz",
	"aeos", "ei", "adeilostuy", "abeimopu", "acdefgikostuv", "bcdfgklmnoprstuvw", "aeiloprtu", "u", "acdeimnorstuvy",
	"acehiopstuw", "aehiorstuy", "bcelmnprst", "aei", "aehio", "pt", "nops", "e",
}

// wordy reports whether s reads like words or names, as no random key does.
func wordy(s string) bool {
	var common, pairs int
	for i := 1; i < len(s); i++ {
		a, b := s[i-1], s[i]
		switch {
		case !isAlnum(a) || !isAlnum(b), isDigit(a) && isDigit(b) && len(s)-i <= 3:
			continue
		case isLower(a) && isUpper(b):
			if isLower(byteAt(s, i+1)) && isLower(byteAt(s, i-2)|0x20) {
				continue // camelCase
			}
		case isLetter(a) && isLetter(b) && strings.IndexByte(follows[a|0x20-'a'], b|0x20) >= 0:
			common++
		}
		pairs++
	}
	return common*100 >= pairs*62
}

// classes counts how many of small letters, capitals, digits and symbols s has.
func classes(s string) (n int) {
	for _, in := range []func(byte) bool{isLower, isUpper, isDigit, func(c byte) bool { return !isName(c) && c != '.' }} {
		if forward(s, 0, len(s), func(c byte) bool { return !in(c) }) < len(s) {
			n++
		}
	}
	return n
}
