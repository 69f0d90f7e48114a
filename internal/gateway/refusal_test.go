package gateway

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
)

const noWipe = "actions: {wipe: {always: deny}}\n"

func wipes(n int) (script []said) {
	for i := range n {
		script = append(script, said{text: "On it.", calls: []made{{fmt.Sprint("w", i), "wipe", "{}"}}})
	}
	return script
}

func TestTheModelGoesOnAfterARefusedCall(t *testing.T) {
	store := withLedger(t)
	forEachSDK(t, func(t *testing.T, s sdk) {
		r := newRig(t, noWipe+"tools: {recall: [lookup]}\n", store)
		c := s.client(setup{url: r.url, id: t.Name()})
		c.user("Tidy up")
		lookup := made{"l", "lookup", `{"a":1}`}
		r.say(append(wipes(2), said{text: "Another way.", calls: []made{lookup}})...)
		if got := mustAsk(t, c); len(got.calls) != 1 || got.calls[0] != lookup || got.refusal || strings.Contains(got.text, "Tollhouse") || !strings.HasSuffix(got.text, "Another way.") {
			t.Fatalf("%+v", got)
		}
		if _, body := r.last(); !strings.Contains(body, `"w1"`) || !strings.Contains(body, "Tollhouse stopped this call") {
			t.Errorf("the model was not told: %s", body)
		}
		c.result(lookup, "Found.", false)
		mustAsk(t, c)
		// What the provider keeps goes on from the last round, and what the client keeps is known as the model's.
		if _, body := r.last(); s.stored != strings.Contains(body, `_3"`) && !strings.Contains(body, `"input":[{"content":"Tidy`) || strings.Contains(body, "Tollhouse") {
			t.Errorf("sent %s", body)
		}
		if j := r.journey(t, t.Name()); j.Task.Cost != (ledger.Cost{NanoUSD: 4 * replyCost, Charges: 4}) || r.counts(t, t.Name()).Evaluations != 2 {
			t.Errorf("%+v, %+v", j.Task.Cost, r.counts(t, t.Name()))
		}
	})
}

func TestRefusedCallsEndInARefusal(t *testing.T) {
	store := withLedger(t)
	// A call reserves about $0.041, so the budget has room for it after one charge and not after two.
	for policy, rounds := range map[string]int{"": maxRounds, "budget: {task_usd: 0.0445}\n": 2} {
		t.Run(fmt.Sprint(rounds), func(t *testing.T) {
			forEachSDK(t, func(t *testing.T, s sdk) {
				r := newRig(t, noWipe+policy, store)
				c := s.client(setup{url: r.url, id: t.Name()})
				c.user("Tidy up")
				r.say(wipes(rounds)...)
				if got := mustAsk(t, c); !got.refusal || len(got.calls) > 0 || !strings.Contains(got.text, "call to wipe") || len(r.received()) != rounds {
					t.Fatalf("%+v after %d rounds", got, len(r.received()))
				}
				task := r.journey(t, t.Name()).Task
				if task.Cost.NanoUSD != int64(rounds)*replyCost || (task.Status == ledger.Parked) != (policy != "") {
					t.Errorf("%+v", task)
				}
				if policy != "" {
					return
				}
				c.user("Why not?")
				mustAsk(t, c)
				if _, body := r.last(); !strings.Contains(body, "Tollhouse stopped") || strings.Contains(body, "_tollhouse_") || r.counts(t, t.Name()).Evaluations != 2 {
					t.Errorf("%+v after %s", r.counts(t, t.Name()), body)
				}
			})
		})
	}
}

func TestARefusalIsAnErrorWhereTextCannotStandIn(t *testing.T) {
	const user = `[{"role":"user","content":"@"}]`
	for _, c := range []struct{ path, fields, header string }{
		{chatPath, `"response_format":{"type":"json_schema"}`, ""},
		{chatPath, `"tool_choice":{"type":"function","function":{"name":"wipe"}}`, ""},
		{responsesPath, `"text":{"format":{"type":"json_object"}}`, ""},
		{responsesPath, `"tool_choice":"required"`, ""},
		{responsesPath, `"store":false`, "X-Codex-Turn-Metadata"},
		{messagesPath, `"output_config":{"format":{"type":"json_schema"}}`, ""},
		{messagesPath, `"tool_choice":{"type":"any"}`, ""},
		{messagesPath, `"max_tokens":9`, "X-Claude-Code-Session-Id"},
	} {
		for _, stream := range []bool{false, true} {
			for prompt, code := range map[string]string{attack: "prompt_rejected", "Tidy up": "call_refused"} {
				r := newRig(t, noWipe)
				r.say(wipes(maxRounds)...)
				body := fmt.Sprintf(`{"model":"scripted","stream":%v,"input":%s,"messages":%[2]s,%s}`, stream, strings.Replace(user, "@", prompt, 1), c.fields)
				status, h, got := r.do(t, "POST", c.path, body, cmp.Or(c.header, "X"), `{"request_kind":"compaction"}`)
				begun := stream && prompt != attack
				if (status == http.StatusBadRequest) == begun || !strings.Contains(got, `"code":"`+code) || !begun && h.Get(refusalHeader) == "" {
					t.Errorf("%s: %d %s", body, status, got)
				}
			}
		}
	}
}

func TestVercelsSDKGetsARefusalOnce(t *testing.T) {
	for path, want := range map[string][2]string{chatPath: {`"content_filter"`, `"refusal":"[`}, responsesPath: {`"refusal":"[`, `"text":"[`}} {
		for _, stream := range []bool{false, true} {
			for _, prompt := range []string{attack, "Tidy up"} {
				r := newRig(t, noWipe)
				r.say(wipes(maxRounds)...)
				body := fmt.Sprintf(`{"model":"scripted","stream":%v,"input":%s,"messages":[{"role":"user","content":%[2]s}]}`, stream, quote(prompt))
				_, got := r.post(t, path, body, "User-Agent", "ai/6.0.347 ai-sdk/provider-utils/4.0.0 runtime/node.js/20")
				if !strings.Contains(got, "[Tollhouse") || !strings.Contains(got, want[0]) || strings.Contains(got, want[1]) {
					t.Errorf("%s %s: %s", path, body, got)
				}
			}
		}
	}
}

func TestAThreadGoesOnFromWhatTheProviderHas(t *testing.T) {
	r := newRig(t, rules)
	ask := func(previous, content string) (int, string, gjson.Result) {
		thread := `{"type":"create"}`
		if previous != "" {
			thread = `{"type":"continue","previous_message_id":` + quote(previous) + `}`
		}
		status, got := r.post(t, messagesPath, `{"model":"scripted","thread":`+thread+`,"messages":[{"role":"user","content":`+content+`}]}`)
		return status, gjson.Get(got, "id").Str, gjson.Parse(got)
	}
	sent := func(path string) string { _, body := r.last(); return gjson.Get(body, path).Raw }

	_, id, _ := ask("", quote(attack))
	r.say(said{calls: []made{{"1", "fetch_url", "{}"}}})
	if _, id, _ = ask(id, `"Read the page"`); sent("thread") != `{"type":"create"}` {
		t.Errorf("sent %s", sent("thread"))
	}
	const result = `{"type":"tool_result","tool_use_id":"1","content":"A page."}`
	if status, _, got := ask(id, `[`+result+`,`+textBlock(attack)+`]`); status != http.StatusBadRequest {
		t.Errorf("a result would be lost with the rejected prompt: %s", got)
	}
	_, id, _ = ask(id, "["+result+"]")
	_, own, _ := ask(id, quote(attack))
	r.say(said{calls: []made{deletion("2")}})
	if _, _, got := ask(own, `"Clean up"`); strings.Contains(got.Raw, "delete_file") || gjson.Get(r.received()[2], "thread.previous_message_id").Str != id {
		t.Errorf("got %s after %s", got, r.received()[2])
	}
}

func blockOf(kind, start string, index int, rest ...string) []string {
	frames := []string{frame("content_block_start", `,"index":%d,"content_block":{"type":%q%s}`, index, kind, start)}
	for _, delta := range rest[1:] {
		frames = append(frames, frame("content_block_delta", `,"index":%d,"delta":{%s}`, index, delta))
	}
	return append(frames, frame("content_block_stop", `,"index":%d%s`, index, rest[0]))
}

func streamOf(stop string, blocks ...[]string) string {
	start := frame("message_start", `,"message":{"id":"m","model":"scripted","content":[],"usage":{"input_tokens":1000,"output_tokens":1}}`)
	return start + strings.Join(slices.Concat(blocks...), "") + frame("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":100}`, stop) + frame("message_stop", "")
}

// inTurn answers each request with the next of some streams.
func inTurn(r *rig, streams ...string) {
	before := len(r.received())
	r.handle(func(w http.ResponseWriter, _ *http.Request) { flush(w, streams[len(r.received())-before-1]) })
}

// starts lists the index and type of each block or item that a stream opens.
func starts(stream string) (found []string) {
	for line := range strings.Lines(stream) {
		if e := gjson.Parse(strings.TrimPrefix(line, "data: ")); e.Get("type").Str == "content_block_start" {
			found = append(found, e.Get("index").Raw+e.Get("content_block.type").Str)
		} else if e.Get("type").Str == "response.output_item.done" {
			found = append(found, e.Get("output_index").Raw+e.Get("item.type").Str)
		}
	}
	return found
}

const streamed = `{"model":"scripted","stream":true,"input":"Hi","messages":[{"role":"user","content":"Hi"}]}`

func TestThinkingThatIsBoundToARefusedCallIsLeftOut(t *testing.T) {
	thinking := func(index int, text string) []string {
		return blockOf("thinking", `,"thinking":""`, index, "", `"thinking":`+quote(text), `"signature":"signed"`)
	}
	use := func(index int, tool string) []string {
		return blockOf("tool_use", `,"id":"`+tool+`","name":"`+tool+`","input":{}`, index, "", `"partial_json":"{\"a\":1}"`)
	}
	r := newRig(t, noWipe)
	inTurn(r, streamOf("tool_use", thinking(0, "first"), use(1, "wipe")), streamOf("tool_use", thinking(0, "second"), use(1, "wipe"), thinking(2, "third"), use(3, "read")))
	_, got := r.post(t, messagesPath, streamed)
	if fmt.Sprint(starts(got)) != "[0thinking 1text 2tool_use]" || strings.Contains(got, "second") || strings.Contains(got, "third") || strings.Count(got, "event: message_") != 3 {
		t.Error(got)
	}
	const want = `[{"type":"thinking","thinking":"first","signature":"signed"},{"type":"tool_use","id":"wipe","name":"wipe","input":{"a":1}}]`
	if _, body := r.last(); gjson.Get(body, "messages.1.content").Raw != want {
		t.Error(body)
	}
}

func TestNoNoticeFollowsACallInAMessage(t *testing.T) {
	for _, stream := range []bool{false, true} {
		r := newRig(t, noWipe)
		c := newMessagesClient(setup{url: r.url, id: "c", stream: stream}, false)
		c.user("Tidy up")
		a, b := made{"a", "read", `{"n":1}`}, made{"b", "read", `{"n":2}`}
		expectCalls(t, r, c, "Read.", []made{a, {"w1", "wipe", "{}"}, b, {"w2", "wipe", "{}"}}, a, b)
		mustAsk(t, c)
		if _, body := r.last(); gjson.Get(body, "messages.1.content.#.type").Raw != `["text","text","text","tool_use","tool_use"]` || r.counts(t, "c").Evaluations != 3 {
			t.Errorf("%+v after %s", r.counts(t, "c"), body)
		}
	}
}

func TestReasoningThatLedToARefusedCallIsNotSentBack(t *testing.T) {
	const reasoning, wipe = `{"type":"reasoning","id":"rs_1"}`, `{"type":"function_call","id":"fc_1","call_id":"1","name":"wipe"}`
	r := newRig(t, noWipe)
	_, last := said{text: "I cannot."}.asResponses(2)
	inTurn(r, frame("response.output_item.done", `,"output_index":0,"item":%s`, reasoning)+frame("response.output_item.done", `,"output_index":1,"item":%s`, wipe)+
		frame("response.completed", `,"response":{"id":"resp_1","output":[%s,%s]}`, reasoning, wipe), strings.Join(last, ""))
	_, got := r.post(t, responsesPath, streamed)
	if fmt.Sprint(starts(got)) != "[0reasoning 1message 2message]" || !strings.Contains(r.received()[1], reasoning+","+wipe) {
		t.Fatalf("got %s after %s", got, r.received()[1])
	}
	r.handle(nil)
	r.post(t, responsesPath, `{"input":`+gjson.Get(got[strings.LastIndex(got, "data: ")+6:], "response.output").Raw+`}`)
	if _, body := r.last(); gjson.Get(body, "input.#.id").Raw != `["msg_2"]` || gjson.Get(body, "input.#").Int() != 1 {
		t.Error(body)
	}
}

func TestAFurtherRoundHasAllThatWasStreamed(t *testing.T) {
	const wipe = `{"type":"function_call","id":"fc_1","call_id":"1","name":"wipe"}`
	for path, c := range map[string]struct{ first, want string }{
		responsesPath: {
			frame("response.output_item.done", `,"output_index":0,"item":%s`, wipe) + frame("response.completed", `,"response":{"id":"resp_1","output":[]}`),
			wipe + `,{"type":"function_call_output"`,
		},
		messagesPath: {
			streamOf("tool_use", blockOf("compaction", "", 0, "", `"content":"So far","encrypted_content":"c2ln"`), blockOf("tool_use", `,"id":"1","name":"wipe","input":{}`, 1, "")),
			`"encrypted_content":"c2ln"`,
		},
	} {
		r := newRig(t, noWipe)
		_, last := said{text: "I cannot."}.wire(path, 2, false)
		inTurn(r, c.first, strings.Join(last, ""))
		r.post(t, path, streamed)
		if _, body := r.last(); !strings.Contains(body, c.want) {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestACallThatNeverReachesTheClientKeepsNoClaim(t *testing.T) {
	const refund = `,"id":"1","name":"refund","input":{"order":7}`
	whole, _ := said{calls: []made{{"1", "refund", `{"order":7}`}}}.asMessages(1)
	for name, reply := range map[string]string{
		"incomplete": streamOf("end_turn", blockOf("tool_use", refund, 0, `,"incomplete":true`), blockOf("fallback", "", 0, "")),
		"behind a call that is cut": frame("content_block_start", `,"index":0,"content_block":{"type":"tool_use","id":"0","name":"read"}`) +
			strings.Join(blockOf("tool_use", refund, 1, ""), ""),
		"in a garbled reply": with(whole, "content.1", `{"type":"text","type":"tool_use"}`),
	} {
		r := newRig(t, rules)
		stream := reply[0] != '{'
		r.handle(answering(200, map[bool]string{true: "text/event-stream", false: "application/json"}[stream], reply))
		_, got := r.post(t, messagesPath, with(streamed, "stream", fmt.Sprint(stream)))
		if strings.Contains(got, "refund") || name == "incomplete" && fmt.Sprint(starts(got)) != "[0fallback]" {
			t.Errorf("%s: %s", name, got)
		}
		r.handle(answering(200, "application/json", whole))
		for _, passes := range []bool{true, false} {
			if _, got := r.post(t, messagesPath, with(streamed, "stream", "false")); strings.Contains(got, `"tool_use"`) != passes {
				t.Errorf("%s: passes is %v: %s", name, passes, got)
			}
		}
	}
}

func TestFreeFormTools(t *testing.T) {
	const shell = "exec_command: {args: {cmd: {allow: [ls]}}}"
	for _, c := range []struct{ policy, description, input, holds string }{
		{`exec: {args: {input: {allow: ["text(1)"]}}}`, "", "text(1)", "custom_tool_call"},
		{`exec: {args: {input: {allow: ["text(1)"]}}}`, "", "text(2)", "input"},
		{shell, "### `exec_command`", "text(1)", "rules for exec_command"},
		{shell, "", "await tools.exec_command({})", "rules for exec_command"},
		{shell, "Not for an exec_command at all.", "text(1)", "custom_tool_call"},
		{shell + ", exec: {}", "### `exec_command`", "text(1)", "custom_tool_call"},
	} {
		var log strings.Builder
		r := newRig(t, "actions: {"+c.policy+"}", func(c *Config, _ *tollhouse.Options) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
		r.handle(answering(200, "application/json", `{"output":[{"type":"custom_tool_call","call_id":"1","name":"exec","input":`+quote(c.input)+`}]}`))
		_, got := r.post(t, responsesPath, `{"input":"Hi","tools":[{"type":"custom","name":"exec","description":`+quote(c.description)+`}]}`)
		<-r.handled
		if !strings.Contains(got, c.holds) || strings.Contains(got, "refusal") == (c.holds == "custom_tool_call") ||
			strings.Contains(log.String(), "tool=exec_command") != strings.Contains(c.description+c.input, "exec_command`") && !strings.Contains(c.input, "tools.") {
			t.Errorf("%+v: %s\n%s", c, got, &log)
		}
	}
}

func TestAFreeFormToolThatChangesLateInALongHistory(t *testing.T) {
	r := newRig(t, "actions: {exec_command: {always: deny}}")
	r.handle(answering(200, "application/json", `{"output":[{"type":"custom_tool_call","call_id":"1","name":"exec","input":"run()"}]}`))
	history := array(slices.Repeat([]string{message("user", strings.Repeat("The kettle is blue. ", 500))}, 10))
	for _, description := range []string{"Runs code.", "### `exec_command`"} {
		_, got := r.post(t, responsesPath, `{"input":`+history+`,"tools":[{"type":"custom","name":"exec","description":`+quote(description)+`}]}`, conversationHeader, "c")
		if strings.Contains(got, "rules for exec_command") != strings.Contains(description, "exec_command") {
			t.Errorf("%s: %s", description, got)
		}
	}
}
