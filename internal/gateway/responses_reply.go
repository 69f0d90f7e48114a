package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tollhouse/tollhouse/internal/adapt"
)

// A responsesReply checks one response, whole or streamed. A stream shows each
// call twice: in its own events, and in the response that ends it.
type responsesReply struct {
	*exchange
	hold
	notices  map[call]string
	owed     []string
	sequence int64 // of the next event
}

func newResponsesReply(x *exchange) *responsesReply {
	return &responsesReply{exchange: x, notices: map[call]string{}}
}

func outputText(text string) string {
	return `{"type":"output_text","text":` + quote(text) + `,"annotations":[],"logprobs":[]}`
}

func (x *exchange) messageItem(index int64, status, content string) string {
	return fmt.Sprintf(`{"id":"%s%s%d","type":"message","role":"assistant","status":%q,"content":[%s]}`, ownMessage, x.ref, index, status, content)
}

func (x *exchange) messageItemEvents(index int64, text string) []event {
	at := fmt.Sprintf(`,"item_id":"%s%s%d","output_index":%[3]d,"content_index":0`, ownMessage, x.ref, index)
	return []event{
		typed("response.output_item.added", `,"output_index":%d,"item":%s`, index, x.messageItem(index, "in_progress", "")),
		typed("response.content_part.added", `%s,"part":%s`, at, outputText("")),
		typed("response.output_text.delta", `%s,"delta":%s,"logprobs":[]`, at, quote(text)),
		typed("response.output_text.done", `%s,"text":%s,"logprobs":[]`, at, quote(text)),
		typed("response.content_part.done", `%s,"part":%s`, at, outputText(text)),
		typed("response.output_item.done", `,"output_index":%d,"item":%s`, index, x.messageItem(index, "completed", outputText(text))),
	}
}

func (responses) answer(x *exchange, text string) (string, []event) {
	// The id holds that of the provider's last response, from which the client will go on.
	before := x.request.previous
	if rest, ok := strings.CutPrefix(before, ownResponse); ok {
		_, before, _ = strings.Cut(rest, "_")
	}
	id := ownResponse + x.ref + "_" + before
	s := newResponsesReply(x)
	known, _ := x.stored.get(adapt.DigestOf(x.request.previous))
	s.owed = known.owed
	s.keep(id)

	response := func(status, output string) string {
		return fmt.Sprintf(`{"id":%s,"object":"response","created_at":%d,"status":%q,"model":%s,"output":[%s],"error":null,`+
			`"incomplete_details":null,"instructions":null,"metadata":{},"parallel_tool_calls":true,"tool_choice":"auto","tools":[],`+
			`"usage":{"input_tokens":0,"input_tokens_details":{"cached_tokens":0},"output_tokens":0,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0}}`,
			quote(id), time.Now().Unix(), status, quote(x.request.model), output)
	}
	body := response("completed", x.messageItem(0, "completed", outputText(text)))
	events := append([]event{typed("response.created", `,"response":%s`, response("in_progress", ""))}, x.messageItemEvents(0, text)...)
	return body, s.number(append(events, typed("response.completed", `,"response":%s`, body)))
}

func (responses) reply(x *exchange, body string) (string, error) {
	doc, root := parse(body)
	if !root.get("output").IsArray() && !present(root.get("error")) {
		doc.fail(errors.New(`it has no "output"`))
	}
	newResponsesReply(x).checkResponse(root)
	return doc.edited(), doc.err
}

func (s *responsesReply) checkResponse(response object) {
	s.metered(response)
	for i, v := range response.list("output") {
		if notice := s.checkItem(response.doc.object(v)); notice != "" {
			response.doc.replace(v, s.messageItem(int64(i), "completed", outputText(notice)))
		}
	}
	s.keep(response.str("id"))
	s.keep(s.request.kept)
}

func (s *responsesReply) keep(id string) {
	if id != "" {
		s.stored.put(adapt.DigestOf(id), stored{s.line, s.owed}, len(s.id)+len(strings.Join(s.owed, "")))
	}
}

// checkItem returns the notice that stands in for a refused call, or "".
func (s *responsesReply) checkItem(item object) string {
	if id := item.str("id"); id != "" && id != item.str("call_id") {
		s.calls.put(s.key("call", id), call{}, 0)
	}
	k, isCall := clientCall(item)
	switch kind := item.str("type"); {
	case isCall:
		notice, checked := s.notices[k]
		if !checked {
			if notice = s.check(k); notice != "" {
				s.wrote(notice)
				s.owed = append(s.owed, refusedOutput(kind, k.id, notice)...)
			}
			s.notices[k] = notice
		}
		return notice
	case kind == "message":
		var p piece
		p.readInner(item, 0)
		s.wrote(p.texts...)
	case kind != "reasoning": // The provider ran a tool of its own.
		item.doc.fail(s.taint())
	}
	return ""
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

func (responses) stream(x *exchange) filter { return newResponsesReply(x) }

func (s *responsesReply) ended() {}

// failed has the documented fields of an error event, and the one on which the SDKs raise.
func (s *responsesReply) failed(f *failure) event {
	body := openAIError(f)
	return typed("error", `,"code":%q,"message":%s,"param":null,"sequence_number":%d,%s`, f.code, quote(f.Error()), s.sequence, body[1:len(body)-1])
}

func (s *responsesReply) next(e event) ([]event, error) {
	doc, root := parse(e.Data)
	kind, index := cmp.Or(root.str("type"), e.Name), root.get("output_index")
	var of *heldCall
	if index.Exists() {
		of = s.open[index.Int()]
	}
	switch kind {
	case "response.output_item.added":
		if k, ok := clientCall(root.child("item")); ok {
			doc.fail(s.start(index.Int(), k))
			of = s.open[index.Int()]
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if of == nil {
			return nil, errors.New("a tool's input comes outside its item")
		}
		of.parts.WriteString(root.str("delta"))
	case "response.function_call_arguments.done", "response.custom_tool_call_input.done":
		whole := cmp.Or(root.str("arguments"), root.str("input"))
		if of == nil || of.parts.Len() > 0 && of.parts.String() != whole {
			return nil, errors.New("a tool's input differs from its parts")
		}
		of.parts.Reset()
		of.parts.WriteString(whole)
	case "response.output_item.done":
		item := root.child("item")
		k, _ := clientCall(item)
		// Clients take a call from its parts or from its end, so the two must agree.
		if of != nil && (cmp.Or(of.tool, k.tool) != k.tool || of.parts.Len() > 0 && of.parts.String() != k.args) {
			return nil, errors.New("a tool call differs from its parts")
		}
		if notice := s.checkItem(item); notice != "" {
			of = cmp.Or(of, &heldCall{})
			of.instead = s.messageItemEvents(index.Int(), notice)
		}
		delete(s.open, index.Int())
	case "response.completed", "response.incomplete":
		s.complete = true
		s.abandon()
	case "response.failed", "error":
		s.fault = "upstream_error"
		s.abandon()
	}
	if response := root.child("response"); response.IsObject() {
		s.checkResponse(response)
	}
	if doc.err != nil {
		return nil, doc.err
	}
	e.Data = doc.edited()
	out, err := s.add(e, of)
	return s.number(out), err
}

// number keeps sequence numbers in step once events have been swapped for others.
func (s *responsesReply) number(events []event) []event {
	for i := range events {
		if s.refused > 0 || !s.opened {
			events[i].Data = with(events[i].Data, "sequence_number", strconv.FormatInt(s.sequence, 10))
		}
		s.sequence++
	}
	return events
}
