// Package outbound makes the HTTP calls that carry a user's key, so that the
// key goes only where it was meant to and never comes back in an error.
package outbound

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Client follows no redirect, which would take a key's header to another host.
var Client = sync.OnceValue(func() *http.Client {
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if t, ok := http.DefaultTransport.(*http.Transport); ok {
		t = t.Clone()
		t.MaxIdleConnsPerHost = 64
		client.Transport = t
	}
	return client
})

// ParseURL never quotes the URL, which may hold a secret.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the endpoint is not a URL: give one that starts with https:// or http://")
	}
	return u, nil
}

// Secrets returns the parts of u that may be secret.
func Secrets(u *url.URL) []string {
	password, _ := u.User.Password()
	secrets := []string{password}
	for name, values := range u.Query() {
		if name != "api-version" && name != "alt" {
			secrets = append(secrets, values...)
		}
	}
	return secrets
}

// Unreachable words an error from Client without the URL that it quotes.
func Unreachable(u *url.URL, err error) string {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fmt.Sprintf("cannot reach %s: %v", u.Host, err)
}

// Scrub makes a server's message safe to show: one short line, without any word
// that holds a secret or six bytes of one, as a half-masked key does.
func Scrub(message string, secrets ...string) string {
	const run, limit = 6, 400
	words := strings.FieldsFunc(message[:min(len(message), 4*limit)], func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	var b strings.Builder
	for _, word := range words {
		if slices.ContainsFunc(secrets, func(secret string) bool {
			n := cmp.Or(min(run, len(secret)), 1)
			for i := 0; i+n <= len(secret); i++ {
				if strings.Contains(word, secret[i:i+n]) {
					return true
				}
			}
			return false
		}) {
			word = "[hidden]"
		}
		if b.Len()+len(word) > limit {
			b.WriteString("…")
			break
		}
		b.WriteString(word + " ")
	}
	return strings.TrimSpace(b.String())
}
