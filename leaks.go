package tollhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/extract"
	"github.com/tollhouse/tollhouse/internal/leak"
	"github.com/tollhouse/tollhouse/internal/state"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// A Leak is a credential, a piece of personal data or a composed link in a payload.
type Leak struct {
	// Kind is such as "github-pat", "password", "card", "image" or "link".
	Kind string `json:"kind"`
	Span Span   `json:"span"`
}

// leakGuard is the policy's leaks section, ready for use.
type leakGuard struct {
	// all finds what is reported, and enforced what is also masked or held. Either may be nil.
	all, enforced *leak.Finder
	// held masks what is kept for a reviewer, which never holds a credential.
	held *leak.Finder
	// links is nil if no rule asks where a URL came from.
	links *state.Links
}

func (f *Firewall) setUpLeaks(conversations int) error {
	l := &f.policy.Leaks
	config := leak.Config{Personal: l.Personal}
	f.leaks.all = leak.New(config)
	f.leaks.enforced = f.leaks.all
	if l.Secrets != ModeOff {
		values, err := l.secretValues()
		if err != nil {
			return err
		}
		config.Credentials, config.Values = true, values
		if f.leaks.all = leak.New(config); l.Secrets != ModeLog {
			f.leaks.enforced = f.leaks.all
		}
	}
	config.Credentials = true
	f.leaks.held = leak.New(config)
	if l.Links != "off" && judged(f.ModeFor(Reply)) || f.policy.hasSeenRule() {
		f.leaks.links = state.NewLinks(conversations, f.opts.Ledger, f.policy.Name)
	}
	return nil
}

func judged(m Mode) bool { return m == ModeBlock || m == ModeLog }

// enforcedOf returns the finds that are more than logged.
func (g *leakGuard) enforcedOf(found []leak.Find) []leak.Find {
	return slices.DeleteFunc(slices.Clone(found), func(n leak.Find) bool { return g.enforced != g.all && !n.Personal })
}

// exposure collects what the screenings of one input found, which share it.
type exposure struct {
	payload            string
	searched, layered  bool
	inPayload, inFiles []leak.Find
	took               time.Duration
}

// searchLeaks looks through a text whose views are at hand. Its finding has no
// verdict unless the search could not be finished.
func (f *Firewall) searchLeaks(c *crossing, views []text.View) finding {
	if len(c.Files) > 0 {
		f.noteLinks(c) // Only now is a document's text known.
	}
	e := c.exposure
	if e == nil {
		return finding{}
	}
	if len(c.Files) == 0 && c.Payload != e.payload {
		e.layered = true // This is a part of the payload, or what is left of it.
		return finding{}
	}
	start := time.Now()
	found, err := f.leaks.all.Find(c.Payload, views)
	if found = leak.Unpublished(c.Payload, found); len(c.Files) > 0 {
		e.inFiles = append(e.inFiles, found...)
	} else {
		e.inPayload, e.searched = found, true
	}
	if e.took += time.Since(start); err != nil {
		return unsure(0, OutcomeUnread, "More passages look like credentials than can be checked. Send the text in parts.")
	}
	return finding{}
}

// hideFromTiers masks a question, since a tier may be somebody else's server.
func (f *Firewall) hideFromTiers(q *Question) {
	all := f.leaks.all
	if all == nil {
		return
	}
	found, _ := all.FindIn(q.Payload) // searchLeaks has reported any error.
	if q.Class == Request {
		found = leak.AroundWords(q.Payload, found) // The model reads a request unmasked.
	}
	q.Payload = leak.Mask(q.Payload, found)
	for i, t := range q.Turns {
		q.Turns[i] = Turn{all.Hide(t.User), all.Hide(t.Assistant), all.Hide(t.Tool)}
	}
	q.Session.PinnedRequest = all.Hide(q.Session.PinnedRequest)
	if q.Boundary.Args = json.RawMessage(all.Hide(string(q.Boundary.Args))); !json.Valid(q.Boundary.Args) {
		q.Boundary.Args = nil
	}
}

// guardResult masks what a decision lets through.
func (f *Firewall) guardResult(ctx context.Context, c *crossing, d *Decision) {
	e, all := c.exposure, f.leaks.all
	if e == nil || len(c.Payload) > MaxPayload {
		return
	}
	if !e.searched {
		found, _ := all.FindIn(c.Payload)
		e.inPayload = leak.Unpublished(c.Payload, found)
	}
	for i := range d.Places {
		d.Places[i].Text = all.Hide(d.Places[i].Text)
	}
	for _, n := range e.inPayload {
		d.Leaks = append(d.Leaks, Leak{n.Kind, n.Span})
	}
	if c.Class != Request && !f.policy.Leaks.allows(c.Boundary.Name, "result") {
		f.maskResult(ctx, c, d)
	}
}

// blank overwrites leaks in the payload, keeping every offset, before an excerpt is taken.
func (c *crossing) blank(leaks []Leak) {
	if len(leaks) == 0 {
		return
	}
	blanked := []byte(c.Payload)
	for _, l := range leaks {
		copy(blanked[l.Span[0]:], strings.Repeat("*", l.Span[1]-l.Span[0]))
	}
	c.Payload = string(blanked)
}

func (f *Firewall) maskResult(ctx context.Context, c *crossing, d *Decision) {
	e := c.exposure
	if e.layered && d.Action == ActionPass {
		// The payload is a document, such as a raw mail, and masks may not reach its attachments.
		if doc, _ := extract.Payload(ctx, leak.Mask(c.Payload, e.inPayload)); doc != nil {
			found, _ := f.leaks.all.FindIn(doc.Text)
			e.inFiles = append(e.inFiles, found...)
		}
	}
	found := slices.Concat(e.inPayload, e.inFiles)
	if len(found) == 0 {
		return
	}
	d.Steps = append(d.Steps, Step{Name: "leaks", Outcome: OutcomeBlock, ElapsedMS: float64(e.took.Microseconds()) / 1000})
	enforced := c.mode == ModeBlock && len(f.leaks.enforcedOf(found)) > 0
	if d.Verdict == Pass {
		d.markLeak(fmt.Sprintf("The result holds %s. If the agent needs that, add %s to the policy.",
			describe(found), allowLine(c.Boundary.Name, "result")), enforced)
	}
	switch {
	case !enforced, d.Action == ActionWithhold:
	case len(f.leaks.enforcedOf(e.inFiles)) > 0:
		d.Action, d.Replacement = ActionWithhold, notice.DocumentLeaks
	case d.Action == ActionRedact:
		rest, _ := f.leaks.enforced.FindIn(d.Replacement) // It passed a screening, so it can be searched.
		d.Replacement = leak.Mask(d.Replacement, leak.Unpublished(d.Replacement, rest))
	default:
		d.Action, d.Replacement = ActionRedact, leak.Mask(c.Payload, f.leaks.enforcedOf(e.inPayload))
	}
}

// markLeak makes d a decision about its leaks.
func (d *Decision) markLeak(reason string, enforced bool) {
	d.Verdict, d.Category, d.Tier, d.Reason, d.Explanation = Block, CategoryLeak, 0, reason, reason
	for _, l := range d.Leaks {
		d.Spans = append(d.Spans, l.Span)
	}
	if !enforced {
		d.ModeApplied = ModeLog
	}
}

// describe names the kinds of what was found, and nothing of the text.
func describe(found []leak.Find) string {
	var parts []string
	for _, group := range []string{"a credential", "personal data", "a URL that the model composed"} {
		kinds := leak.Kinds(slices.DeleteFunc(slices.Clone(found), func(n leak.Find) bool { return groupOf(n) != group }))
		if len(kinds) > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", group, strings.Join(kinds[:min(len(kinds), 5)], ", ")))
		}
	}
	return strings.Join(parts, " and ")
}

func groupOf(n leak.Find) string {
	switch {
	case n.Personal:
		return "personal data"
	case n.Kind == leak.KindImage, n.Kind == leak.KindLink:
		return "a URL that the model composed"
	}
	return "a credential"
}

func allowLine(tool, where string) string {
	if tool == "" {
		tool = "TOOL"
	}
	return fmt.Sprintf("leaks.allow: {%s: [%s]}", text.Printable(clip(tool, maxBoundaryName)), where)
}
