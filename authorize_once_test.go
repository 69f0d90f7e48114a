package tollhouse_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
)

const payRules = keywordOnly + `
actions:
  pay: {once: [invoice]}
  greet: {once: [name], once_per: task}
  wire: {once: [id], always: ask, args: {amount: {total: 10}}}
  "refund_*": {args: {amount: {max: 100, total: 300}}}
  tip: {args: {amount: {total: 0.3}}, otherwise: ask}
  trial: {once: [id], args: {amount: {max: 1}}, mode: log}
`

func TestAClaimHoldsForTheLedger(t *testing.T) {
	k := keeping(t, payRules, tollhouse.Options{})
	pay := tollhouse.Call{Tool: "pay", Args: `{"invoice": 1042, "n": 1}`, Thread: "t", RequestID: "r1"}
	k.expect(pay, "pass")
	k.expect(pay, "pass")
	pay.Args = `{"invoice": "#1042", "n": 2}`
	k.expect(pay, "deny once")
	k.id, pay.Thread = "another", "another task"
	k.expect(pay, "deny once")
	k.try("pay", `{"invoice": ["A-7", 1042]}`, "deny once")
	k.try("pay", `{"invoice": ["A-7", "a-7"]}`, "deny once")
	k.try("pay", `{"invoice": "A-7"}`, "pass")

	for _, c := range [][2]string{{"t", "pass"}, {"t", "deny once"}, {"u", "pass"}} {
		k.expect(tollhouse.Call{Tool: "greet", Args: `{"name": "Dana"}`, Thread: c[0]}, c[1])
	}
}

func TestTotals(t *testing.T) {
	k := keeping(t, payRules, tollhouse.Options{})
	for _, c := range [][4]string{
		{"t", "refund_card", "96", "pass"}, {"t", "refund_bank", "[96, 96]", "pass"}, {"t", "refund_card", "-500", "pass"},
		{"t", "refund_card", "96", "deny args.amount.total"}, {"t", "refund_card", `"1"`, "deny args.amount.type"},
		{"t", "refund_card", "12", "pass"}, {"t", "refund_card", "0.01", "deny args.amount.total"}, {"u", "refund_card", "96", "pass"},
		{"t", "tip", "0.1", "pass"}, {"t", "tip", "0.2", "pass"}, {"t", "tip", "1e-9", "ask args.amount.total"}, {"u", "tip", "1e999", "ask args.amount.total"},
	} {
		k.expect(tollhouse.Call{Thread: c[0], Tool: c[1], Args: `{"amount": ` + c[2] + `}`}, c[3])
	}
}

func TestReleaseGivesEverythingBack(t *testing.T) {
	k := keeping(t, payRules, tollhouse.Options{})
	wire := tollhouse.Call{Conversation: "c", Tool: "wire", Args: `{"id": 1, "amount": 10}`, RequestID: "r1"}
	release := func(request string) {
		call := wire
		call.RequestID = request
		if err := k.fw.Release(t.Context(), call); err != nil {
			t.Fatal(err)
		}
	}
	wire.Approval = k.expect(wire, "ask always").Approval
	k.expect(wire, "pass always")
	release("r1")
	wire.RequestID = "r2"
	k.expect(wire, "pass always")
	release("r1")
	release("never passed")
	wire.RequestID = "r1"
	k.expect(wire, "deny once")
	k.try("wire", `{"id": 2, "amount": 1}`, "deny args.amount.total")
}

func TestReleaseGivesBackTheApprovalOfACredential(t *testing.T) {
	k := keeping(t, payRules, tollhouse.Options{})
	for _, tool := range []string{"no_rules", "trial"} {
		call := tollhouse.Call{Conversation: "c", Tool: tool, Args: `{"token": "ghp_` + `Wul4Zx9UkNdbE4FgJTpnA1ANkfqboYnrm6Bz"}`, RequestID: "r1"}
		call.Approval = k.expect(call, "ask leaks.secrets").Approval
		k.expect(call, "pass leaks.secrets")
		if err := k.fw.Release(t.Context(), call); err != nil {
			t.Fatal(err)
		}
		call.RequestID = "r2"
		k.expect(call, "pass leaks.secrets")
		call.RequestID = "r3"
		k.expect(call, "ask leaks.secrets")
	}
}

func TestALoggedCallRunsSoItCounts(t *testing.T) {
	k := keeping(t, payRules, tollhouse.Options{})
	if d := k.try("trial", `{"id": 1, "amount": 2}`, "pass args.amount.max"); d.ModeApplied != tollhouse.ModeLog {
		t.Errorf("%+v", d)
	}
	k.try("trial", `{"id": 1, "amount": 1}`, "pass once")
}

func TestOnceNeedsALedger(t *testing.T) {
	for _, rule := range []string{"{once: [id]}", "{args: {n: {total: 1}}}"} {
		policy, _ := tollhouse.ParsePolicy("a.yaml", []byte("actions: {pay: "+rule+"}"))
		if _, err := tollhouse.New(policy, nil); err == nil || !strings.Contains(err.Error(), "actions.pay") || !strings.Contains(err.Error(), ":memory:") {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestANewPolicyDoesNotMakeAConversationClean(t *testing.T) {
	before := keeping(t, keywordOnly, tollhouse.Options{})
	before.say("hi")
	before.read(tollhouse.Ingest, "page", "x")
	after := desk{t, newFirewall(t, shopRules, tollhouse.Options{Ledger: before.fw.Ledger()}), "c"}
	after.say("again")
	after.try("delete_file", `{}`, "ask after_ingest")
}

func TestOutsideTextWaitsForItsNote(t *testing.T) {
	k := keeping(t, shopRules, tollhouse.Options{})
	known := desk{t, k.fw, "known"}
	k.say("hi")
	known.read(tollhouse.Ingest, "page", "x")
	if err := k.fw.Ledger().Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if d := k.read(tollhouse.Ingest, "page", "x"); d.Action != tollhouse.ActionWithhold || d.Cause != tollhouse.OutcomeOutage {
		t.Errorf("another replica would find the conversation clean: %+v", d)
	}
	if k.fw.Conversation("c").Taint(t.Context()) == nil {
		t.Error("Taint did not say that it was not stored")
	}
	if d := known.read(tollhouse.Ingest, "page", "x"); d.Action != tollhouse.ActionPass {
		t.Errorf("a conversation that is stored as unclean must go on: %+v", d)
	}
}

func TestTheLastRecordOfALargeResultIsTrusted(t *testing.T) {
	k := keeping(t, shopRules, tollhouse.Options{Mode: tollhouse.ModePassthrough})
	var records []string
	for i := range 30_000 {
		records = append(records, fmt.Sprintf(`{"id": %d, "name": "Customer %[1]d", "email": "c%[1]d@example.com"}`, i))
	}
	k.read(tollhouse.Recall, "find_order", "["+strings.Join(records, ",")+"]")
	k.try("send_email", `{"to": ["c0@example.com", "c7141@example.com", "c29999@example.com"]}`, "pass")
	k.try("send_email", `{"to": "c30000@example.com"}`, "ask args.to.trusted")
}

func TestToolPatternsAndFreeFormInput(t *testing.T) {
	k := desk{t, newFirewall(t, `
actions:
  "*": {always: ask}
  "mcp__github__*": {always: deny}
  "mcp__github__*_issue": {always: deny, mode: log}
  mcp__github__get_issue: {}
  exec: {args: {input: {shell: {allow: [ls]}}}}
`, tollhouse.Options{}), "c"}
	for _, c := range [][3]string{
		{"other", "free text", "ask always"}, {"mcp__github__push", "{}", "deny always"}, {"mcp__github__close_issue", "{}", "pass always"},
		{"mcp__github__get_issue", "{}", "pass"}, {"exec", "ls -l", "pass"}, {"exec", `{"input": "ls"}`, "pass"},
		{"exec", "ls; id", "deny args.input.shell"}, {"exec", `{"input": "ls"`, "deny args"},
	} {
		k.try(c[0], c[1], c[2])
	}
}

func TestOutsideTextWaitsForItsNoteUnderSeen(t *testing.T) {
	k := keeping(t, keywordOnly+"\nactions: {fetch: {args: {url: {seen: true}}}}", tollhouse.Options{})
	k.say("hi")
	if err := k.fw.Ledger().Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if d := k.read(tollhouse.Ingest, "page", "x"); d.Action != tollhouse.ActionWithhold {
		t.Errorf("another replica would let any URL be fetched: %+v", d)
	}
}
