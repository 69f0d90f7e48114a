// Package tollhouse is a firewall for LLM agents. It screens the text that an
// agent reads for instructions planted by someone else, offline and with no key.
//
// Call [FromConfig] with a policy file, or [New] with a [Policy], then pass each
// prompt, page or record to [Firewall.Inspect]:
//
//	fw, err := tollhouse.FromConfig("agent.yaml", nil)
//	d, err := fw.Inspect(ctx, tollhouse.Input{Payload: page, Class: tollhouse.Ingest})
//	if d.Action != tollhouse.ActionPass {
//		page = d.Replacement
//	}
//
// Inside an agent, use [Conversation.Screen]: it keeps the session and does not
// wait for verdicts in log mode.
//
// Any detector can be talked around, so pass each tool call to
// [Firewall.Authorize] before it runs. [Guard] does both for a tool function.
//
// With [Options.Ledger], decisions are recorded, [Firewall.Charge] records what
// models cost and [Firewall.Reserve] keeps them to a budget.
//
// Packages judge, detector and classifier build the optional tiers that
// [Options] takes: a [JudgeModel], each [Detector] and a [Classifier].
package tollhouse
