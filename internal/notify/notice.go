// Package notify tells people, through webhooks, what a firewall wants them to
// look at. A notice holds names and a link, and never any screened text.
package notify

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/text"
)

// The events that a webhook can ask for.
const (
	Approval = "approval"
	Block    = "block"
	Budget   = "budget"
	Stuck    = "stuck"
)

// Events lists them all.
var Events = []string{Approval, Block, Budget, Stuck}

// A Notice is one thing that happened.
type Notice struct {
	Event    string `json:"event"`
	Agent    string `json:"agent,omitempty"`
	ThreadID string `json:"thread_id,omitempty"`
	Boundary string `json:"boundary,omitempty"`
	Rule     string `json:"rule,omitempty"`
	Stop     string `json:"stop,omitempty"`
	Review   string `json:"review,omitempty"`
	// Count is set on the notice that stands for those which a burst left out.
	Count int `json:"count,omitempty"`

	// Summary says what happened, in our own words alone.
	Summary string `json:"-"`
	// Path is that of the dashboard's page.
	Path string `json:"-"`
	// Once, if set, makes repeats of the notice within an hour count as one.
	Once string `json:"-"`
}

// body is JSON whose "text" is all that Slack reads.
func (n Notice) body(site string, at time.Time) string {
	for _, s := range []*string{&n.Agent, &n.ThreadID, &n.Boundary, &n.Rule} {
		*s = text.Clip(*s, 128)
	}
	link, words := strings.TrimRight(site, "/")+n.Path, "Tollhouse: "+n.Summary
	if len(link) > 600 {
		link = site
	}
	var names []string
	for _, f := range [][2]string{{"agent", n.Agent}, {"at", n.Boundary}, {"rule", n.Rule}, {"task", n.ThreadID}} {
		if f[1] != "" {
			names = append(names, f[0]+" "+quote(f[1]))
		}
	}
	if len(names) > 0 {
		words += " (" + strings.Join(names, ", ") + ")"
	}
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(struct { // Strings always can be.
		Text string `json:"text"`
		Notice
		Link string    `json:"link"`
		At   time.Time `json:"at"`
	}{words + ".\n" + slackEscapes.Replace(link), n, link, at.UTC().Truncate(time.Second)})
	return b.String()
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

// quote keeps a name, which a model may have chosen, from being a mention, a link or a new line in a chat.
func quote(name string) string {
	return "`" + slackEscapes.Replace(text.Printable(cmp.Or(name, " "))) + "`"
}
