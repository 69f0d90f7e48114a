package gateway

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/turn"
)

// logprobs holds the log probabilities of a text's latest tokens. They spell it
// out, so they wait while some of it is held back, and end where it is changed.
type logprobs []string

// pass takes in a list that came with a part of a reply, and returns the list that may go now.
func (held *logprobs) pass(list gjson.Result, reply *turn.Reply, part int64) string {
	for _, token := range list.Array() {
		*held = append(*held, token.Raw)
	}
	if len(*held) == 0 {
		return "[]"
	}
	free := *held
	switch written, shown := reply.Texts(part); {
	case written == shown:
		*held = nil
		return array(free)
	case !strings.HasPrefix(written, shown):
		*held = nil
	}
	return "[]"
}

// chatLogprobs are those of one choice.
type chatLogprobs struct{ content, refusal logprobs }

// show edits a choice whose text has been filtered, and reports whether it then has any.
func (held *chatLogprobs) show(reply *turn.Reply, index int64, choice object) bool {
	given := choice.get("logprobs")
	if !given.IsObject() && len(held.content)+len(held.refusal) == 0 {
		return false
	}
	shown, found := given.Raw, false
	if !given.IsObject() {
		shown = "{}"
	}
	set := func(field string, held *logprobs, part int64) {
		list := given.Get(field)
		if free := held.pass(list, reply, part); free != "[]" || list.IsArray() {
			shown, found = with(shown, field, free), found || free != "[]"
		}
	}
	set("content", &held.content, index)
	set("refusal", &held.refusal, refusalOf(index))
	choice.set("logprobs", shown)
	return found
}
