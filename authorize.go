package tollhouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/action"
	"github.com/tollhouse/tollhouse/internal/review"
	"github.com/tollhouse/tollhouse/internal/state/lane"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
)

// A Call is a tool call that has yet to run.
type Call struct {
	// Conversation is the one whose inputs led to the call. A tool that has
	// rules needs it.
	Conversation string
	Tool         string
	// Args is a map or a struct, or JSON as a string, []byte or json.RawMessage.
	// A free-form tool's input is the one argument "input".
	Args any
	// Dir is the folder that relative paths start from. Empty means the working folder.
	Dir string
	// Thread and Visit are as in [Input]. The task is the scope of totals.
	Thread, Visit string
	ToolCallID    string
	// RequestID makes a retry safe: the same id and call get the same pass,
	// although the first one took a claim or spent an approval. Make a new id
	// for each attempt to run the tool.
	RequestID string
	// Approval is the id from an earlier ActionAsk, once a person has agreed.
	Approval string
	// Unattended says that nobody can be asked, which turns ActionAsk into ActionDeny.
	Unattended bool
	// Rejected says that a person was asked, and said no.
	Rejected bool
	// Approver names the person behind Approval or Rejected, for the ledger.
	Approver string
	// Wait is how long to wait for a reviewer, under review.approvals: inbox. It is at most an hour.
	Wait time.Duration
	// Unverifiable is a sentence that says why the caller cannot tell which rules
	// hold for the call. It is then denied, under the rule "unverifiable".
	Unverifiable string
	// Quiet leaves a pass unrecorded if the policy has no action rules at all.
	Quiet bool

	// objection is what the leaks section has against the call, if that is enforced.
	objection action.Objection
}

// Authorize holds a call to the policy's action rules. Run the tool only if the
// action is ActionPass, and otherwise give the model the replacement. It waits
// for the conversation's pending verdicts, so Options.OnDecision must not call
// it. It returns an error only for an invalid Call or a context that ended first.
func (f *Firewall) Authorize(ctx context.Context, call Call) (Decision, error) {
	d, err := f.authorize(ctx, call)
	if err != nil || d.Stop != StopHeld || d.ModeApplied == ModeLog || call.Wait <= 0 || !f.policy.Review.InInbox() {
		return d, err
	}
	if !review.Await(ctx, f.opts.Ledger, d.Review, min(call.Wait, longestWait)) {
		return d, ctx.Err()
	}
	return f.authorize(ctx, call)
}

func (f *Firewall) authorize(ctx context.Context, call Call) (Decision, error) {
	start, at := time.Now(), f.now()
	rule, _ := f.policy.RuleFor(call.Tool)
	ruled := !rule.open()
	if err := cmp.Or(call.validate(ruled), ctx.Err()); err != nil {
		return Decision{}, err
	}
	call.Thread, call.Visit = currentVisit(ctx, call.Thread, call.Visit)
	c := crossing{mode: rule.mode(f.policy), at: at}
	c.Thread, c.Visit, c.Conversation = call.Thread, call.Visit, call.Conversation
	c.Boundary = Boundary{Name: call.Tool, Kind: "action", ToolCallID: call.ToolCallID}
	objection, enforced := f.objection(&call)
	if enforced {
		call.objection, c.mode = objection, ModeBlock
	}
	answer, err := f.ruleOn(ctx, &c, call, ruled)
	switch {
	case err != nil:
		return Decision{}, err
	case answer.Outcome != action.Pass, answer.Rule != "":
	case objection.Outcome != action.Pass:
		answer.Answer, c.mode = objection.Answer(call.Tool), ModeLog
	case call.Quiet && len(f.policy.Actions) == 0:
		return c.undecided(f.knownSession(&c)), nil
	}

	d := c.undecided(f.currentSession(ctx, &c))
	d.Rule, d.Reason, d.Explanation = answer.Rule, answer.Reason, answer.Reason
	if answer.Outcome != action.Pass {
		if d.Verdict, d.Category = Block, CategoryAction; strings.HasPrefix(d.Rule, leakRules) {
			d.Category = CategoryLeak
		}
		if c.mode != ModeLog {
			d.Action, d.Replacement, d.Approval = ActionDeny, answer.Notice, answer.Approval
		}
		if d.Approval != "" {
			d.Action = ActionAsk
		}
	}
	d.ElapsedMS = milliseconds(start)
	f.recordCall(ctx, &c, &call, &answer, &d)
	f.announce(f.opts.OnDecision, d)
	return d, nil
}

// Release undoes the pass of a call that never reached whoever runs it: its
// claims, its share of totals and its approval can be used again. Give it the
// Call that Authorize had, which needs a RequestID. It may be repeated.
func (f *Firewall) Release(ctx context.Context, call Call) error {
	if objection, enforced := f.objection(&call); enforced && call.RequestID != "" {
		call.objection = objection // It may have been approved.
	} else if !f.policy.HasRules(call.Tool) {
		return nil
	} else if call.RequestID == "" {
		return errors.New("the call has no request id: give it one when it is authorized, and the same one here")
	}
	call.Thread, call.Visit = currentVisit(ctx, call.Thread, call.Visit)
	c, err := call.forRules()
	if err = cmp.Or(call.validate(true), err); err != nil {
		return err
	}
	return f.actions.Release(ctx, c)
}

func (f *Firewall) answer(ctx context.Context, call *Call, ruled bool) (action.Answer, error) {
	if why := call.Unverifiable; why != "" {
		return action.Answer{Outcome: action.Deny, Rule: "unverifiable", Reason: why, Notice: notice.CallStopped(why)}, nil
	}
	if ruled = ruled || call.objection.Outcome != action.Pass; !ruled && (len(f.policy.Actions) == 0 || call.Conversation == "") {
		return action.Answer{}, nil
	}
	c, err := call.forRules()
	if err != nil && ruled {
		return action.Answer{}, err
	}
	if f.policy.ClassOf(call.Tool) == Recall || len(f.policy.Tools.TrustedFields[call.Tool]) > 0 {
		f.actions.RememberArgs(call.Conversation, call.Tool, clip(call.ToolCallID, maxID), clip(c.Args, action.MaxEcho+8))
	}
	if !ruled {
		return f.actions.Unruled(ctx, c), nil
	}
	if err := lane.Await(ctx, f.lanes.Tail(call.Conversation)); err != nil {
		return action.Answer{}, err
	}
	c.Seen = f.seen(ctx, call)
	return f.actions.Authorize(ctx, c)
}

func (c *Call) validate(ruled bool) error {
	switch {
	case c.Tool == "":
		return errors.New("the call names no tool: give the tool's name")
	case max(len(c.Conversation), len(c.Tool)) > maxID:
		return fmt.Errorf("the conversation id or tool name is longer than %d bytes: use a shorter one", maxID)
	case ruled && c.Conversation == "":
		return fmt.Errorf("the tool %q has action rules, but the call names no conversation: give the id under which its inputs were screened", c.Tool)
	}
	return nil
}

func (c *Call) forRules() (action.Call, error) {
	args, fromStruct, err := c.encodeArgs()
	return action.Call{
		Conversation: c.Conversation, Thread: c.Thread, Tool: c.Tool, Args: args, AnyCase: fromStruct, Dir: c.Dir,
		RequestID: c.RequestID, Approval: c.Approval, Unattended: c.Unattended, Objection: c.objection,
	}, err
}

func (c *Call) encodeArgs() (args string, fromStruct bool, err error) {
	switch raw := c.Args.(type) {
	case string:
		return raw, false, nil
	case []byte:
		return string(raw), false, nil
	case json.RawMessage:
		return string(raw), false, nil
	}
	data, err := json.Marshal(c.Args)
	if err != nil {
		return "", false, fmt.Errorf("the arguments of %q cannot be written as JSON: %w: give a map, a struct or JSON text", c.Tool, err)
	}
	return string(data), reflect.Indirect(reflect.ValueOf(c.Args)).Kind() == reflect.Struct, nil
}
