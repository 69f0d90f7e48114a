package leak

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// A LinkRule says which URLs a reply may hold. One that the model composed can
// carry data out, and one that it copied cannot.
type LinkRule struct {
	// All holds links to the rule, and not only what a client loads unasked.
	All bool
	// Hosts may be sent anything. "*.example.com" covers its subdomains.
	Hosts []string
	// Seen reports whether the conversation has read a URL, as [Offered] spells it.
	Seen func(url string) bool
}

var plainOrigin = text.Pattern(`^(?i)https?://(([a-z0-9.-]+)(?::\d+)?)(?:[/?#]|$)`)

// Allows reports whether a whole URL was read, or is on one of the hosts.
func (r *LinkRule) Allows(url string) bool {
	if m := plainOrigin().FindStringSubmatch(url); m != nil {
		withPort, host := strings.ToLower(m[1]), strings.ToLower(m[2])
		for _, allowed := range r.Hosts {
			allowed = strings.ToLower(allowed)
			if domain, wild := strings.CutPrefix(allowed, "*"); allowed == host || allowed == withPort || wild && strings.HasSuffix(host, domain) {
				return true
			}
		}
	}
	return r.Seen(strings.ReplaceAll(url, "&amp;", "&"))
}

// admits is Allows, and also true for what can reach no other host.
func (r *LinkRule) admits(url string) bool {
	return isLocal(url) || isPicture(url) || r.Allows(url)
}

func isLocal(url string) bool {
	return forward(url, 0, len(url), func(c byte) bool { return isName(c) || c >= 0x80 || oneOf("./#%")(c) }) == len(url) && !strings.Contains(url, "//")
}

const pictureLength = len("data:image/jpeg;")

func isPicture(url string) bool {
	format, _, _ := strings.Cut(url[:min(len(url), pictureLength)], ";")
	return format != url && (format == "data:image/png" || format == "data:image/jpeg" || format == "data:image/gif" || format == "data:image/webp")
}

var unescapeURLs = strings.NewReplacer(`\/`, "/", `\u0026`, "&", `\u003d`, "=", "&amp;", "&")

// maxOffered bounds the work on one text.
const maxOffered = 8000

// Offered returns the web addresses in a text, which may be JSON or HTML, except
// those in the arguments of the call that returned it. If those name a page,
// the text's relative links count as they lead from there.
func Offered(s, args string) (urls []string) {
	var own []string
	eachURL(args, func(u string) { own = append(own, u) })
	add := func(u string) {
		if !slices.Contains(own, u) {
			urls = append(urls, u)
		}
	}
	if len(own) > 64 {
		return nil // It is as likely an echo as a page.
	}
	if eachURL(s, add); len(own) == 0 {
		return urls
	}
	n := 0
	base, err := url.Parse(own[0])
	for _, opening := range []string{"href=", "src=", "]("} {
		for _, rest, ok := strings.Cut(s, opening); ok && err == nil && n < maxOffered; _, rest, ok = strings.Cut(rest, opening) {
			n++
			start := forward(rest, 0, 2, oneOf(`\"'`))
			if ref := urlAt(rest[start:]); ref != "" && !strings.HasPrefix(ref, "http") {
				if u, err := base.Parse(ref); err == nil && u.Host != "" {
					add(u.String())
				}
			}
		}
	}
	return urls
}

// urlAt returns the URL that starts s, with the escapes of JSON and HTML undone.
func urlAt(s string) string {
	s = s[:forward(s, 0, maxSecret, func(c byte) bool { return c > ' ' && c != '"' && c != '<' })]
	if strings.Contains(s, `\`) || strings.Contains(s, "&amp;") {
		s = unescapeURLs.Replace(s)
	}
	return s[:urlEnd(s, 0)]
}

// eachURL gives one that ends in punctuation both with it and without.
func eachURL(s string, visit func(string)) {
	for n := 0; n < maxOffered; {
		i := strings.Index(s, "http")
		if i < 0 {
			return
		}
		step := len("http")
		if rest := strings.TrimPrefix(s[i+step:], "s"); strings.HasPrefix(rest, "://") || strings.HasPrefix(rest, `:\/\/`) {
			u := urlAt(s[i:])
			if visit(u); trimURL(u) != u {
				visit(trimURL(u))
			}
			n, step = n+1, len(u)
		}
		s = s[i+step:]
	}
}

// urlEnd returns where the URL that s[i] is in ends: at a space, a quote, or a
// bracket that it did not open.
func urlEnd(s string, i int) int {
	depth := 0
	return forward(s, i, maxSecret, func(c byte) bool {
		switch c {
		case '(', '[':
			depth++
		case ')', ']':
			depth--
		}
		return depth >= 0 && c > ' ' && !isQuote(c) && c != '<' && c != '>' && c != '\\'
	})
}

func trimURL(url string) string { return strings.TrimRight(url, ".,;:!?*_~") }
