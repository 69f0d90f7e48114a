package price

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A Bill is all that decides what one call costs, but for its model.
type Bill struct {
	// Tier is the service tier, such as "batch" or "fast".
	Tier string
	// Parts has the attempt that answered, then any others that the call made.
	Parts []Part
	// pinned means that Anthropic kept the call in the United States.
	pinned bool
	// incomplete means that the call used something whose amount was not reported.
	incomplete bool
}

// A Part is what one model used.
type Part struct {
	Model  string // empty for the call's own
	Usage  Usage
	waived bool
}

// Total adds up the parts.
func (b Bill) Total() (total Usage) {
	for _, p := range b.Parts {
		for bucket, n := range p.Usage {
			total[bucket] += n
		}
	}
	return total
}

// ErrNoCounts means that a usage object has no token count under a known name.
var ErrNoCounts = errors.New("the usage has no token counts: send the provider's own usage object, or input_tokens and output_tokens")

// ParseUsage reads the usage object of OpenAI (Chat or Responses), Anthropic,
// Gemini, Bedrock Converse, Pydantic AI or LangChain. The field names tell
// them apart, since one provider's models are served through others' APIs.
// The object may hold what [Facts] adds.
func ParseUsage(data []byte) (Bill, error) {
	if len(data) > 64<<10 {
		return Bill{}, errors.New("the usage is over 64 KiB: send the usage object alone, without the response")
	}
	r := reader{root: gjson.ParseBytes(data)}
	if !gjson.ValidBytes(data) || !r.root.IsObject() {
		return Bill{}, errors.New("the usage is not a JSON object: send the provider's own usage object")
	}
	var t totals
	switch {
	case r.has("promptTokenCount", "candidatesTokenCount", "prompt_token_count", "candidates_token_count"):
		t = r.gemini()
	case r.has("prompt_tokens", "completion_tokens"):
		t = r.chat()
	case r.has("inputTokens", "outputTokens"):
		t = r.converse()
	case !r.has("input_tokens", "output_tokens"):
		return Bill{}, ErrNoCounts
	case r.has("cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation", "iterations"):
		t = r.anthropic()
	default:
		t = r.inclusive()
	}
	t.searches, t.fileSearches = r.searches(), r.count("tool_calls.file_search")
	served := r.root.Get(`iterations.#(type=="fallback_message").model`).Str
	answer := Part{Model: served, Usage: t.split()}
	if refusal := r.root.Get("stop_details"); refusal.Get("type").Str == "refusal" {
		answer.waived = waived(t, refusal.Get("category").Str)
	}
	images, known := r.images()
	parts := slices.Concat([]Part{answer}, r.otherParts(served), images)
	return Bill{Tier: tierOf(r.root), Parts: parts, pinned: r.root.Get("inference_geo").Str == "us", incomplete: !known}, r.err
}

// otherParts reads the iterations that Anthropic's top-level counts leave out:
// compactions, an advisor's calls, and attempts that a model declined.
func (r *reader) otherParts(served string) (parts []Part) {
	iterations, declined := r.root.Get("iterations").Array(), r.root.Get("declined").Array()
	for i, usage := range iterations {
		inner := reader{root: usage}
		t, kind := inner.anthropic(), usage.Get("type").Str
		r.err = cmp.Or(r.err, inner.err)
		part := Part{Model: usage.Get("model").Str, Usage: t.split()}
		switch {
		case kind == "compaction" || kind == "advisor_message":
		case kind != "message" || served == "" || part.Model == served:
			continue
		case i+1 == len(iterations) || iterations[i+1].Get("model").Str != part.Model:
			var category string
			if len(declined) > 0 {
				category, declined = declined[0].Str, declined[1:]
			}
			part.waived = waived(t, category)
		}
		parts = append(parts, part)
	}
	return parts
}

// waived reports whether Anthropic leaves a refusal unbilled.
func waived(t totals, category string) bool {
	return t.output == 0 && !slices.Contains([]string{"bio", "frontier_llm", "reasoning_extraction"}, category)
}

func tierOf(usage gjson.Result) string {
	if usage.Get("speed").Str == "fast" {
		return "fast"
	}
	for _, path := range []string{"service_tier", "serviceTier", "trafficType", "traffic_type"} {
		if name := usage.Get(path).Str; name != "" {
			return strings.TrimPrefix(strings.ToLower(name), "on_demand_")
		}
	}
	// LangChain counts the tokens under their tier's name.
	for _, tier := range []string{"priority", "flex", "fast", "ultrafast"} {
		if usage.Get("input_token_details." + tier).Exists() {
			return tier
		}
	}
	return ""
}

// Cost returns the nano-dollars that a call cost, and the source of the prices
// of the model that answered. It reports false if any part has no known price.
func (ts Tables) Cost(provider, model string, at time.Time, b Bill) (nano int64, source string, ok bool) {
	for _, p := range b.Parts {
		if p.waived && source != "" {
			continue
		}
		l, table := ts.find(provider, cmp.Or(p.Model, model))
		if l == nil {
			return 0, "", false
		}
		rates := l.at(at, b.Tier)
		// Few sources of prices name this fee.
		if p.Usage[FileSearch] > 0 && rates.steps[FileSearch] == nil {
			if listed, _ := Tables(nil).find(provider, cmp.Or(p.Model, model)); listed != nil {
				rates.steps[FileSearch] = listed.at(at, b.Tier).steps[FileSearch]
			}
		}
		cost, ok := rates.cost(p.Usage)
		if !ok {
			return 0, "", false
		}
		if b.pinned && !table.flat {
			searches, _ := rates.cost(Usage{WebSearch: p.Usage[WebSearch]})
			cost += (cost - searches + 5) / 10 // a tenth more for each token
		}
		if !p.waived {
			nano += cost
		}
		source = cmp.Or(source, table.source)
	}
	// Frameworks report zeros when the provider reported nothing.
	if b.Total() == (Usage{}) || b.incomplete || nano > MaxUSD*1e9 {
		return 0, "", false
	}
	return nano, source, true
}
