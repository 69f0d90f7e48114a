package api

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/ledger"
)

// A Role is a set of things that a caller may do.
type Role uint8

// The roles.
const (
	RoleAgent    Role = 1 << iota // screens, authorizes and records
	RoleViewer                    // reads the ledger
	RoleReviewer                  // reads held text, and answers
	anyRole      = RoleAgent | RoleViewer | RoleReviewer
)

// KeyRoles gives what a key with each role may do.
var KeyRoles = map[string]Role{"agent": RoleAgent, "viewer": RoleViewer, "reviewer": RoleViewer | RoleReviewer}

// keyPrefix tells a key from a provider's, which the gateway gets in the same header.
const keyPrefix = "thk_"

// NewKey returns a key, and the hash under which a ledger keeps it.
func NewKey() (key, hash string) {
	key = keyPrefix + rand.Text() + rand.Text()
	return key, hashOf(cookieValue(key))
}

// cookieValue stands for a secret in a browser. Neither the secret nor a
// cookie can be worked out from the hash, nor the secret from the cookie.
func cookieValue(secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("tollhouse_session"))
	return hex.EncodeToString(mac.Sum(nil))
}

func hashOf(cookie string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(cookie))) }

// cookieName has the port in it, because a browser sends a host's cookies to all its ports.
func cookieName(r *http.Request) string {
	return "tollhouse_session" + strings.TrimSuffix("_"+(&url.URL{Host: r.Host}).Port(), "_")
}

// A Caller is whoever sent a request.
type Caller struct {
	// Name is a key's, "token" or "operator". It is empty if the caller showed nothing.
	Name  string
	Roles Role
	// Agent, if set, is the only agent for which the caller may act.
	Agent string

	access *access
}

type callerKey struct{}

// CallerOf returns the sender of the request that has a context.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

var (
	errUnauthorized = &refusal{http.StatusUnauthorized, "unauthorized",
		`the token is missing or wrong: send the server's TOLLHOUSE_TOKEN, or a key, as "Authorization: Bearer TOKEN" or "Tollhouse-Token: TOKEN"`}
	errNoReviewer = &refusal{http.StatusUnauthorized, "unauthorized",
		`held text and answers need a reviewer's key, on this machine too: make one with "tollhouse key add NAME --role reviewer"`}
	errKeysUnknown = &refusal{http.StatusServiceUnavailable, "unavailable", "the ledger is down, so the key cannot be checked: retry shortly"}
)

// access knows who holds each secret, by its cookie's value.
type access struct {
	token, operator string // empty for none
	keys            *ledger.Ledger
}

func newAccess(cfg Config) *access {
	a := &access{keys: cfg.Keys}
	if a.keys == nil && cfg.Firewall != nil {
		a.keys = cfg.Firewall.Ledger()
	}
	if cfg.Token != "" {
		a.token = cookieValue(cfg.Token)
	}
	if cfg.Operator != "" {
		a.operator = cookieValue(cfg.Operator)
	}
	return a
}

// holder returns no name for a value that is nobody's. A key is looked up each time, so that one is revoked at once.
func (a *access) holder(ctx context.Context, cookie string, mayBeKey bool) (Caller, *refusal) {
	switch same := func(s string) bool { return s != "" && subtle.ConstantTimeCompare([]byte(s), []byte(cookie)) == 1 }; {
	case same(a.token):
		return Caller{Name: "token", Roles: anyRole}, nil
	case same(a.operator):
		return Caller{Name: "operator", Roles: KeyRoles["reviewer"]}, nil
	case a.keys == nil || !mayBeKey:
		return Caller{}, nil
	}
	key, err := a.keys.Shared().FindKey(ctx, hashOf(cookie))
	if err != nil {
		return Caller{}, errKeysUnknown
	}
	return Caller{Name: key.Name, Roles: KeyRoles[key.Role], Agent: key.Agent}, nil
}

// identify finds a request's caller. It removes the headers that hold a secret
// of ours, so that a route which forwards r cannot pass it on.
func (a *access) identify(r *http.Request, form bool) (c Caller, refused *refusal) {
	r.Header = r.Header.Clone()
	sent := [][2]string{{"Tollhouse-Token", r.Header.Get("Tollhouse-Token")}}
	if scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		sent = append(sent, [2]string{"Authorization", strings.TrimSpace(value)})
	}
	// LiteLLM's guardrail client sends its key this way.
	if strings.HasPrefix(r.URL.EscapedPath(), "/beta/") {
		sent = append(sent, [2]string{"X-Api-Key", r.Header.Get("X-Api-Key")})
	}
	for _, s := range sent {
		if s[1] == "" {
			continue
		}
		isKey := strings.HasPrefix(s[1], keyPrefix)
		switch found, err := a.holder(r.Context(), cookieValue(s[1]), isKey); {
		case err != nil:
			return c, err
		case found.Name != "":
			if r.Header.Del(s[0]); c.Name == "" {
				c = found
			}
		case isKey: // A revoked key must not fall back to what strangers may do.
			return Caller{}, errUnauthorized
		}
	}
	// A browser names the origin of each form that it sends, and the guard has refused all but our own.
	if c.Name == "" && (r.Method == http.MethodGet || r.Method == http.MethodHead || form && r.Header.Get("Origin") != "") {
		if cookie, err := r.Cookie(cookieName(r)); err == nil {
			c, refused = a.holder(r.Context(), cookie.Value, true)
		}
	}
	if c.Name == "" && a.token == "" {
		return Caller{Roles: RoleAgent | RoleViewer}, nil
	}
	return c, refused
}

// admit returns the request with its caller, or why that caller may not use a route.
func (a *access) admit(r *http.Request, m Mount) (*http.Request, *refusal) {
	var c Caller
	var refused *refusal
	if !m.Public {
		c, refused = a.identify(r, m.Form)
	}
	c.access = a
	r = r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
	switch needs := m.needs(); {
	case m.Public, refused != nil, c.Roles&needs != 0:
		return r, refused
	case c.Name == "" && needs == RoleReviewer:
		return r, errNoReviewer
	case c.Name == "":
		return r, errUnauthorized
	}
	return r, &refusal{http.StatusForbidden, "forbidden_role", fmt.Sprintf("the key %q lacks the role for this route: use one made with --role %s", c.Name, m.needs().least())}
}

// agentsReads are what an agent's own libraries read.
var agentsReads = []string{"GET /v1/policy", "GET /v1/conversations/{id}", "GET /v1/tasks/{thread_id}", "GET /api/task/{thread_id}"}

func (m Mount) needs() Role {
	switch {
	case m.Roles != 0:
		return m.Roles
	case m.Pattern == "", m.Pattern == "GET /openapi.json":
		return anyRole
	case slices.Contains(agentsReads, m.Pattern):
		return RoleAgent | RoleViewer
	case strings.HasPrefix(m.Pattern, "GET "):
		return RoleViewer
	}
	return RoleAgent
}

func (r Role) least() string {
	if r&RoleAgent != 0 {
		return "agent"
	} else if r&RoleViewer != 0 {
		return "viewer"
	}
	return "reviewer"
}

const signedInSeconds = 30 * 24 * 60 * 60

// SignIn gives a browser the cookie for a secret, if that may read the dashboard.
func SignIn(w http.ResponseWriter, r *http.Request, secret string) bool {
	value := cookieValue(strings.TrimSpace(secret))
	c, _ := CallerOf(r.Context()).access.holder(r.Context(), value, true)
	if c.Roles&RoleViewer != 0 {
		setCookie(w, r, value, signedInSeconds)
	}
	return c.Roles&RoleViewer != 0
}

// SignOut takes the cookie away.
func SignOut(w http.ResponseWriter, r *http.Request) { setCookie(w, r, "", -1) }

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		// Lax lets a link from a chat open its page.
		SameSite: http.SameSiteLaxMode,
		// Behind a TLS proxy, only the browser knows the scheme.
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
