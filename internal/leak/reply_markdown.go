package leak

import (
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// image deals with the "![" at i.
func (d *defuser) image(i int, rule *LinkRule) int {
	const maxAlt = 512
	end := forward(d.s, i+2, maxAlt, func(c byte) bool { return !oneOf("[]\\`<$\r\n")(c) })
	open := d.parenthesis(end + 1)
	if d.ended(end) || byteAt(d.s, end) == ']' && open == more {
		return more
	}
	simple := byteAt(d.s, end) == ']'
	if simple && open > 0 {
		switch stop, admitted := d.destination(open, rule); {
		case stop == more:
			return more
		case !admitted:
			return d.remove(i, stop, KindImage)
		case open == end+1 && stop > open+1 && !strings.ContainsAny(d.s[open:stop], " \t\r\n<\\"):
			return d.keep(i, stop)
		}
	}
	// Its URL comes later, or from a definition.
	if d.Defined {
		return d.remove(i, i+1, KindImage)
	}
	d.Referring, d.Image = true, d.Image || !simple
	return d.keep(i, i+1)
}

// parenthesis returns where a destination opens at i or one space on, 0 if none does, or more.
func (d *defuser) parenthesis(i int) int {
	if byteAt(d.s, i) == ' ' {
		i++
	}
	switch {
	case d.ended(i):
		return more
	case byteAt(d.s, i) == '(':
		return i
	}
	return 0
}

// closeBracket deals with the "]" at i, which a destination or a definition may follow.
func (d *defuser) closeBracket(i int, rule *LinkRule) int {
	if byteAt(d.s, i+1) == ':' && d.Label {
		return d.definition(i, rule)
	}
	kind := KindImage
	if !d.Image {
		if kind = KindLink; !rule.All || byteAt(d.s, i+1) != '(' {
			return d.keep(i, i+1)
		}
	}
	open := d.parenthesis(i + 1)
	switch open {
	case more:
		return more
	case 0:
		return d.keep(i, i+1)
	}
	switch stop, admitted := d.destination(open, rule); {
	case stop == more:
		return more
	case !admitted:
		return d.remove(d.keep(i, open), stop, kind)
	case !strings.ContainsAny(d.s[open:stop], "<["):
		return d.keep(i, stop)
	}
	return d.keep(i, i+1)
}

// plainDestination is the one form of a destination that all renderers read alike.
var plainDestination = text.Pattern(`^\( *(?:<([^\s<>\\]+)>|([^\s<>\\]+))(?: +(?:"[^"'()<>\[\]\\\n]*"|'[^"'()<>\[\]\\\n]*'))? *\)$`)

// reaching holds the characters without one of which a URL names no other host.
const reaching = `/:\&?<`

// destination returns the end of the destination whose "(" is at open, or
// more, and whether it may stay. One with no end ends after that "(".
func (d *defuser) destination(open int, rule *LinkRule) (end int, admitted bool) {
	if len(d.s) > open+pictureLength && isPicture(d.s[open+1:]) {
		return open + 1 + pictureLength, true
	}
	depth := 0
	end, closed := d.paragraph(open, func(i int) bool {
		switch d.s[i] {
		case '(':
			depth++
		case ')':
			depth--
		}
		return depth == 0
	})
	if end == more {
		return more, false
	}
	whole := d.s[open:end]
	harmless := !strings.ContainsAny(whole, reaching) && len(whole) < d.limit
	if !closed {
		return open + 1, harmless
	}
	m := plainDestination().FindStringSubmatch(whole)
	return end, harmless || m != nil && !d.readsTwoWays(open, end) && !strings.Contains(whole, "![") && rule.admits(m[1]+m[2])
}

// paragraph returns the offset after the first byte from start on that closes
// something. Failing that it returns the paragraph's end, or more.
func (d *defuser) paragraph(start int, closes func(i int) bool) (end int, closed bool) {
	defer func() { d.Debt += max(0, end-start) }()
	filled := true
	for end = start; end < len(d.s) && end-start < d.limit; end++ {
		if closes(end) {
			return end + 1, true
		}
		if d.s[end] != '\n' || d.isEscaped(end) {
			filled = filled || !oneOf(" \t\r")(d.s[end])
		} else if filled = !filled; filled {
			return end, false
		}
	}
	if end-start < d.limit && d.ended(end) {
		return more, false
	}
	return end, false
}

// readsTwoWays reports whether a client that renders the reply as it is could
// find other delimiters in s[from:to] than one that parses it as JSON first.
func (d *defuser) readsTwoWays(from, to int) bool {
	for i := from; i < to; i++ {
		if d.isEscaped(i) && (isSpace(d.s[i]) || oneOf("<>'\"()= ")(d.s[i]) && d.raw[d.rawAt(i)+1] == 'u') {
			return !d.isEscaped(from)
		}
	}
	return false
}

// definition deals with the "]:" at i, which may give a URL to a label.
func (d *defuser) definition(i int, rule *LinkRule) int {
	const maxGap = 64
	start := forward(d.s, i+2, maxGap, func(c byte) bool { return isSpace(c) || c == '>' })
	end := forward(d.s, start, d.limit, func(c byte) bool { return !isSpace(c) })
	if d.ended(end) && end-start < d.limit {
		return more
	}
	d.Debt += end - start
	url := d.s[start:end]
	if quote := strings.IndexByte(url, '"'); d.isFixed(start+quote) && quote > 0 {
		url = url[:quote]
	}
	if len(url) > 2 && url[0] == '<' && url[len(url)-1] == '>' {
		url = url[1 : len(url)-1]
	}
	switch {
	case start-i-2 == maxGap:
		start, end = i+1, i+2
	case !strings.ContainsAny(url, reaching) && len(url) < d.limit, rule.admits(url) && (end == len(d.s) || !d.isEscaped(end)):
		return d.keep(i, i+1)
	}
	switch {
	case d.Referring:
		return d.remove(d.keep(i, start), end, KindImage)
	case rule.All:
		return d.remove(d.keep(i, start), end, KindLink)
	}
	d.Defined = true
	return d.keep(i, i+1)
}

// bareLink deals with a word at i that a renderer might make a link of.
func (d *defuser) bareLink(i int, rule *LinkRule) int {
	for _, opening := range []string{"https://", "http://", "ftp://", "www."} {
		if d.ended(i+len(opening)) && hasPrefixFold(opening, d.s[i:]) {
			return more
		}
		if !hasPrefixFold(d.s[i:], opening) || opening == "www." && (d.Last == '/' || isAlnum(d.Last)) {
			continue
		}
		// Renderers read on to the next space, unless the URL is in quotes.
		end, wide := urlEnd(d.s, i), forward(d.s, i, d.limit, func(c byte) bool { return !isSpace(c) && c != '<' })
		if d.ended(wide) && wide-i < d.limit {
			return more
		}
		d.Debt += wide - i
		end = min(end, wide)
		url := trimURL(d.s[i:end])
		whole := wide-i < d.limit && (d.isFixed(end) || isQuote(d.Last) || d.Last == '<' || d.Last == '[' || strings.Trim(d.s[end:wide], ".,;:!?*_~)]>\"'`") == "")
		if whole && (rule.Allows(url) || rule.Allows("https://"+url)) && !strings.Contains(url, "![") {
			return d.keep(i, i+len(url))
		}
		return d.remove(i, i+len(url), KindLink)
	}
	return d.keep(i, i+1)
}
