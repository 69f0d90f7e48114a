package action

import (
	"net/netip"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// lower folds ASCII alone. Unicode folding would turn look-alikes, such as the
// Kelvin sign, into the letters that they imitate.
func lower(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return 'A' <= r && r <= 'Z' }) {
		return s
	}
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] += 'a' - 'A'
		}
	}
	return string(b)
}

func alnum(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

func notHostRune(r rune) bool { return !alnum(r) && r != '.' && r != '-' && r != '_' }

func isAddress(s string) bool {
	local, domain, ok := strings.Cut(s, "@")
	return ok && local != "" && strings.Contains(domain, ".") && !strings.ContainsFunc(domain, notHostRune) &&
		!strings.ContainsFunc(local, func(r rune) bool { return notHostRune(r) && r != '+' && r != '\'' })
}

// isHost tells example.com from report.pdf by the last label.
func isHost(s string) bool {
	dot := strings.LastIndexByte(s, '.')
	if dot < 1 || dot == len(s)-1 || len(s) > 1024 || strings.ContainsFunc(s, notHostRune) {
		return false
	}
	tld := strings.ToLower(s[dot+1:])
	switch {
	case '0' <= tld[0] && tld[0] <= '9':
		_, err := netip.ParseAddr(s)
		return err == nil
	case tld == "example", tld == "test", tld == "invalid", tld == "localhost", tld == "local", tld == "internal":
		return true
	case dot > 4 && lower(s[:4]) == "www.":
		return true
	}
	tld, _ = idna.ToASCII(tld)
	_, listed := publicsuffix.PublicSuffix("a." + tld)
	return listed
}

// schemeLength returns the length of a leading "https://" or the like, or 0.
func schemeLength(s string) int {
	n := strings.IndexFunc(s, func(r rune) bool { return r > unicode.MaxASCII || !alnum(r) })
	if n > 0 && strings.HasPrefix(s[n:], "://") {
		return n + len("://")
	}
	return 0
}

// splitURL takes apart a URL, or a host with or without a path.
func splitURL(s string) (scheme, authority, rest string, ok bool) {
	n := schemeLength(s)
	scheme, authority = s[:n], s[n:]
	if end := strings.IndexAny(authority, `/?#\`); end >= 0 {
		authority, rest = authority[:end], authority[end:]
	}
	return scheme, authority, rest, n > 0 || isHost(authority)
}

// normal returns the spelling under which a value is remembered. Only what
// cannot change its meaning is folded.
func normal(s string) string {
	if isAddress(s) {
		return lower(s)
	}
	scheme, authority, rest, ok := splitURL(s)
	if !ok || strings.Contains(authority, "@") {
		return s
	}
	if scheme = lower(scheme); scheme == "https://" && isHost(authority) {
		scheme = ""
	}
	if rest == "/" {
		rest = ""
	}
	return scheme + lower(authority) + rest
}

// numeral returns the JSON spelling of a number written in prose, such as 1,200.50.
func numeral(s string) (string, bool) {
	whole, fraction, dotted := strings.Cut(strings.TrimPrefix(s, "-"), ".")
	digits := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	if whole == "" || whole[0] < '0' || whole[0] > '9' || whole[0] == '0' && len(whole) > 1 || dotted && !digits(fraction) {
		return "", false
	}
	for i, group := range strings.Split(whole, ",") {
		if !digits(group) || i > 0 && len(group) != 3 {
			return "", false
		}
	}
	return plainNumber(strings.ReplaceAll(s, ",", "")), true
}
