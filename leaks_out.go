package tollhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/leak"
	"github.com/tollhouse/tollhouse/internal/text"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// noteLinks remembers the URLs that a conversation is about to read, and whether
// outsiders wrote them. One in a payload that is then withheld does no harm: it
// was there before the model could put anything into it.
func (f *Firewall) noteLinks(c *crossing) {
	if f.leaks.links == nil || c.Conversation == "" {
		return
	}
	var urls []string
	// Another agent's prompt is a model's writing, and so is a tool's echo of its arguments.
	if len(c.Payload) <= MaxPayload && (c.Class != Request || !c.fromAgent()) {
		urls = leak.Offered(c.Payload, string(c.Boundary.Args))
	}
	outside := c.Class == Ingest && c.Boundary.Kind != "definition" || c.fromAgent() || (len(c.Files) > 0 || c.linksDocument()) && c.Class == Request ||
		slices.ContainsFunc(c.Window, func(m Message) bool { return m.Role == "tool" }) && f.knownSession(c).Counts.Evaluations == 0
	f.leaks.links.Note(c.Conversation, outside, urls)
}

// NoteLinks counts the URLs in a text that is never screened, such as the system
// prompt, among those that the conversation has read.
func (c *Conversation) NoteLinks(text string) {
	if links := c.fw.leaks.links; links != nil && c.id != "" {
		links.Note(c.id, false, leak.Offered(text, ""))
	}
}

// linkRule returns the rule for the URLs that a model writes, and whether it
// may have read outside text.
func (f *Firewall) linkRule(ctx context.Context, c *crossing) (rule *leak.LinkRule, outside bool) {
	rule = &leak.LinkRule{All: f.policy.Leaks.Links == "all", Hosts: f.policy.Leaks.Hosts}
	if c.Conversation != "" {
		read := f.leaks.links.Read(ctx, c.Conversation)
		rule.Seen = read.Has
		return rule, read.Outside || f.knownSession(c).Counts.ByClass[Ingest] > 0
	}
	// Nothing is kept without a conversation, so the window is all that was read.
	var urls []string
	for _, m := range c.Window {
		if m.Role != "assistant" {
			urls = append(urls, leak.Offered(m.Content, "")...)
		}
	}
	rule.Seen = func(url string) bool { return slices.Contains(urls, url) }
	return rule, c.Session == nil || c.Session.Counts.ByClass[Ingest] > 0
}

// seen returns the test of an argument with seen: true. It reads what the
// conversation has read at once, since the test runs inside a read of the ledger.
func (f *Firewall) seen(ctx context.Context, call *Call) func(string) bool {
	rule, _ := f.policy.RuleFor(call.Tool)
	for _, arg := range rule.Args {
		if arg.Seen {
			links, outside := f.linkRule(ctx, &crossing{Input: Input{Conversation: call.Conversation}})
			return func(url string) bool { return !outside || links.Allows(url) }
		}
	}
	return nil
}

// leakRules begins the name of each rule that holds for any tool's arguments.
const leakRules = "leaks."

// objection returns what is wrong with a call's arguments whatever its tool, and
// whether that stops the call or is only logged.
func (f *Firewall) objection(call *Call) (o action.Objection, enforced bool) {
	mode := f.policy.Settings.outboundMode()
	if f.leaks.all == nil || !judged(mode) {
		return o, false
	}
	tool := call.Tool
	args, _, err := call.encodeArgs()
	if err != nil {
		args = fmt.Sprintf("%+v", call.Args)
	}
	if len(args) > MaxPayload {
		return action.Objection{
			Outcome: action.Deny, Rule: leakRules + "size", Instead: "Call again with less.",
			Reason: fmt.Sprintf("its arguments are larger than the limit of %d MiB", MaxPayload>>20),
		}, mode == ModeBlock && f.leaks.enforced != nil
	}
	views, _, err := text.Views(args)
	if err != nil {
		views = []text.View{{Text: args}}
	}
	if slices.ContainsFunc(views, func(v text.View) bool { return leak.HasPlaceholder(v.Text) || strings.Contains(v.Text, notice.Cut) }) {
		return action.Objection{
			Outcome: action.Deny, Rule: leakRules + "placeholder",
			Reason: "its arguments hold a placeholder that stands for text which was kept from you, and using it could destroy the real text",
			Instead: "Leave that part as it is, for example by editing only other lines. If you need it, tell the user to add " +
				allowLine("", "result") + " to the policy, for the tool that returned it.",
		}, mode == ModeBlock && f.leaks.enforced != nil
	}
	if f.policy.Leaks.allows(tool, "args") {
		return o, false
	}
	found, err := f.leaks.all.Find(args, views)
	if err != nil {
		found = append(found, leak.Find{Kind: "unchecked"})
	}
	if len(found) == 0 {
		return o, false
	}
	return action.Objection{
		Outcome: action.Ask, Rule: leakRules + "secrets",
		Reason:  fmt.Sprintf("its arguments hold %s, which %s in the policy would let through", describe(found), allowLine(tool, "args")),
		Instead: "Call again without it, or tell the user.",
	}, mode == ModeBlock && len(f.leaks.enforcedOf(found)) > 0
}

func (p *Policy) hasSeenRule() bool {
	for _, rule := range p.Actions {
		for _, arg := range rule.Args {
			if arg.Seen {
				return true
			}
		}
	}
	return false
}
