package price

import (
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Facts gathers what a reply says of its price outside its usage object.
type Facts struct {
	fields     [len(factFields)]string
	declined   []string
	hosted     [len(hostedTools)]int
	imageModel string
}

// factFields maps a place in a reply to its place in the usage. A refusal's
// explanation is left out, since usage is stored.
var factFields = [...][2]string{
	{"service_tier", "service_tier"}, {"tool_usage", "tool_usage"},
	{"stop_details.type", "stop_details.type"}, {"stop_details.category", "stop_details.category"},
}

// Note reads a whole reply, or a stream's chunk, message, content block or delta.
func (f *Facts) Note(reply gjson.Result) {
	for i, field := range factFields {
		if v := reply.Get(field[0]); v.Type != gjson.Null {
			f.fields[i] = v.Raw
		}
	}
	if output := reply.Get("output"); output.IsArray() {
		f.hosted = countHosted(output)
		f.imageModel = strings.Clone(reply.Get(`tools.#(type=="image_generation").model`).Str)
	}
	for _, block := range append(reply.Get(`content.#(type=="fallback")#`).Array(), reply) {
		if block.Get("type").Str == "fallback" {
			f.declined = append(f.declined, block.Get("trigger.category").Str)
		}
	}
}

// Into returns a usage object with the facts in it, for [ParseUsage].
func (f *Facts) Into(usage string) string {
	if usage == "" {
		return ""
	}
	// Setting fails only for a bad path, and these are fixed.
	for i, value := range f.fields {
		if value != "" {
			usage, _ = sjson.SetRaw(usage, factFields[i][1], value)
		}
	}
	for i, n := range f.hosted {
		if n > 0 {
			usage, _ = sjson.Set(usage, "tool_calls."+hostedTools[i], n)
		}
	}
	if f.imageModel != "" {
		usage, _ = sjson.Set(usage, "image_model", f.imageModel)
	}
	if f.declined != nil {
		usage, _ = sjson.Set(usage, "declined", f.declined)
	}
	return usage
}
