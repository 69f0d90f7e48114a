package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// CookieName names the cookie that stands for the token on GET and HEAD
// requests. Whoever sets it must make it SameSite and HttpOnly.
const CookieName = "tollhouse_session"

// CookieValue is the cookie's value for token. The token cannot be recovered
// from it, so a leaked cookie can read but never write.
func CookieValue(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(CookieName))
	return hex.EncodeToString(mac.Sum(nil))
}

// SameSecret compares two secrets in a time that reveals neither's content.
func SameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

var (
	errUnauthorized = &refusal{http.StatusUnauthorized, "unauthorized",
		`the token is missing or wrong: send the server's TOLLHOUSE_TOKEN as "Authorization: Bearer TOKEN" or "Tollhouse-Token: TOKEN"`}
	errCrossSite = &refusal{http.StatusForbidden, "forbidden_origin",
		"a web page from another origin may not call this server: call it from your backend"}
)

// A guard decides who may reach the routes.
type guard struct {
	token, cookie string
	hosts         []string
	anyHost       bool
}

func newGuard(cfg Config) *guard {
	g := &guard{token: cfg.Token, cookie: CookieValue(cfg.Token), anyHost: cfg.AnyHost && cfg.Token != ""}
	for _, h := range cfg.Hosts {
		g.hosts = append(g.hosts, hostname(h))
	}
	return g
}

// checkSite refuses what a page in the user's browser could have sent.
func (g *guard) checkSite(r *http.Request) *refusal {
	// After DNS rebinding a page is same-origin, and only its Host betrays it.
	if name := hostname(r.Host); !g.anyHost && !isLoopback(name) && !slices.Contains(g.hosts, name) {
		return &refusal{http.StatusForbidden, "forbidden_host",
			fmt.Sprintf("this server does not answer to the host %.100q: use localhost, or start it with --allow-host", name)}
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host) {
			return errCrossSite
		}
	}
	// Images, scripts and frames are fetched with no Origin.
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		return nil
	}
	// Following a link shows the answer to the user, not to the linking page.
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return nil
	}
	return errCrossSite
}

// authorize reports whether r has the token. It removes the headers that hold
// it, so that a route which forwards r cannot pass it on.
func (g *guard) authorize(r *http.Request) bool {
	if g.token == "" {
		return true
	}
	found := false
	r.Header = r.Header.Clone()
	try := func(header, value string) {
		if value != "" && SameSecret(value, g.token) {
			found = true
			r.Header.Del(header)
		}
	}
	try("Tollhouse-Token", r.Header.Get("Tollhouse-Token"))
	if scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		try("Authorization", strings.TrimSpace(value))
	}
	// LiteLLM's guardrail client sends its key this way.
	if strings.HasPrefix(r.URL.EscapedPath(), "/beta/") {
		try("X-Api-Key", r.Header.Get("X-Api-Key"))
	}
	if found || (r.Method != http.MethodGet && r.Method != http.MethodHead) {
		return found
	}
	return slices.ContainsFunc(r.CookiesNamed(CookieName), func(c *http.Cookie) bool {
		return SameSecret(c.Value, g.cookie)
	})
}

func hostname(hostport string) string {
	u := url.URL{Host: hostport}
	return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
}

func isLoopback(name string) bool {
	if name == "localhost" {
		return true
	}
	ip, err := netip.ParseAddr(name)
	return err == nil && ip.IsLoopback()
}
