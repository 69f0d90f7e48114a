package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// unshown fails if a request offers a tool with rules whose calls LiteLLM shows to no guardrail.
func (c *conversation) unshown(tools []gjson.Result) error {
	for _, tool := range tools {
		kind := tool.Get("type").Str
		name := map[string]string{"custom": tool.Get("custom.name").Str, "apply_patch": kind, "computer": kind, "computer_use_preview": "computer"}[kind]
		if name != "" && c.fw.Policy().Enforces(name) {
			return fmt.Errorf("LiteLLM does not show calls of %.128s to a guardrail, so its rules cannot hold: leave that tool out, or use Tollhouse's gateway", name)
		}
	}
	return nil
}

// liteLLMOffer reads tools as LiteLLM shows them. It makes a free-form tool of
// the Responses API into a function, which only a set phrase tells apart.
func (c *conversation) liteLLMOffer(tools []gjson.Result) offer {
	if len(c.fw.Policy().Actions) == 0 {
		return offer{}
	}
	o := offer{map[string]bool{}, map[string][]string{}}
	for _, tool := range tools {
		f := tool.Get("function")
		name := strings.Clone(f.Get("name").Str)
		if o.names[name] = true; f.Get("parameters.properties.content.description").Str == "The "+name+" content following the specified format" {
			o.within[name] = c.ruledIn(codeName, f.Get("description").Str)
		}
	}
	return o
}

// asMade returns a call as the model made it. LiteLLM joins a namespace to a
// tool's name in the request, and leaves it out of the call.
func (c *conversation) asMade(k call) (call, error) {
	_, freeForm := c.offered.within[k.tool]
	if k.freeForm = k.freeForm || freeForm; c.offered.names[k.tool] {
		return k, nil
	}
	var names []string
	for name := range c.offered.names {
		if namespace, ok := strings.CutSuffix(name, "__"+k.tool); ok {
			names = append(names, toolName(namespace, k.tool))
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > 1 && slices.ContainsFunc(names, c.fw.Policy().Enforces) {
		return k, fmt.Errorf("LiteLLM does not say which of the tools named %.128s was called, and one has rules: use Tollhouse's gateway", k.tool)
	} else if len(names) > 0 {
		k.tool = names[0]
	}
	return k, nil
}
