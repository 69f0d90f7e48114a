package dashboard

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/tollhouse/tollhouse/internal/api"
)

const signedInSeconds = 30 * 24 * 60 * 60

// ownPage matches the only addresses to which signing in may lead.
var ownPage = regexp.MustCompile(`^/[a-z]*(\b/[0-9]+)?(\?[[:graph:]]*)?$`)

type signInForm struct {
	Next  string
	Wrong bool
}

func askForToken(w http.ResponseWriter, r *http.Request) {
	showSignIn(w, signInForm{Next: r.URL.RequestURI()})
}

func showSignIn(w http.ResponseWriter, form signInForm) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	render(w, http.StatusUnauthorized, page{template: "signin", Title: "Sign in", Body: form})
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	next := r.PostFormValue("next")
	if !ownPage.MatchString(next) {
		next = "/"
	}
	if d.Token != "" {
		if !api.SameSecret(strings.TrimSpace(r.PostFormValue("token")), d.Token) {
			showSignIn(w, signInForm{Next: next, Wrong: true})
			return
		}
		setCookie(w, r, api.CookieValue(d.Token), signedInSeconds)
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func signOut(w http.ResponseWriter, r *http.Request) {
	setCookie(w, r, "", -1)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: api.CookieName, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		// Lax lets a link from a chat open its task. The cookie can only read.
		SameSite: http.SameSiteLaxMode,
		// Behind a TLS proxy, only the browser knows the scheme.
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
}
