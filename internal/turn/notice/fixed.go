package notice

import (
	"cmp"
	"fmt"
	"strings"
)

// These stand in for a tool's definition, or for what its server said.
const (
	Description    = "[Tollhouse withheld this tool's description.]"
	Definition     = "[Tollhouse withheld a tool's definition.]"
	Notes          = "[Tollhouse withheld a part of the client's notes.]"
	Unmaskable     = "[Tollhouse withheld this reply: it holds a credential, personal data or a link that could carry data out. Ask again without it.]"
	AllDefinitions = "[Tollhouse withheld every tool of this request. Check their definitions.]"
	ServerAnswer   = "[Tollhouse withheld the server's answer.]"
	ServerRequest  = "Tollhouse withheld this request from the client."
	ErrorText      = "[Tollhouse withheld the text of this error.]"
	Irreplaceable  = "[Tollhouse flagged a message that LiteLLM cannot replace.]"
)

const stopped = "[Tollhouse stopped this call, so the tool did not run. "

// These answer a call that did not run.
const (
	HiddenTool      = "[Tollhouse hid this tool because of its definition. The tool did not run.]"
	RefusalWithheld = "[Tollhouse withheld the reason why this call was refused. The tool did not run.]"
	Unchecked       = stopped + "It could not be checked.]"
)

// CallStopped answers a call that was refused. No sentence may quote its arguments.
func CallStopped(sentences ...string) string { return stopped + strings.Join(sentences, " ") + "]" }

// CallRefused tells a person, in place of an answer, of a call that the model could not do without.
func CallRefused(tool, reason string) string {
	return strings.TrimSpace(fmt.Sprintf("[Tollhouse stopped the model's call to %.128s, which did not run. %s", tool, reason)) + "]"
}

// MessageWithheld stands in for text that no tool returned.
func MessageWithheld(category string, unscreened bool) string {
	if unscreened {
		return "[Tollhouse could not screen this message, so it is withheld. Go on without it.]"
	}
	return "[Tollhouse withheld this message (" + cmp.Or(category, "blocked") + "). Go on without it.]"
}
