package tollhouse

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tollhouse/tollhouse/internal/leak"
)

// A ReplyFilter changes one reply as it streams. Its output, joined, is what
// screening the whole text as [Reply] leaves. It records nothing, so screen the
// whole text too once it has ended. It is not safe for concurrent use.
type ReplyFilter struct{ filter *leak.Filter }

// FilterReply returns the filter for the conversation's next reply.
func (c *Conversation) FilterReply(ctx context.Context) *ReplyFilter {
	if c.fw.ModeFor(Reply) != ModeBlock {
		return &ReplyFilter{new(leak.Filter)}
	}
	return &ReplyFilter{c.fw.replyFilter(ctx, &crossing{Input: Input{Conversation: c.id}}, c.fw.leaks.enforced)}
}

// Write takes the next chunk and returns the text that may be shown now. It
// holds back only what might be the start of a secret or a link.
func (r *ReplyFilter) Write(chunk string) string { return r.filter.Write(chunk, false) }

// Close ends the reply and returns what was held back.
func (r *ReplyFilter) Close() string { return r.filter.Write("", true) }

// MarshalJSON lets another process go on with the reply. It holds the last
// words written, unmasked.
func (r *ReplyFilter) MarshalJSON() ([]byte, error) { return json.Marshal(r.filter.State) }

// UnmarshalJSON takes up a reply in a filter from [Conversation.FilterReply].
func (r *ReplyFilter) UnmarshalJSON(data []byte) error {
	if r.filter == nil || json.Unmarshal(data, &r.filter.State) != nil {
		return errors.New("not the state of a reply: pass back the last one unchanged")
	}
	return nil
}

func (f *Firewall) replyFilter(ctx context.Context, c *crossing, finder *leak.Finder) *leak.Filter {
	filter := &leak.Filter{Finder: finder, AllLinks: f.policy.Leaks.Links == "all"}
	if f.policy.Leaks.Links != "off" {
		filter.Links = sync.OnceValue(func() *leak.LinkRule {
			if rule, outside := f.linkRule(ctx, c); outside {
				return rule
			}
			return nil
		})
	}
	return filter
}

// decideReply judges what the model wrote. It leaves the session alone, and a
// reply that passes leaves no trace, as there is one for every model call.
func (f *Firewall) decideReply(ctx context.Context, c *crossing) (Decision, error) {
	start := time.Now()
	d := c.undecided(f.knownSession(c))
	switch {
	case !judged(c.mode):
		return d, nil
	case c.settled != nil:
		if c.settled.fill(&d); c.mode == ModeBlock {
			f.enforce(ctx, c, c.settled, &d)
		}
	default:
		if f.judgeReply(ctx, c, &d); ctx.Err() != nil {
			return Decision{}, ctx.Err()
		}
	}
	if d.ElapsedMS = milliseconds(start); d.Verdict != Pass {
		d.Stop, c.Payload = f.stopOf(&d), "" // No excerpt is kept of it.
		f.notify(c, &d)
		f.store(ctx, c, &d, nil)
		f.announce(f.opts.OnDecision, d)
		f.announce(c.OnDecision, d)
	}
	return d, nil
}

func (f *Firewall) judgeReply(ctx context.Context, c *crossing, d *Decision) {
	filter := f.replyFilter(ctx, c, f.leaks.all)
	changed := filter.Whole(ctx, c.Payload)
	found := filter.Changed()
	if len(found) == 0 {
		return
	}
	if f.leaks.enforced != f.leaks.all {
		changed = (&leak.Filter{Finder: f.leaks.enforced, Links: filter.Links, AllLinks: filter.AllLinks}).Whole(ctx, c.Payload)
	}
	for _, n := range found {
		d.Leaks = append(d.Leaks, Leak{n.Kind, n.Span})
	}
	reason := "The reply holds " + describe(found) + "."
	if slices.ContainsFunc(found, func(n leak.Find) bool { return n.Kind == leak.KindImage || n.Kind == leak.KindLink }) {
		reason += " To allow a host, add it to leaks.hosts in the policy."
	}
	enforced := c.mode == ModeBlock && changed != c.Payload
	if d.markLeak(reason, enforced); enforced {
		d.Action, d.Replacement = ActionRedact, changed
	}
}
