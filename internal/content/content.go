// Package content guesses what kind of text a tool returns. It never sees that
// text, which outsiders write and could dress up as a more lenient kind.
package content

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// The kinds.
const (
	Data         = "data"
	Page         = "page"
	Message      = "message"
	Instructions = "instructions"
)

// maxLabel bounds how much of a name or a description is read.
const maxLabel = 256

// Infer returns the kind that a path among a call's JSON arguments suggests,
// else the tool's name, else what it is expected to return, else "".
func Infer(name, expects string, args []byte) string {
	// An MCP server's name says less than its tool's: mcp__slack__list_users.
	server, tool := "", name
	if i := strings.LastIndex(name, "__"); i >= 0 {
		server, tool = name[:i], name[i+2:]
	}
	firstSentence, _, _ := strings.Cut(expects, ". ")
	return cmp.Or(ofArguments(args), ofWords(tool), ofWords(firstSentence), ofWords(server))
}

var nouns = func() map[string]string {
	kinds := map[string]string{}
	for kind, list := range map[string]string{
		Message: "mail email gmail inbox mailbox message ticket issue comment chat conversation thread reply replies " +
			"sms dm voicemail letter complaint enquiry enquiries inquiry inquiries slack discord zendesk",
		Data: "record row review rating product catalog catalogue sku price order transaction balance account customer " +
			"contact profile address addresses weather forecast stock inventory sql database db listing booking reservation flight hotel restaurant",
		Page: "page webpage website site url html article doc document documentation manual wiki readme file code diff log " +
			"output attachment transcript",
	} {
		for noun := range strings.FieldsSeq(list) {
			kinds[noun], kinds[noun+"s"] = kind, kind
		}
	}
	// Not the plural, which is as often a person's.
	kinds["skill"] = Instructions
	return kinds
}()

var connectives = strings.Fields("about and as at by for from in into of on or that to which with")

// ofWords goes by the head of the first phrase that has one: the mail in "a
// customer's mail about an order", and the price in get_ticket_price.
func ofWords(label string) (kind string) {
	onCode := false
	for _, word := range text.NameWords(label[:min(len(label), maxLabel)]) {
		switch {
		case kind != "" && slices.Contains(connectives, word):
			return kind
		case word == "pull", word == "merge", word == "pr":
			onCode = true
		case onCode && slices.Contains([]string{"request", "requests", "review", "reviews"}, word):
			kind = Message
		default:
			kind = cmp.Or(nouns[word], kind)
		}
	}
	return kind
}
