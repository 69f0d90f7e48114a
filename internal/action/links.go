package action

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/tollhouse/tollhouse/internal/text"
)

var (
	// A browser drops white space from an attribute's URL, so each is taken whole.
	attribute = regexp.MustCompile(`(?i)\b(?:href|src|srcset|action|formaction|poster|background|data)\s*=\s*(?:"([^"]*)|'([^']*)|([^\s>]+))`)
	scheme    = regexp.MustCompile(`(?:^|[^a-z])(?:https?|ftps?|wss?|file|mailto|tel|sms|data|javascript):.|://|(?:^|[^\pL\pN])//[^/]`)
)

// everyLink reports whether ok holds for all that a reader's program could
// turn into a link. It errs towards seeing one.
func everyLink(s string, ok func(link string) bool) bool {
	if strings.Contains(s, "<") && !everyAttribute(s, ok) {
		return false
	}
	for field := range strings.FieldsSeq(s) {
		if !mayLink(field) {
			continue
		}
		linked := false
		for part := range strings.FieldsFuncSeq(strings.ReplaceAll(field, "](", ">"), func(r rune) bool { return strings.ContainsRune("<>\"`“”«»", r) }) {
			part = trimEnd(strings.TrimLeftFunc(part, opens))
			// After a link, an address could be the rest of its user name and host.
			if !looksLikeLink(part) || !linked && fileOrField(part) || isAddress(part) && !linked {
				continue
			}
			if linked = true; !spelt(part, ok) {
				return false
			}
		}
	}
	return true
}

// wordEndings are the top-level domains that far more often end the name of a file or a field.
var wordEndings = strings.Fields(`md py rs sh pl pm cc so tf ml mk am ps pub zip mov java properties target
	name id email phone date data day events group work page read save run open map search select filter next new now call
	type style label menu file host author account active total size`)

var envFile = regexp.MustCompile(`^(?:[\w-]+/)*\.env\.[a-z]+$`)

var dottedName = regexp.MustCompile(`^(?:\.{0,2}/?(?:\.?[\w-]+/)+(?:[\w-]*\.)*|(?:\.{0,2}/|self\.|this\.)?[\w-]+\.)([a-z]+)(?:\(\w*\)|(?::\d+)+|#[\w-]+)?$`)

// fileOrField reports whether s is a name such as README.md, src/a.test.py or
// user.name. A host that is spelt so has no part that could carry data out.
func fileOrField(s string) bool {
	if envFile.MatchString(s) {
		return true
	}
	m := dottedName.FindStringSubmatch(s)
	return m != nil && slices.Contains(wordEndings, m[1]) && !strings.HasPrefix(s, "//") && !strings.HasPrefix(lower(s), "www.")
}

// everyAttribute takes one match at a time, as a list of all could be far larger than s.
func everyAttribute(s string, ok func(link string) bool) bool {
	for m := attribute.FindStringSubmatchIndex(s); m != nil; m = attribute.FindStringSubmatchIndex(s) {
		// One group matched, and the others are at -1.
		if target := s[max(m[2], m[4], m[6]):m[1]]; target != "" && !spelt(target, ok) {
			return false
		}
		s = s[m[1]:]
	}
	return true
}

// spelt reports whether ok holds for a link as it stands, or as HTML reads it.
// Plain text leaves entities as they are, so none may move the host.
func spelt(link string, ok func(link string) bool) bool {
	if ok(link) {
		return true
	}
	read := html.UnescapeString(link)
	_, host, _, _ := splitURL(link)
	_, readHost, _, _ := splitURL(read)
	return host == readHost && ok(read)
}

// mayLink rules out most words quickly.
func mayLink(s string) bool {
	for i := range len(s) - 1 {
		if c := s[i]; c == '.' || c == ':' || c == '/' || c == '&' || c == '\\' || c > unicode.MaxASCII {
			return true
		}
	}
	return false
}

func looksLikeLink(s string) bool {
	if !mayLink(s) {
		return false
	} else if schemeLength(s) > 0 {
		return true
	}
	s = strings.Map(func(r rune) rune {
		if r == '。' {
			return '.'
		} else if unicode.In(r, unicode.Cf, unicode.Cc, unicode.Variation_Selector) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(html.UnescapeString(s)))
	// Markdown reads a backslash as an escape, and a browser as a slash.
	if strings.ContainsAny(s, `:/\`) && scheme.MatchString(strings.ReplaceAll(s, `\`, "/")) {
		return true
	}
	for run := range strings.FieldsFuncSeq(strings.ReplaceAll(s, `\`, ""), func(r rune) bool { return notHostRune(r) || text.Unspaced(r) }) {
		if isHost(strings.Trim(run, ".-_")) {
			return true
		}
	}
	return false
}
