package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/adapt"
	"github.com/tollhouse/tollhouse/internal/api"
)

// A guardrailAnswer is the reply to LiteLLM's generic guardrail.
type guardrailAnswer struct {
	Action   string          `json:"action"`
	Reason   string          `json:"blocked_reason,omitempty"`
	Texts    []string        `json:"texts,omitempty"`
	Tools    json.RawMessage `json:"tools,omitempty"`
	Messages json.RawMessage `json:"structured_messages,omitempty"`
}

func blocked(reason string) guardrailAnswer {
	return guardrailAnswer{Action: "BLOCKED", Reason: reason}
}

// liteLLM never reads additional_provider_specific_params, which LiteLLM's own callers can set.
func (g *gateway) liteLLM(w http.ResponseWriter, r *http.Request) {
	body, ok := api.ReadBody(w, r)
	if !ok {
		return
	}
	doc, root := parse(string(body))
	c := &conversation{gateway: g, ctx: r.Context()}
	var answer guardrailAnswer
	var err error
	switch root.str("input_type") {
	case "request":
		answer, err = c.guardRequest(root)
	case "response":
		answer, err = c.guardResponse(root)
	default:
		err = errors.New(`input_type is missing or unknown: send "request" or "response"`)
	}
	if err = cmp.Or(doc.err, err); err != nil {
		api.WriteError(w, http.StatusBadRequest, "invalid_request", err.Error())
		return
	}
	api.WriteJSON(w, http.StatusOK, answer)
}

// forwardedHeader returns a header of the client's, if LiteLLM was told to pass on its value.
func forwardedHeader(root object, name string) string {
	for _, m := range root.child("request_headers").members {
		if strings.EqualFold(m.key, name) && m.value.Str != "[present]" {
			return m.value.Str
		}
	}
	return ""
}

func (c *conversation) identifyCaller(root object, id string, r *request) error {
	data := root.child("request_data")
	caller := "litellm\n" + data.str("user_api_key_hash") + "\n" + data.str("user_api_key_end_user_id")
	thread := forwardedHeader(root, threadHeader)
	return cmp.Or(root.doc.err, c.identify(id, thread, caller, r))
}

func (c *conversation) guardRequest(root object) (guardrailAnswer, error) {
	doc := root.doc
	r := &request{doc: doc, tools: []gjson.Result{root.get("tools")}}
	r.readChat(root.list("structured_messages"))
	texts, inMessages := root.list("texts"), len(r.pieces)
	owners := r.matchTexts(texts, len(root.list("images")))
	if err := c.identifyCaller(root, forwardedHeader(root, conversationHeader), r); err != nil {
		return guardrailAnswer{}, err
	}
	if id := root.str("litellm_call_id"); id != "" {
		c.lines.put(adapt.DigestOf("litellm", id), c.line, len(c.id))
	}
	rejected, err := c.screen(r)
	switch {
	case err != nil:
		return guardrailAnswer{}, err
	case rejected != nil:
		return blocked(rejected.replacement), nil
	case len(doc.edits) == 0:
		return guardrailAnswer{Action: "NONE"}, nil
	}

	answer := guardrailAnswer{Action: "GUARDRAIL_INTERVENED"}
	placed := map[*piece]int{}
	for i, p := range owners {
		text := textOf(texts[i])
		if p != nil && p.replaced {
			if text = p.replacement; placed[p] > 0 {
				text = "[…]" // Providers refuse an empty block.
			}
			placed[p]++
		}
		answer.Texts = append(answer.Texts, text)
	}
	edited := doc.edited()
	if tools := gjson.Get(edited, "tools").Raw; tools != root.get("tools").Raw {
		if tools == "[]" { // which LiteLLM takes for no change
			return blocked("[Tollhouse withheld every tool of this request. Check their definitions.]"), nil
		}
		answer.Tools = json.RawMessage(tools)
	}
	// What LiteLLM left out of texts can be replaced only in the messages themselves.
	if i := slices.IndexFunc(r.pieces, func(p *piece) bool { return p.replaced && placed[p] < len(p.texts) }); i >= 0 {
		// LiteLLM then ignores texts, so one that is in no message would stay.
		stray := slices.ContainsFunc(r.pieces[inMessages:], func(p *piece) bool { return p.replaced })
		if stray || !readsMessages(root.str("litellm_version")) {
			return blocked(r.pieces[i].notice()), nil
		}
		answer.Messages = json.RawMessage(gjson.Get(edited, "structured_messages").Raw)
	}
	return answer, nil
}

// notice is a replacement that holds none of the payload.
func (p *piece) notice() string {
	if p.redacted {
		return "[Tollhouse flagged a message that LiteLLM cannot replace.]"
	}
	return p.replacement
}

// readsMessages reports whether a version of LiteLLM is known to apply the messages that it is sent back.
func readsMessages(version string) bool {
	var numbers []int64
	for part := range strings.SplitSeq(version, ".") {
		numbers = append(numbers, gjson.Parse(part).Int())
	}
	return slices.Compare(numbers, []int64{1, 108}) >= 0
}

// matchTexts finds the piece that each text belongs to, since texts come with
// no roles. One that is in no message becomes a piece of its own.
func (r *request) matchTexts(texts []gjson.Result, images int) []*piece {
	holders := map[string][]*piece{}
	for _, p := range r.pieces {
		for _, text := range p.texts {
			holders[text] = append(holders[text], p)
		}
	}
	bare := len(r.pieces) == 0
	owners := make([]*piece, len(texts))
	for i, v := range texts {
		text := textOf(v)
		if queue := holders[text]; len(queue) > 0 {
			owners[i], holders[text] = queue[0], queue[1:]
		} else if text != "" {
			owners[i] = r.add(&piece{origin: fromOutside, texts: []string{text}, value: v})
			if bare {
				owners[i].origin, owners[i].relayed = fromUser, len(texts) > 1
			}
		}
	}
	if bare && len(r.pieces) > 0 {
		r.pieces[len(r.pieces)-1].unread = slices.Repeat([]string{"image"}, images)
	}
	return owners
}

func (c *conversation) guardResponse(root object) (guardrailAnswer, error) {
	callID := root.str("litellm_call_id")
	known, ok := c.lines.get(adapt.DigestOf("litellm", callID))
	id := cmp.Or(forwardedHeader(root, conversationHeader), known.id)
	if err := c.identifyCaller(root, id, &request{}); err != nil {
		return guardrailAnswer{}, err
	}
	c.adrift = known.adrift || id == ""
	if !ok { // The request went to another server, or was not shown to any.
		if err := c.taint(); err != nil {
			return guardrailAnswer{}, err
		}
	}
	var texts []string
	for _, v := range root.list("texts") {
		texts = append(texts, textOf(v))
	}
	c.wrote(texts...)
	for _, v := range root.list("tool_calls") {
		k, retry := chatCall(root.doc.object(v)), ""
		if callID != "" { // LiteLLM may show one streamed reply several times.
			retry = callID + " " + k.id
		}
		if notice := c.authorize(k, retry); notice != "" {
			return blocked(notice), nil
		}
	}
	return guardrailAnswer{Action: "NONE"}, nil
}
