package price

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestBills(t *testing.T) {
	own := func(input, output, read float64) Rates {
		var r Rates
		for b, usd := range map[Bucket]float64{Input: input, Output: output, CacheRead: read} {
			must(0, r.Set(b, 0, usd))
		}
		return r
	}
	ts := Tables{NewTable("policy", map[string]Rates{"ten": own(1, 10, 1), "four": own(1, 4, 0.1), "gpt-4o": own(1, 10, 1)})}
	const (
		chat  = `"prompt_tokens":1000,"completion_tokens":100`
		plain = `"input_tokens":1000,"output_tokens":100`
		drawn = `"tool_usage":{"image_gen":{"input_tokens":800,"input_tokens_details":{"image_tokens":700,"text_tokens":100},"output_tokens":4000,
			"cached_tokens":200,"cached_tokens_details":{"cached_image_tokens":200}}}`
		messages = `"input_tokens":1000,"output_tokens":100,"cache_read_input_tokens":0`
		answered = `{"type":"fallback_message","model":"claude-opus-4-8",` + messages + `}]`
		silent   = `,"iterations":[{"type":"message","model":"claude-fable-5","input_tokens":500,"output_tokens":0},` + answered
	)
	for name, c := range map[string]struct {
		model, usage string
		reply        []string
		usd          string
	}{
		"thinking only in the total":   {"gemini-2.5-flash", chat + `,"total_tokens":3100`, nil, "0.00555"},
		"reasoning beside the output":  {"ten", `"input_tokens":1000,"output_tokens":500,"total_tokens":1800,"output_token_details":{"reasoning":300}`, nil, "0.009"},
		"the cache beside the input":   {"four", chat + `,"total_tokens":1600,"cache_read_input_tokens":500`, nil, "0.00145"},
		"the cache at the top level":   {"four", `"prompt_tokens":10000,"completion_tokens":100,"cached_tokens":9000`, nil, "0.0023"},
		"the default tier":             {"gpt-5", chat, []string{`{"service_tier":"default"}`}, "0.00225"},
		"priority":                     {"gpt-5", chat, []string{`{"service_tier":"priority"}`, `{"service_tier":null}`}, "0.0045"},
		"flex":                         {"gpt-5", chat + `,"service_tier":"flex"`, nil, "0.001125"},
		"LangChain's priority":         {"gpt-5", `"input_tokens":1000,"output_tokens":100,"input_token_details":{"priority":1000}`, nil, "0.0045"},
		"batch":                        {"claude-opus-5-6", messages + `,"service_tier":"batch"`, nil, "0.003"},
		"fast":                         {"claude-opus-5-6", messages + `,"service_tier":"standard","speed":"fast"`, nil, "0.012"},
		"Anthropic's priority":         {"claude-opus-5-6", messages + `,"service_tier":"priority"`, nil, "0.006"},
		"kept in the United States":    {"claude-opus-5-6", messages + `,"inference_geo":"us","server_tool_use":{"web_search_requests":1}`, nil, "0.0166"},
		"the user's price at any tier": {"four", messages + `,"inference_geo":"us","speed":"fast"`, nil, "0.0014"},
		"twelve hours in the cache": {"gpt-6.2-sol", `"input_tokens":3000,"output_tokens":0,"input_tokens_details":{"cache_write_tokens":3000,
			"cache_write_tokens_details":{"ttl_30m_tokens":1000,"ttl_12h_tokens":2000}}`, nil, "0.0125"},
		"OpenAI's searches": {"gpt-5", `"input_tokens":1000,"output_tokens":100`, []string{`{"tool_usage":{"web_search":{"num_requests":3}}}`}, "0.03225"},
		"searches that only the output shows": {"gpt-5", plain, []string{`{"output":[{"type":"web_search_call","action":{"type":"search"}},
			{"type":"web_search_call","action":{"type":"open_page"}},{"type":"web_search_call","status":"failed"},{"type":"file_search_call"}]}`}, "0.01475"},
		"a search that was free":             {"gpt-5", plain, []string{`{"tool_usage":{"web_search":{"num_requests":0}},"output":[{"type":"web_search_call"}]}`}, "0.00225"},
		"Gemini's one fee for three queries": {"gemini-3.5-flash", `"input_tokens":0,"web_searches":1,"details":{"web_search_requests":3}`, nil, "0.014"},
		"a file search at the user's prices": {"gpt-4o", plain + `,"tool_calls":{"file_search":2}`, nil, "0.007"},
		"OpenAI's image tool":                {"gpt-5", plain, []string{`{"output":[{"type":"image_generation_call"}],` + drawn + `}`}, "0.12715"},
		"the image model that was named":     {"gpt-5", plain, []string{`{"output":[],"tools":[{"type":"image_generation","model":"gpt-image-1"}],` + drawn + `}`}, "0.16825"},
		"an image tool that did not run":     {"gpt-5", plain, []string{`{"output":[],"tool_usage":{"image_gen":{"input_tokens":0,"output_tokens":0}}}`}, "0.00225"},
		"a generated image":                  {"gemini-2.5-flash-image", `"promptTokenCount":100,"candidatesTokenCount":1290,"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":1290}]`, nil, "0.03873"},
		"an advisor":                         {"claude-haiku-4-5", messages + `,"iterations":[{"type":"advisor_message","model":"claude-opus-4-8",` + messages + `}]`, nil, "0.009"},
		"a fallback in mid-stream": {"claude-fable-5", messages + `,"iterations":[{"type":"message","model":"claude-fable-5","input_tokens":500,"output_tokens":20},` + answered,
			[]string{`{"type":"fallback","trigger":{"category":"cyber"}}`}, "0.0135"},
		"a fallback after a free refusal":   {"claude-fable-5", messages + silent, []string{`{"content":[{"type":"fallback","trigger":{"category":"cyber"}}]}`}, "0.0075"},
		"a fallback after a billed refusal": {"claude-fable-5", messages + silent, []string{`{"content":[{"type":"fallback","trigger":{"category":"bio"}}]}`}, "0.0125"},
		"a free refusal":                    {"claude-fable-5", `"input_tokens":1000,"output_tokens":0`, []string{`{"stop_details":{"type":"refusal","category":null}}`}, "0"},
		"a billed refusal":                  {"claude-fable-5", `"input_tokens":1000,"output_tokens":0`, []string{`{"stop_details":{"type":"refusal","category":"bio"}}`}, "0.01"},
	} {
		t.Run(name, func(t *testing.T) {
			var facts Facts
			for _, reply := range c.reply {
				facts.Note(gjson.Parse(reply))
			}
			wantBill(t, ts, "", c.model, checked, must(ParseUsage([]byte(facts.Into("{"+c.usage+"}")))), c.usd)
		})
	}
}

func TestAPartWithNoPriceMakesTheCallUnknown(t *testing.T) {
	for _, part := range []string{`"iterations":[{"type":"advisor_message","model":"mystery","input_tokens":9}]`, `"tool_calls":{"image_generation":1}`} {
		if nano, _, ok := Tables(nil).Cost("", "gpt-5", checked, must(ParseUsage([]byte(`{"input_tokens":9,`+part+"}")))); ok {
			t.Errorf("with %s it costs %d", part, nano)
		}
	}
}

func TestTiersInPriceFiles(t *testing.T) {
	for content, want := range map[string]map[string]string{
		`{"m": {"input_cost_per_token": 1e-6, "input_cost_per_token_batches": 5e-7, "input_cost_per_token_priority": 2e-6,
			"input_cost_per_token_above_200k_tokens_priority": 3e-6}}`: {"": "1", "batch": "0.5", "priority": "3", "fast": "3", "flex": "1"},
		`{"m": {"input_cost_per_token": 1e-6, "provider_specific_entry": {"fast": 6}}}`: {"fast": "6", "priority": "1"},
		`[{"id": "p", "models": [{"id": "m", "prices": {"input_mtok": 1}, "price_variants": [
			{"when": {"processing": "batch"}, "constraint": {"start_date": "2100-01-01"}, "prices": {"input_mtok": 9}},
			{"when": {"processing": "batch"}, "prices": {"input_mtok": 0.5}},
			{"when": {"speed": "fast"}, "prices": {"input_mtok": 2}}]}]}]`: {"": "1", "batch": "0.5", "fast": "2"},
	} {
		for tier, usd := range want {
			wantBill(t, must(load(t, content)), "p", "m", checked, Bill{Tier: tier, Parts: []Part{{Usage: Usage{Input: 1e6}}}}, usd)
		}
	}
}
