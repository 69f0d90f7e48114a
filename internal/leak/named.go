package leak

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

func ownKeywords() []keyword {
	keywords := []keyword{
		{text: "://", read: urlPassword}, {text: "-----begin", read: privateKey},
		{text: "bearer ", read: authorization}, {text: "basic ", read: authorization}, {text: "token ", read: authorization},
		{text: " -u", read: userFlag}, {text: " --user", read: userFlag},
	}
	for _, word := range []string{"pass", "pwd", "secret", "token", "key", "credential"} {
		keywords = append(keywords, keyword{text: word, read: assignment})
	}
	return keywords
}

const maxValue = 2048

// assignment reads NAME=value, in any syntax, where both look secret. The
// keyword lies in the name.
func assignment(s string, start, end int) (Find, bool) {
	end = forward(s, end, 24, isName)
	i := forward(s, end, 3, oneOf("\"'`*]"))
	i = forward(s, i, 32, isBlank)
	if next := byteAt(s, i); next != '=' && next != ':' && next != '>' && (i == end || !isBlank(s[i-1])) {
		return Find{}, false
	}
	start = backward(s, start, 64, isName)
	switch before := byteAt(s, start-1); {
	case strings.HasPrefix(s[i:], ":="), strings.HasPrefix(s[i:], "=>"):
		i += 2
	case strings.HasPrefix(s[i:], "=="), strings.HasPrefix(s[i:], "::"):
		return Find{}, false
	case byteAt(s, i) == '=', byteAt(s, i) == ':', byteAt(s, i) == '>' && before == '<':
		i++
	case !strings.HasPrefix(s[start:], "--"):
		return Find{}, false
	}
	a := pair{name: s[start:end], inQuery: oneOf("?&")(byteAt(s, start-1))}
	if a.variable = strings.ToUpper(a.name) == a.name && byteAt(s, end) == '='; !a.variable && !a.inQuery {
		i = forward(s, forward(s, i, 2, func(c byte) bool { return c == '*' && byteAt(s, i+1) == '*' }), 32, isBlank)
	}
	if byteAt(s, start-1) == ' ' && !strings.ContainsAny(a.name, "_-") { // "API key: …"
		a.lead = s[backward(s, start-1, 16, isLetter) : start-1]
	}
	stops := "\"'`<"
	if a.quoted = isQuote(byteAt(s, i)); a.quoted {
		stops, i = s[i:i+1]+`"`, i+1
	} else if a.inQuery {
		stops += "&#)"
	} else if !a.variable {
		stops += ",;&"
	}
	stop := forward(s, i, maxValue, func(c byte) bool { return c > ' ' && c < 0x7f && strings.IndexByte(stops, c) < 0 })
	if a.value = s[i:stop]; !a.quoted {
		a.value = strings.TrimRight(a.value, `,;.)}]\`)
	} else if stop < len(s) && !isQuote(s[stop]) || oneOf(",:]}")(byteAt(s, i)) {
		return Find{}, false // a sentence, or what lies between two strings
	}
	if len(a.value) < 8 {
		return Find{}, false
	}
	kind := a.kind()
	return Find{Kind: kind, Span: text.Span{i, i + len(a.value)}}, kind != ""
}

// A pair is a name and the value that it was given.
type pair struct {
	lead, name, value string
	// variable is set for NAME=value, and inQuery for a URL's parameter.
	variable, inQuery, quoted bool
}

var (
	// secretKeys are the words that make a key a credential.
	secretKeys = strings.Fields("api secret private access auth signing encryption master license licence app application admin " +
		"service role account subscription developer consumer hmac jwt webhook")
	// notSecret are the words that mark a token or a key as a position, a nonce or something published.
	notSecret = strings.Fields("page next prev previous continuation continue cursor pagination paging sync delta resume start " +
		"csrf xsrf authenticity verification request idempotency trace tracking unsubscribe cancellation change lock " +
		"public publishable pub site anon gpg pgp cache partition sort primary foreign object s3 hashed encrypted " +
		"example sample dummy fake mock test invalid wrong bad")
	// endings may follow the word that matters.
	endings = strings.Fields("base value prod production live dev staging b64 old new")
)

// kind returns what the pair holds, or "" if the name or the value is innocent.
func (a *pair) kind() string {
	words := nameWords(a.lead + " " + a.name)
	for len(words) > 1 && slices.Contains(endings, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	last, earlier := words[len(words)-1], words[:len(words)-1]
	if slices.ContainsFunc(earlier, func(w string) bool { return slices.Contains(notSecret, w) }) {
		return ""
	}
	qualified := func(word string) bool {
		stem, ok := strings.CutSuffix(last, word) // APIKEY
		return ok && (slices.Contains(secretKeys, stem) || stem == "" && len(earlier) > 0 && slices.Contains(secretKeys, earlier[len(earlier)-1]))
	}
	glued := func(word string) bool {
		stem, ok := strings.CutSuffix(last, word) // githubtoken
		return ok && stem != "" && !a.inQuery && !containsAnyOf(stem, notSecret)
	}
	compound := len(words) > 1 && a.lead == ""
	switch {
	case strings.HasSuffix(last, "password"), last == "passwd", last == "passphrase",
		(last == "pass" || last == "pwd") && (compound && a.variable || a.name == "Pwd"):
		return kindIf(a.isPassword(), "password")
	case last == "secret", qualified("secret"), glued("secret"), last == "credential", last == "credentials":
		return kindIf(a.isKey() || a.variable && last == "secret" && a.isPassword(), "secret")
	case qualified("key"), last == "key" && compound && a.variable:
		return kindIf(a.isKey(), "api-key")
	case qualified("token"), glued("token"), last == "token" && (compound || a.variable) && (!a.inQuery || slices.Contains(earlier, "refresh")):
		return kindIf(a.isKey(), "token")
	case last == "token" && !a.inQuery:
		// On its own the word is as often a coin's, a card's or a page's.
		return kindIf(a.isKey() && len(a.value) >= 20 && classes(a.value) >= 3 && !strings.HasPrefix(a.value, "0x"), "token")
	}
	return ""
}

func kindIf(ok bool, kind string) string {
	if ok {
		return kind
	}
	return ""
}

// nameWords splits snake_case and camelCase, and drops digits at a word's end.
func nameWords(name string) []string {
	var b strings.Builder
	for i := range len(name) {
		if c := name[i]; !isAlnum(c) || isUpper(c) && (isLower(byteAt(name, i-1)) || isLower(byteAt(name, i+1))) {
			b.WriteByte(' ')
		}
		if isAlnum(name[i]) {
			b.WriteByte(name[i] | 0x20)
		}
	}
	words := slices.DeleteFunc(strings.Fields(b.String()), func(w string) bool { return strings.Trim(w, "0123456789") == "" })
	if last := len(words) - 1; words[last] != "b64" {
		words[last] = strings.TrimRight(words[last], "0123456789")
	}
	return words
}

func (a *pair) isKey() bool { return isKey(a.value) }

// isKey reports whether a value looks made by a random generator.
func isKey(v string) bool {
	if len(v) < 16 || isStandIn(v) || strings.HasPrefix(v, "pk_") || strings.HasPrefix(v, "pk.") ||
		forward(v, 0, len(v), func(c byte) bool { return isBase64(c) || oneOf("_-.~:%|!@#$^&*?")(c) }) < len(v) {
		return false
	}
	return classes(v) >= 2 && entropy(v) >= 3 && !wordy(v) && !isCode(v)
}

// isPassword is looser than isKey in a variable, where people type their own.
func (a *pair) isPassword() bool {
	v := a.value
	if isStandIn(v) || !a.quoted && isCode(v) || containsAnyOf(strings.ToLower(v), []string{"passw", "passphrase", "secret"}) && wordy(v) {
		return false
	}
	if a.variable {
		return classes(v) >= 2 && strings.ContainsAny(v, "0123456789!@#%^&*+?") || isKey(v)
	}
	return classes(v) >= 3 && !wordy(v) || isKey(v)
}

// isStandIn reports whether a value only refers to a secret, or shows where one goes.
func isStandIn(v string) bool {
	if v == "" || v[0] == '\\' || isExample(v) || strings.IndexByte("<[{(", v[0]) >= 0 && strings.ContainsAny(v[len(v)-1:], ">]})") ||
		containsAnyOf(v, []string{"${", "{{", "$(", "#{", "%(", "%s", "...", "://", "12345678", "abcdefg", "ABCDEFG", "abc123"}) {
		return true
	}
	name := strings.Trim(v, "$%")
	return name != v && forward(name, 0, len(name), isName) == len(name) && (wordy(name) || strings.ToUpper(name) == name) ||
		strings.HasPrefix(v, "$2") && strings.Count(v, "$") >= 3 || strings.HasPrefix(v, "$argon") // hashes
}

// isCode reports whether a value is a call, an index or a chain of short names.
func isCode(v string) bool {
	end := forward(v, 0, len(v), func(c byte) bool { return isName(c) || c == '.' || c == '$' || c == '!' || c == '&' || c == '*' })
	if oneOf("([{")(byteAt(v, end)) {
		return end < 3 || wordy(v[:end]) || strings.ContainsAny(v[:end], "._")
	}
	return end == len(v) && strings.Contains(v, ".") && !strings.ContainsAny(v, "0123456789")
}

// authorization reads the value of an Authorization header, whose scheme is the keyword.
func authorization(s string, start, end int) (Find, bool) {
	before := s[max(0, start-24):start]
	if !hasPrefixFold(s[start:], "bearer") && !strings.Contains(strings.ToLower(before), "authorization") {
		return Find{}, false
	}
	value := strings.TrimRight(s[end:forward(s, end, maxValue, func(c byte) bool { return isBase64(c) || oneOf("_-.~%|")(c) })], ".")
	// The second is the user Aladdin of RFC 7617.
	return Find{Kind: "authorization", Span: text.Span{end, end + len(value)}}, isKey(value) && !strings.HasPrefix(value, "QWxhZGRpbj")
}

// urlPassword reads the password in scheme://user:password@host.
func urlPassword(s string, _, end int) (Find, bool) {
	inUser := func(c byte) bool { return c > ' ' && !isQuote(c) && !oneOf(`/,\<>`)(c) }
	colon := forward(s, end, 128, func(c byte) bool { return inUser(c) && c != ':' && c != '?' })
	if byteAt(s, colon) != ':' {
		return Find{}, false
	}
	// A slash after a port starts the path. Any other may be a password's, left unescaped.
	port := forward(s, colon+1, 5, isDigit)
	authority := s[colon:forward(s, colon, 512, func(c byte) bool { return inUser(c) || c == '/' && byteAt(s, port) != '/' })]
	if first := strings.IndexByte(authority, '@'); first >= 0 {
		authority = authority[:forward(authority, first, len(authority), inUser)]
	}
	at := strings.LastIndexByte(authority, '@')
	if at < 0 {
		return Find{}, false
	}
	user, password, host := s[end:colon], authority[1:at], strings.ToLower(authority[at+1:])
	imagined := containsAnyOf(host, []string{"example.", "localhost", "127.0.0.1", "[::1]"}) || strings.HasPrefix(host, "host") || host == ""
	return Find{Kind: "password", Span: text.Span{colon + 1, colon + at}, rank: likely}, isLogin(user, password, imagined)
}

// userFlag reads the password in curl -u user:password.
func userFlag(s string, start, end int) (Find, bool) {
	end = forward(s, end, 6, oneOf(` ="'`))
	user, password, ok := strings.Cut(s[end:forward(s, end, 512, func(c byte) bool { return c > ' ' && !isQuote(c) })], ":")
	from := end + len(user) + 1
	return Find{Kind: "password", Span: text.Span{from, from + len(password)}},
		ok && strings.Contains(s[max(0, start-200):start], "curl") && isLogin(user, password, true)
}

// isLogin reports whether a password that goes with a user looks real. Beside a
// host that manuals use, it must look it more.
func isLogin(user, password string, imagined bool) bool {
	lower := strings.ToLower(password)
	if decoded, err := url.PathUnescape(password); err == nil {
		password = decoded
	}
	if len(password) < 6 || password == user || user == "" && strings.Contains(password, ":") || isStandIn(password) ||
		containsAnyOf(lower, []string{"pass", "pwd", "secret", "token", "key"}) && wordy(password) {
		return false
	}
	if imagined {
		return len(password) >= 8 && classes(password) >= 2 && !wordy(password)
	}
	return classes(password) >= 2 || len(password) >= 12 && !wordy(password)
}
