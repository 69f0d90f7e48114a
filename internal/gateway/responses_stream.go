package gateway

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
)

func (responses) stream(x *exchange) filter { return newResponsesReply(x) }

func (s *responsesReply) ended() ([]event, error) { return nil, nil }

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
	response, wanted := root.child("response"), true
	if response.IsObject() {
		s.checkResponse(response)
	}
	if kind == "response.completed" || kind == "response.incomplete" || strings.HasSuffix(kind, ".done") {
		s.releaseText(index)
	}
	s.showEvent(kind, root)
	switch kind {
	case "response.created", "response.in_progress", "response.queued":
		wanted = s.began == 0
	case "response.output_item.added":
		if k, ok := clientCall(root.child("item")); ok {
			doc.fail(s.start(index.Int(), k))
			of = s.open[index.Int()]
		} else if item := root.child("item"); item.Exists() {
			doc.replace(item.Result, s.showItem(index.Int(), item))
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
		of = s.finishItem(index.Int(), root.child("item"), of)
	case "response.completed", "response.incomplete":
		s.complete = true
		if s.abandon(); doc.err == nil {
			doc.fail(s.concludeResponse(response))
		}
		wanted = s.ending != goesOn
	case "response.failed", "error":
		s.fault, s.ending = "upstream_error", cmp.Or(s.ending, answered)
		s.abandon()
	}
	if response.IsObject() && doc.err == nil {
		s.showOutput(response)
	}
	if max(s.reply.Len()+s.reply.Reasoning().Len(), s.streamedSize) > maxReply {
		doc.fail(errors.New("it is past 64 MiB"))
	}
	if doc.err != nil {
		return nil, doc.err
	}
	if e.Data = doc.edited(); wanted {
		s.add(e, of)
	}
	out, err := s.free(s.inDoubt())
	s.respliced = s.respliced || s.began > 0 || len(s.refusals) > 0
	for i := range out {
		s.renumber(&out[i], "output_index", false)
	}
	return s.inSequence(out, s.respliced), err
}

// finishItem takes in an item that is whole, and returns the call whose event that is.
func (s *responsesReply) finishItem(index int64, item object, of *heldCall) *heldCall {
	// Clients take a call from its parts or from its end, so the two must agree.
	if k, _ := clientCall(item); of != nil && (cmp.Or(of.tool, k.tool) != k.tool || of.parts.Len() > 0 && of.parts.String() != k.args) {
		item.doc.fail(errors.New("a tool call differs from its parts"))
		return of
	}
	delete(s.open, index)
	s.streamed, s.streamedSize = append(s.streamed, item.Result), s.streamedSize+len(item.Raw)
	if no := s.checkItem(index, item); no != nil {
		of = cmp.Or(of, &heldCall{})
		of.instead = func() []event {
			_, events := s.instead(index, no)
			return events
		}
	} else if shown := s.showItem(index, item); shown != item.Raw {
		item.doc.replace(item.Result, shown)
	}
	return of
}

// inSequence counts events, and numbers them afresh if some were swapped for others.
func (n *numbering) inSequence(events []event, afresh bool) []event {
	for i := range events {
		if afresh {
			events[i].Data = with(events[i].Data, "sequence_number", strconv.FormatInt(n.sequence, 10))
		}
		n.sequence++
	}
	return events
}
