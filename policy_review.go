package tollhouse

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/notify"
	"github.com/tollhouse/tollhouse/internal/outbound"
	"github.com/tollhouse/tollhouse/internal/review"
)

// longestWait bounds a wait for a reviewer.
const longestWait = time.Hour

// ReviewSettings put a person in the loop.
type ReviewSettings struct {
	// Keep is how long the ledger holds what was stopped, encrypted, for a reviewer. Empty means that it holds none.
	Keep Age `yaml:"keep" json:"keep,omitzero"`
	// Approvals is "inbox" to have only reviewers approve calls. Empty means "framework": the agent asks its own user.
	Approvals string `yaml:"approvals" json:"approvals,omitzero"`
	// Wait is how long an adapter holds a call for a reviewer's answer. Empty means 50s.
	Wait Age `yaml:"wait" json:"wait,omitzero"`
	// Expires is how long a call in the inbox can be answered, and then how long the answer stands. Empty means 24h.
	Expires Age       `yaml:"expires" json:"expires,omitzero"`
	Notify  []Webhook `yaml:"notify" json:"notify,omitzero"`
	// Stuck is how long a running task may be silent before a webhook is told. Empty means 15m.
	Stuck Age `yaml:"stuck" json:"stuck,omitzero"`
	// Dashboard is the URL to which notices link. Empty means the server's own, or http://127.0.0.1:8717.
	Dashboard string `yaml:"dashboard" json:"dashboard,omitzero"`
}

// InInbox reports whether only reviewers can approve a call.
func (s ReviewSettings) InInbox() bool { return s.Approvals == "inbox" }

// Patience is Wait, or its default.
func (s ReviewSettings) Patience() time.Duration { return cmp.Or(s.Wait, "50s").Duration() }

func (s ReviewSettings) check(c policyCheck) {
	checkOneOf(c.at("approvals"), s.Approvals, "", "framework", "inbox")
	if s.InInbox() && s.Keep.Duration() == 0 {
		c.at("approvals").warnf("a reviewer cannot see a call's arguments without review.keep: add keep: 7d")
	}
	if s.Patience() > longestWait {
		c.at("wait").errorf("this is longer than an hour: give less, and have the agent come back later")
	}
	for key, age := range map[string]Age{"expires": s.Expires, "stuck": s.Stuck} {
		if d, ok := review.ParseAge(string(age)); ok && d == 0 || age == "off" {
			c.at(key).errorf("this is no time at all: give one such as 15m, or remove the key")
		}
	}
	if _, err := outbound.ParseURL(s.Dashboard); err != nil && s.Dashboard != "" {
		c.at("dashboard").errorf("this is not a URL: give one such as https://tollhouse.example.com")
	}
}

// An Age is a length of time, such as "90s", "12h", "7d" or "2w".
type Age string

// Duration returns zero for an age that is empty, "off" or not valid.
func (a Age) Duration() time.Duration {
	d, _ := review.ParseAge(string(a))
	return max(d, 0)
}

func (a Age) check(c policyCheck) {
	if _, ok := review.ParseAge(string(a)); !ok && a != "" && a != "off" {
		c.errorf("%.40q is not a length of time: give a number and its unit, such as 90s, 15m, 12h or 7d", string(a))
	}
}

// A Webhook is a URL that is told when something needs a person.
type Webhook struct {
	// URL and Secret may read the environment, as in "${SLACK_WEBHOOK}".
	URL string `yaml:"url" json:"url"`
	// On lists its events, out of "approval", "block", "budget" and "stuck". Empty means all.
	On []string `yaml:"on" json:"on,omitzero"`
	// Secret signs each notice. Empty means the URL.
	Secret string `yaml:"secret" json:"secret,omitzero"`
}

func (w Webhook) check(c policyCheck) {
	if _, err := outbound.ParseURL(w.URL); err != nil && !strings.Contains(w.URL, "${") {
		c.at("url").errorf("this is not a URL: give one that starts with https://, or ${NAME} to read it from that variable")
	}
	for i, event := range w.On {
		checkOneOf(c.at("on", i), event, notify.Events...)
	}
}

// resolve reads the environment. Its errors quote no value, since a webhook's URL is a secret.
func (w Webhook) resolve(getenv func(string) string) (h notify.Hook, err error) {
	expand := func(s string) string {
		return regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(s, func(name string) string {
			value := strings.TrimSpace(getenv(name[2 : len(name)-1]))
			if value == "" {
				err = fmt.Errorf("review.notify reads %s, which is not set: set that variable, or remove the webhook", name)
			}
			return value
		})
	}
	raw := expand(w.URL)
	if h.Secret, h.On = expand(w.Secret), w.On; err != nil {
		return h, err
	}
	if h.URL, err = outbound.ParseURL(raw); err != nil {
		err = fmt.Errorf("review.notify: %w", err)
	}
	return h, err
}
