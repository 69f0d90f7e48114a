package gateway

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/turn"
	"github.com/tollhouse/tollhouse/internal/turn/notice"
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
	c := &conversation{gateway: g, ctx: r.Context(), client: readCaller(root)}
	var answer guardrailAnswer
	var err error
	switch root.str("input_type") {
	case "request":
		answer, err = c.guardRequest(root)
	case "response":
		answer, err = c.guardResponse(root)
	default:
		err = cmp.Or(doc.err, errors.New(`input_type is missing or unknown: send "request" or "response"`))
		api.WriteError(w, http.StatusBadRequest, "invalid_request", err.Error())
		return
	}
	// LiteLLM drops the body of an error, and can be set to pass the request after one.
	if err = cmp.Or(doc.err, err); err != nil {
		answer = blocked(asFailure(err).Error())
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

func readCaller(root object) sender {
	data := root.child("request_data")
	who := readSender(func(name string) string { return forwardedHeader(root, name) }, data.str("user_api_key_hash"))
	// LiteLLM shows that a header was sent, even if it keeps the value back.
	who.coder = slices.ContainsFunc(root.child("request_headers").members, func(m member) bool {
		return slices.Contains(coderHeaders, http.CanonicalHeaderKey(m.key))
	})
	who.user = data.str("user_api_key_end_user_id")
	return who
}

func liteLLMKey(parts ...string) linkKey {
	return linkKey{Digest: turn.DigestOf(append(parts, "litellm")...)}
}

func (c *conversation) guardRequest(root object) (guardrailAnswer, error) {
	doc := root.doc
	r := &request{doc: doc, coder: c.client.coder}
	r.addTools(root.get("tools"))
	r.readChat(root.list("structured_messages"))
	texts, inMessages := root.list("texts"), len(r.parts)
	owners := r.matchTexts(texts, root.list("images"))
	r.starts = nil // No later body will begin as this one does.
	_, err := r.done()
	if err = cmp.Or(err, c.identify(r), c.unshown(root.list("tools"))); err != nil {
		return guardrailAnswer{}, err
	}
	rejection, err := c.screen(r)
	c.offered = c.liteLLMOffer(root.list("tools"))
	if id := root.str("litellm_call_id"); id != "" {
		c.setLink(liteLLMKey(id), link{line: c.line})
		c.asked.put(liteLLMKey(id).Digest, asked{c.followed, c.head, c.offered}, 256+32*len(c.offered.names))
	}
	switch {
	case err != nil:
		return guardrailAnswer{}, err
	case rejection != "":
		return blocked(rejection), nil
	case len(doc.edits) == 0:
		return guardrailAnswer{Action: "NONE"}, nil
	}

	answer := guardrailAnswer{Action: "GUARDRAIL_INTERVENED"}
	placed := map[*part]int{}
	for i, p := range owners {
		text := textOf(texts[i])
		if p != nil && p.change != nil {
			if text = p.change.Text; placed[p] > 0 {
				text = "[…]" // Providers refuse an empty block.
			}
			placed[p]++
		}
		answer.Texts = append(answer.Texts, text)
	}
	edited := doc.edited()
	if tools := gjson.Get(edited, "tools").Raw; tools != root.get("tools").Raw {
		if tools == "[]" { // which LiteLLM takes for no change
			return blocked(notice.AllDefinitions), nil
		}
		answer.Tools = json.RawMessage(tools)
	}
	// What LiteLLM left out of texts can be replaced only in the messages themselves.
	if i := slices.IndexFunc(r.parts, func(p *part) bool {
		return p.change != nil && (placed[p] < len(p.texts) || len(p.change.KeepFiles) < len(p.Files))
	}); i >= 0 {
		// LiteLLM then ignores texts, so one that is in no message would stay.
		stray := slices.ContainsFunc(r.parts[inMessages:], func(p *part) bool { return p.change != nil })
		if stray || !readsMessages(root.str("litellm_version")) {
			return blocked(r.parts[i].notice()), nil
		}
		answer.Messages = json.RawMessage(gjson.Get(edited, "structured_messages").Raw)
	}
	return answer, nil
}

// notice is a replacement that holds none of the payload.
func (p *part) notice() string {
	if p.change.Partial {
		return notice.Irreplaceable
	}
	return p.change.Text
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
func (r *request) matchTexts(texts, images []gjson.Result) []*part {
	holders := map[string][]*part{}
	for _, p := range r.parts {
		for _, text := range p.texts {
			holders[text] = append(holders[text], p)
		}
	}
	bare := len(r.parts) == 0
	owners := make([]*part, len(texts))
	for i, v := range texts {
		text := textOf(v)
		if queue := holders[text]; len(queue) > 0 {
			owners[i], holders[text] = queue[0], queue[1:]
		} else if text != "" {
			owners[i] = r.add(&part{Piece: turn.Piece{Role: turn.Outside}, texts: []string{text}, value: v})
			if bare && len(texts) == 1 {
				owners[i].Role = turn.User
			} else if bare { // Any of them may be someone else's.
				owners[i].Role, owners[i].New = turn.Agent, i == len(texts)-1
			}
		}
	}
	if bare && len(r.parts) > 0 {
		last := r.parts[len(r.parts)-1]
		for _, url := range images {
			last.Files = append(last.Files, turn.Linked("", "image", textOf(url)))
		}
	}
	return owners
}

// asked is what a response needs of its request, beyond the line.
type asked struct {
	followed bool
	head     head
	offered  offer
}

func (c *conversation) guardResponse(root object) (guardrailAnswer, error) {
	callID := root.str("litellm_call_id")
	known, ok := c.link(c.ctx, liteLLMKey(callID))
	named := c.client.id != ""
	c.client.id = cmp.Or(c.client.id, known.ID)
	if err := cmp.Or(root.doc.err, c.identify(&request{})); err != nil {
		return guardrailAnswer{}, err
	}
	if before, _ := c.asked.get(liteLLMKey(callID).Digest); ok && known.ID == c.line.ID {
		c.line, c.followed, c.head, c.offered = known.line, before.followed, before.head, before.offered
		c.open()
	} else if c.line.Adrift = !named; !ok { // The request was not shown to any server on this ledger.
		if err := c.turn.Taint(c.ctx); err != nil {
			return guardrailAnswer{}, err
		}
	}

	reply, changed := c.turn.Reply(), false
	for i, v := range root.list("texts") {
		changed = reply.Whole(int64(i), textOf(v)) != textOf(v) || changed
	}
	// LiteLLM ignores a new text for a streamed reply, and does not say which replies are streamed.
	if changed {
		c.end(reply, nil)
		return blocked(notice.Unmaskable), nil
	}
	var calls []call
	asShown := map[string]call{} // by id, the calls that a history will hold in another form
	for _, v := range root.list("tool_calls") {
		shown := chatCall(root.doc.object(v))
		k, err := c.asMade(shown)
		if err != nil {
			return guardrailAnswer{}, err
		}
		if calls = append(calls, k); k != shown {
			asShown[k.id] = shown
		}
	}
	if root.doc.err != nil {
		return guardrailAnswer{}, root.doc.err
	}
	// LiteLLM may show one streamed reply several times, and may have sent the calls that passed before.
	var unsent []turn.Call
	for _, k := range calls {
		passed, no := c.authorize(k, cmp.Or(callID, rand.Text())+" "+k.id)
		if no != nil {
			c.giveBack(unsent)
			c.turn.Vouch(turn.Piece{Role: turn.Assistant, Text: no.forUser})
			return blocked(no.forUser), nil
		}
		if _, shown := c.link(c.ctx, liteLLMKey(passed.RequestID, "shown")); !shown {
			unsent = append(unsent, passed)
		}
	}
	for _, k := range unsent {
		if shown, ok := asShown[k.ID]; ok {
			k.Tool, k.Args = shown.tool, shown.arguments()
		}
		c.setLink(liteLLMKey(k.RequestID, "shown"), link{line: c.line})
		reply.Call(k.ID, k.Tool, k.Args)
		c.await(k.ID)
	}
	c.end(reply, unsent)
	return guardrailAnswer{Action: "NONE"}, nil
}
