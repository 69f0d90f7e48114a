package price

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// defaultImageModel is the one that OpenAI's image tool uses unless it is given another.
const defaultImageModel = "gpt-image-2.6-sunburst"

// hostedTools are OpenAI's tools whose calls are counted in a usage's "tool_calls".
var hostedTools = [...]string{"web_search", "file_search", "image_generation"}

// countHosted counts the billed calls in a response's output.
func countHosted(output gjson.Result) (calls [len(hostedTools)]int) {
	for _, item := range output.ForEach {
		for i, tool := range hostedTools {
			// Opening a page is free.
			free := item.Get("status").Str == "failed" || cmp.Or(item.Get("action.type").Str, "search") != "search"
			if item.Get("type").Str == tool+"_call" && !free {
				calls[i]++
			}
		}
	}
	return calls
}

// searches returns how many web searches are billed. The last two counts may hold free ones.
func (r *reader) searches() int64 {
	for _, path := range []string{"server_tool_use.web_search_requests", "prompt_tokens_details.web_search_requests",
		"tool_usage.web_search.num_requests", "web_searches", "details.web_search_requests", "tool_calls.web_search"} {
		if r.has(path) {
			return r.count(path)
		}
	}
	return 0
}

// images returns what OpenAI's image tool used, which is priced as its own
// model. known is false if it made an image and its tokens were not reported.
func (r *reader) images() (parts []Part, known bool) {
	inner := reader{root: r.root.Get("tool_usage.image_gen")}
	t := inner.inclusive()
	if t.imageRead = inner.count("cached_tokens_details.cached_image_tokens"); !inner.has("output_tokens_details") {
		t.imageOutput = t.output
	}
	if r.err = cmp.Or(r.err, inner.err); t.output == 0 {
		return nil, r.count("tool_calls.image_generation") == 0
	}
	return []Part{{Model: cmp.Or(r.root.Get("image_model").Str, defaultImageModel), Usage: t.split()}}, true
}
