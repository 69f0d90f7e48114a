package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A responsesReply checks one response, whole or streamed. A stream shows each
// call twice: in its own events, and in the response that ends it.
type responsesReply struct {
	*exchange
	hold
	checked map[call]*refusal
	owed    []string
	// reasoned holds the indices of the items that follow reasoning.
	reasoned map[int64]bool
	// respliced says that the client's events are no longer the upstream's one for one.
	respliced bool
	texts     []textPlace // whose deltas may be held back
	logprobs  map[textPlace]logprobs
	// streamed holds the items that a stream has finished. The ChatGPT backend leaves them out of its last event.
	streamed     []gjson.Result
	streamedSize int
}

func newResponsesReply(x *exchange) *responsesReply {
	return &responsesReply{exchange: x, checked: map[call]*refusal{}, reasoned: map[int64]bool{}, logprobs: map[textPlace]logprobs{}}
}

func outputText(text string) string {
	return `{"type":"output_text","text":` + quote(text) + `,"annotations":[],"logprobs":[]}`
}

func refusalPart(text string) string { return `{"type":"refusal","refusal":` + quote(text) + `}` }

// ownItem returns a message of the gateway's own, and its events. kind is that
// of its one part, "output_text" or "refusal". With no text it has none.
func (x *exchange) ownItem(index int64, kind, text string) (string, []event) {
	id := fmt.Sprintf(`"%s%s%d"`, ownMessage, x.ref, x.part(index))
	item := func(status, content string) string {
		return fmt.Sprintf(`{"id":%s,"type":"message","role":"assistant","status":%q,"content":[%s]}`, id, status, content)
	}
	field, part, more := "text", outputText, `,"logprobs":[]`
	if kind == "refusal" {
		field, part, more = kind, refusalPart, ""
	}
	whole := item("completed", "")
	events := []event{typed("response.output_item.added", `,"output_index":%d,"item":%s`, index, item("in_progress", ""))}
	if text != "" {
		at := fmt.Sprintf(`,"item_id":%s,"output_index":%d,"content_index":0`, id, index)
		whole, events = item("completed", part(text)), append(events,
			typed("response.content_part.added", `%s,"part":%s`, at, part("")),
			typed("response."+kind+".delta", `%s,"delta":%s%s`, at, quote(text), more),
			typed("response."+kind+".done", `%s,%q:%s%s`, at, field, quote(text), more),
			typed("response.content_part.done", `%s,"part":%s`, at, part(text)))
	}
	return whole, append(events, typed("response.output_item.done", `,"output_index":%d,"item":%s`, index, whole))
}

// refusalItems says a refusal in two messages: as text, and as what code looks
// for. Codex drops a whole message that has a refusal in it.
func (x *exchange) refusalItems(first, second int64, text string) (string, []event) {
	if x.joinsRefusal {
		return x.ownItem(first, "refusal", text)
	}
	plain, events := x.ownItem(first, "output_text", text)
	marked, more := x.ownItem(second, "refusal", text)
	return plain + "," + marked, append(events, more...)
}

func (responses) answer(x *exchange, text string) (string, []event) {
	id := quote(x.ownID(ownResponse))
	response := func(status, output string) string {
		return fmt.Sprintf(`{"id":%s,"object":"response","created_at":%d,"status":%q,"model":%s,"output":[%s],"error":null,`+
			`"incomplete_details":null,"instructions":null,"metadata":{},"parallel_tool_calls":true,"tool_choice":"auto","tools":[],`+
			`"usage":{"input_tokens":0,"input_tokens_details":{"cached_tokens":0},"output_tokens":0,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0}}`,
			id, time.Now().Unix(), status, quote(x.request.model), output)
	}
	item, events := x.refusalItems(0, 1, text)
	body := response("completed", item)
	events = append([]event{typed("response.created", `,"response":%s`, response("in_progress", ""))}, events...)
	return body, x.inSequence(append(events, typed("response.completed", `,"response":%s`, body)), true)
}

func (responses) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	if !root.get("output").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "output"`))
	}
	s := newResponsesReply(x)
	if s.checkResponse(root); doc.err == nil {
		doc.fail(s.concludeResponse(root))
	}
	if doc.err != nil || x.ending == goesOn {
		return "", doc.err
	}
	s.showOutput(root)
	return doc.edited(), doc.err
}

func (s *responsesReply) checkResponse(response object) {
	s.metered(response)
	s.firstID = cmp.Or(s.firstID, strings.Clone(response.str("id")))
	for i, v := range response.list("output") {
		s.checkItem(int64(i), response.doc.object(v))
	}
}

// checkItem returns the refusal of an item that is a call, if it has one.
func (s *responsesReply) checkItem(index int64, item object) *refusal {
	if id := item.str("id"); id != "" && id != item.str("call_id") && s.request.stored {
		s.reply.Call(id, "", "")
	}
	k, isCall := clientCall(item)
	switch kind := item.str("type"); {
	case isCall:
		no, checked := s.checked[k]
		if !checked {
			if no = s.check(k); no != nil {
				output := refusedOutput(kind, k.id, no.forModel)
				s.owed, s.last = append(s.owed, output...), s.last || output == nil
			}
			s.checked[k] = no
		}
		return no
	case kind == "reasoning":
		s.reasoned[index+1] = true
	case kind != "message" && !tellsTime(item): // The provider ran a tool of its own.
		item.doc.fail(s.turn.Taint(s.ctx))
	}
	return nil
}

func (s *responsesReply) concludeResponse(response object) error {
	id := response.str("id")
	s.keep(id, s.owed)
	s.last = s.last || response.str("status") == "incomplete" || response.str("status") == "failed"
	return s.conclude(func() string {
		if s.request.kept != "" {
			return with(s.body, "input", array(s.owed))
		} else if s.request.previous != "" && s.request.stored {
			return with(with(s.body, "input", array(s.owed)), "previous_response_id", quote(id))
		}
		input := gjson.Get(s.body, "input")
		items := []string{asUserMessage(input.Raw)}
		if input.Type != gjson.String {
			items = nil
			for _, v := range input.Array() {
				items = append(items, v.Raw)
			}
		}
		output := response.list("output")
		if len(output) < len(s.streamed) {
			output = s.streamed
		}
		for _, v := range output {
			// An id is looked up, which fails for what the provider did not store.
			if s.request.stored || v.Get("encrypted_content").Str != "" {
				items = append(items, v.Raw)
			} else if v.Get("type").Str != "reasoning" {
				items = append(items, without(v.Raw, "id"))
			}
		}
		return with(s.body, "input", array(append(items, s.owed...)))
	})
}

// instead returns the item that stands in for a refused call, if one does, and its events.
func (s *responsesReply) instead(index int64, no *refusal) (string, []event) {
	if s.ending != goesOn {
		text := s.reply.Whole(s.textPart(index, 0), s.words(no))
		if s.ending == refused {
			return s.refusalItems(index, index+1<<30, text) // A stream gives the second the next free index.
		}
		return s.ownItem(index, "output_text", text)
	}
	// The provider refuses reasoning without the call that it led to, so an empty message marks it to be left out.
	if s.reasoned[index] {
		return s.ownItem(index, "", "")
	}
	return "", nil
}

// showOutput edits a response's output to be all that the client gets, or was streamed.
func (s *responsesReply) showOutput(response object) {
	shown, changed := s.carried, s.began > 0
	for i, v := range response.list("output") {
		item := response.doc.object(v)
		raw := s.showItem(int64(i), item)
		if no := s.checkItem(int64(i), item); no != nil {
			raw, _ = s.instead(int64(i), no)
		}
		if changed = changed || raw != v.Raw; raw != "" {
			shown = append(shown, raw)
		}
	}
	if s.ending == goesOn {
		s.carried = shown
	} else if changed && response.get("output").Exists() {
		response.doc.replace(response.get("output"), array(shown))
	}
}

// refusedOutput words the item that answers a refused call, where the API has one for text.
func refusedOutput(kind, id, notice string) []string {
	var rest string
	switch kind {
	case "function_call", "custom_tool_call":
		rest = `"output":` + quote(notice)
	case "apply_patch_call":
		rest = `"status":"failed","output":` + quote(notice)
	case "shell_call":
		rest = `"output":[{"stdout":"","stderr":` + quote(notice) + `,"outcome":{"type":"exit","exit_code":1}}]`
	default:
		return nil
	}
	return []string{fmt.Sprintf(`{"type":"%s_output","call_id":%s,%s}`, kind, quote(id), rest)}
}
