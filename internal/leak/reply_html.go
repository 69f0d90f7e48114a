package leak

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// joiner shows nothing, and after "<" it makes text of a tag.
const joiner = "\u2060"

var (
	// activeTags load or run something whatever their attributes are.
	activeTags = strings.Fields("script style base meta set animate animatetransform animatemotion")
	// rawTags open an HTML block that a blank line does not end.
	rawTags = strings.Fields("pre textarea script style")
	// loading lists the attributes that hold a URL, or several.
	loading = strings.Fields("src srcset imagesrcset lowsrc dynsrc href xlink:href data poster background action formaction " +
		"ping codebase archive manifest icon attributionsrc")
)

// tag deals with the "<" at i.
func (d *defuser) tag(i int, rule *LinkRule) int {
	if next := byteAt(d.s, i+1); !isLetter(next) {
		d.Raw = d.Raw || !d.Content && (next == '!' || next == '?')
		return d.keep(i, i+1)
	}
	source, end, closed := d.readTag(i)
	if end == more {
		return more
	}
	tokens := html.NewTokenizer(strings.NewReader(source + ">"))
	parsed := tokens.Next() != html.ErrorToken
	t := tokens.Token()
	inBlock := d.HTML || d.Raw || !d.Content
	d.Raw = d.Raw || !d.Content && slices.Contains(rawTags, t.Data)

	kind := loads(t, rule)
	if kind != "" && closed {
		return d.remove(i, end, kind)
	}
	// What is removed from inside a tag could take its end along, and one with
	// no end is finished by whatever follows.
	unsound := !parsed || d.readsTwoWays(i, end) || containsAnyOf(source, []string{"](", "] (", "]:"}) ||
		strings.Contains(source[1:], "<") && strings.Contains(source, "=")
	// Outside an HTML block, the likes of "a<b && c" are never taken for a tag.
	head, _, _ := strings.Cut(source[1:], "=")
	possible := inBlock || forward(head, 0, len(head), func(c byte) bool { return isName(c) || isSpace(c) || oneOf(":./")(c) }) == len(head)
	if kind != "" || slices.Contains(activeTags, t.Data) || closed && strings.Contains(source, "![") ||
		possible && (closed && unsound || !closed && (inBlock || end-i >= d.limit)) {
		d.keep(i, i+1)
		d.out.WriteString(joiner)
		d.note(i, i+1, KindImage)
		return i + 1
	}
	return d.keep(i, i+1)
}

// readTag returns the tag at start as a browser would get it, without its ">".
func (d *defuser) readTag(start int) (source string, end int, closed bool) {
	var b strings.Builder
	var quote, last byte
	var inValue, lineStart bool
	end, closed = d.paragraph(start, func(i int) bool {
		c := d.s[i]
		switch {
		case c == '>' && lineStart:
			c = ' ' // It may only mark a quoted line.
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '>':
			return true
		case isSpace(c):
			inValue = false
		case last == '=' && !inValue && (c == '"' || c == '\''):
			quote = c
		case last == '=':
			inValue = true
		}
		if lineStart = c == '\n' || c == '\r' || lineStart && isBlank(c); !isSpace(c) {
			if last = c; inValue {
				last = 0
			}
		}
		b.WriteByte(c)
		return false
	})
	return b.String(), end, closed
}

// loads returns the kind of URL that a tag holds against the rule, or "".
func loads(t html.Token, rule *LinkRule) string {
	for _, a := range t.Attr {
		value := strings.ToLower(a.Val)
		switch {
		case a.Key == "href" && t.Data == "a":
			if rule.All && !rule.admits(a.Val) {
				return KindLink
			}
		case slices.Contains(loading, a.Key):
			urls := []string{strings.TrimSpace(a.Val)}
			if strings.HasSuffix(a.Key, "srcset") {
				urls = strings.Fields(strings.ReplaceAll(a.Val, ", ", " "))
			}
			if slices.ContainsFunc(urls, func(url string) bool { return !rule.admits(url) }) {
				return KindImage
			}
		case a.Key == "srcdoc", strings.HasPrefix(a.Key, "on") && strings.ContainsAny(value, "(=`"),
			strings.Contains(value, "(") && containsAnyOf(value, []string{"url(", "image(", "image-set(", "src(", `\`}):
			return KindImage
		}
	}
	return ""
}
