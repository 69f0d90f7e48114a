package turn

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/internal/text"
)

// maxArgs bounds the arguments that are kept for a result that comes without them.
const maxArgs = 256 << 10

// A Call is a tool call that has yet to run. Its fields are as in [tollhouse.Call].
type Call struct {
	// Args is JSON. Empty means none.
	ID, Tool, Args, Dir  string
	RequestID, Approval  string
	Unattended, Rejected bool
	Approver             string
	Quiet                bool
	Unverifiable         string
}

// callKey finds the latest call with an id, whatever its tool.
func callKey(id string) Digest { return DigestOf("latest call", id) }

// noteCall remembers a call, as the model's own in this conversation or as one of unknown origin.
func (c *Conversation) noteCall(s *state, p Piece, ours bool) {
	m := mark{Vouched: ours, Tool: strings.Clone(p.Tool)}
	latest := m
	if len(p.Args) <= maxArgs {
		latest.args = strings.Clone(p.Args)
	}
	if !ours {
		s.put(p.digest(), m)
		s.put(callKey(p.ID), latest)
		return
	}
	if old, _ := s.get(callKey(p.ID)); !old.Vouched || old.Tool != latest.Tool || old.args != latest.args {
		c.remember(s, slot{key: p.digest()}, m)
		c.remember(s, slot{key: callKey(p.ID)}, latest)
	}
}

func (c *Conversation) call(ctx context.Context, k Call) tollhouse.Call {
	return tollhouse.Call{
		Conversation: c.ID, Thread: c.thread(ctx), Visit: c.Visit, Tool: k.Tool, Args: cmp.Or(k.Args, "{}"),
		Dir: k.Dir, ToolCallID: k.ID, RequestID: k.RequestID, Approval: k.Approval, Unattended: k.Unattended, Unverifiable: k.Unverifiable, Quiet: k.Quiet,
		Rejected: k.Rejected, Approver: k.Approver,
	}
}

// Authorize holds a call to the action rules. If that puts it in the inbox, it
// waits for a reviewer as long as the policy says. A refusal's notice needs no
// screening when it comes back as the call's result.
func (c *Conversation) Authorize(ctx context.Context, k Call) (tollhouse.Decision, error) {
	d, err := c.fw.Authorize(ctx, c.call(ctx, k))
	// Whoever comes back has waited once already.
	if s := c.fw.Policy().Review; err == nil && s.InInbox() && d.Stop == tollhouse.StopHeld && d.ModeApplied == tollhouse.ModeBlock && !d.Replay {
		if review.Await(ctx, c.fw.Ledger(), d.Review, s.Patience(), c.KeepAlive) {
			d, err = c.fw.Authorize(ctx, c.call(ctx, k))
		}
		err = cmp.Or(err, ctx.Err())
	}
	if err == nil && d.Action != tollhouse.ActionPass && k.ID != "" {
		c.Vouch(Piece{Role: Tool, ID: k.ID, Text: d.Replacement})
	}
	return d, err
}

// Settle authorizes a call again once a person has answered its ask.
func (c *Conversation) Settle(ctx context.Context, k Call, ask tollhouse.Decision, approved bool) (tollhouse.Decision, error) {
	k.Approval, k.Rejected = ask.Approval, !approved
	return c.Authorize(ctx, k)
}

// Release gives back what a call took when it passed, because it never reached whoever runs it.
func (c *Conversation) Release(ctx context.Context, k Call) error {
	ctx = context.WithoutCancel(ctx)
	return c.fw.Release(ctx, c.call(ctx, k))
}

// Question words an ask for a person. The arguments are shown whole.
func Question(k Call, ask tollhouse.Decision) string {
	return fmt.Sprintf("Tollhouse needs your approval to run %s. %s\n\nArguments: %s",
		text.Printable(k.Tool), text.Printable(ask.Explanation), text.Printable(cmp.Or(k.Args, "{}")))
}
