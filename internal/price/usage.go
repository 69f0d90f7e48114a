// Package price turns a provider's usage object into token buckets that never
// overlap, and those into nano-dollars.
package price

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tidwall/gjson"
)

// A Bucket is one kind of thing that is charged for. Each token is in one.
type Bucket int

// The buckets.
const (
	Input        Bucket = iota // neither cached nor audio
	CacheRead                  // not audio
	CacheWrite                 // kept for the default time
	CacheWrite1h               // kept for an hour
	AudioInput                 // not cached
	AudioCacheRead
	Output // neither reasoning nor audio
	Reasoning
	AudioOutput
	WebSearch // searches, not tokens
	buckets
)

// Usage is the count in each bucket.
type Usage [buckets]int64

// MaxCount bounds each count, so that no sum overflows.
const MaxCount = 1e12

func (u Usage) prompt() (total int64) {
	for _, n := range u[:Output] {
		total += n
	}
	return total
}

// ErrNoCounts means that a usage object has no token count under a known name.
var ErrNoCounts = errors.New("the usage has no token counts: send the provider's own usage object, or input_tokens and output_tokens")

// ParseUsage reads the usage object of OpenAI (Chat or Responses), Anthropic,
// Gemini, Bedrock Converse, Pydantic AI or LangChain. The field names tell
// them apart, since one provider's models are served through others' APIs.
func ParseUsage(data []byte) (Usage, error) {
	if len(data) > 64<<10 {
		return Usage{}, errors.New("the usage is over 64 KiB: send the usage object alone, without the response")
	}
	r := reader{root: gjson.ParseBytes(data)}
	if !gjson.ValidBytes(data) || !r.root.IsObject() {
		return Usage{}, errors.New("the usage is not a JSON object: send the provider's own usage object")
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
		return Usage{}, ErrNoCounts
	case r.has("cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation", "iterations"):
		t = r.anthropic()
	default:
		t = r.inclusive()
	}
	t.searches = r.count("server_tool_use.web_search_requests", "prompt_tokens_details.web_search_requests", "web_searches")
	return t.split(), r.err
}

// totals are counts that overlap: each holds those that are listed after it.
type totals struct {
	input, read, write, write1h, audio, audioRead int64
	output, reasoning, audioOutput                int64
	searches                                      int64
}

// split takes each part out of its whole. Where the parts add up to more than
// the whole, the server has left them out of it.
func (t totals) split() (u Usage) {
	rest := func(whole, parts int64) int64 {
		if parts > whole {
			return whole
		}
		return whole - parts
	}
	u[AudioCacheRead] = min(t.audioRead, t.read)
	u[CacheRead] = t.read - u[AudioCacheRead]
	u[CacheWrite1h] = t.write1h
	u[CacheWrite] = max(0, t.write-t.write1h)
	fresh := rest(t.input, u.prompt())
	u[AudioInput] = min(fresh, max(0, t.audio-t.audioRead))
	u[Input] = fresh - u[AudioInput]
	u[Reasoning], u[AudioOutput] = t.reasoning, t.audioOutput
	u[Output] = rest(t.output, t.reasoning+t.audioOutput)
	u[WebSearch] = t.searches
	return u
}

// A reader takes counts from one object and keeps the first complaint.
type reader struct {
	root gjson.Result
	err  error
}

func (r *reader) has(paths ...string) bool {
	for _, path := range paths {
		if r.root.Get(path).Type != gjson.Null {
			return true
		}
	}
	return false
}

// count returns the largest of one count's spellings.
func (r *reader) count(paths ...string) (n int64) {
	for _, path := range paths {
		switch v := r.root.Get(path); {
		case v.Type == gjson.Null:
		case v.Type == gjson.Number && v.Num >= 0 && v.Num <= MaxCount && v.Num == math.Trunc(v.Num):
			n = max(n, int64(v.Num))
		case r.err == nil:
			r.err = fmt.Errorf("the usage's %s is %.40q: send a whole number from 0 to 10^12", path, v.Raw)
		}
	}
	return n
}

func (r *reader) chat() totals {
	t := totals{
		input:       r.count("prompt_tokens"),
		read:        r.count("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
		write:       r.count("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"),
		write1h:     r.count("prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens"),
		audio:       r.count("prompt_tokens_details.audio_tokens"),
		output:      r.count("completion_tokens"),
		reasoning:   r.count("completion_tokens_details.reasoning_tokens"),
		audioOutput: r.count("completion_tokens_details.audio_tokens"),
	}
	// Some compatible servers count reasoning beside the completion, not in it.
	if r.count("total_tokens") == t.input+t.output+t.reasoning {
		t.output += t.reasoning
	}
	return t
}

// anthropic adds the calls that compacted the context, which the top level leaves out.
func (r *reader) anthropic() (t totals) {
	add := func(usage gjson.Result) {
		part := reader{root: usage}
		read, write1h := part.count("cache_read_input_tokens"), part.count("cache_creation.ephemeral_1h_input_tokens")
		write := max(part.count("cache_creation_input_tokens"), part.count("cache_creation.ephemeral_5m_input_tokens")+write1h)
		t.input += part.count("input_tokens") + read + write
		t.read, t.write, t.write1h = t.read+read, t.write+write, t.write1h+write1h
		t.output += part.count("output_tokens")
		t.reasoning += part.count("output_tokens_details.thinking_tokens")
		r.err = cmp.Or(r.err, part.err)
	}
	add(r.root)
	for _, usage := range r.root.Get(`iterations.#(type=="compaction")#`).Array() {
		add(usage)
	}
	return t
}

func (r *reader) converse() totals {
	t := totals{
		read:    r.count("cacheReadInputTokens"),
		write:   r.count("cacheWriteInputTokens"),
		write1h: r.count(`cacheDetails.#(ttl=="1h").inputTokens`),
		output:  r.count("outputTokens"),
	}
	t.input = r.count("inputTokens") + t.read + t.write
	return t
}

// gemini reads the wire's names and the Python SDK's.
func (r *reader) gemini() totals {
	count := func(path string) int64 { return r.count(path, snake(path)) }
	audio := func(list string) int64 {
		const item = `.#(modality=="AUDIO").`
		return r.count(list+item+"tokenCount", snake(list)+item+"token_count")
	}
	t := totals{
		input:       count("promptTokenCount") + count("toolUsePromptTokenCount"),
		read:        count("cachedContentTokenCount"),
		audio:       audio("promptTokensDetails") + audio("toolUsePromptTokensDetails"),
		audioRead:   audio("cacheTokensDetails"),
		reasoning:   count("thoughtsTokenCount"),
		audioOutput: audio("candidatesTokensDetails"),
	}
	t.output = count("candidatesTokenCount") + t.reasoning
	return t
}

func snake(name string) string {
	var b strings.Builder
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			b.WriteByte('_')
		}
		b.WriteRune(c)
	}
	return strings.ToLower(b.String())
}

// inclusive reads the shapes whose input_tokens holds the cache: OpenAI
// Responses, Pydantic AI and LangChain, in that order on each line. LangChain
// puts the service tier in front of some names.
func (r *reader) inclusive() totals {
	t := totals{
		input:       r.count("input_tokens"),
		read:        r.count("input_tokens_details.cached_tokens", "cache_read_tokens", "input_token_details.*cache_read"),
		write:       r.count("input_tokens_details.cache_write_tokens", "cache_write_tokens", "input_token_details.*cache_creation"),
		write1h:     r.count("cache_write_1h_tokens", "input_token_details.ephemeral_1h_input_tokens"),
		audio:       r.count("input_audio_tokens", "input_token_details.audio"),
		audioRead:   r.count("cache_audio_read_tokens"),
		output:      r.count("output_tokens"),
		audioOutput: r.count("output_audio_tokens", "output_token_details.audio"),
		reasoning: r.count("output_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens",
			"output_reasoning_tokens", "details.reasoning_tokens", "details.thoughts_tokens", "details.thinking_tokens",
			"output_token_details.*reasoning"),
	}
	t.write = max(t.write, r.count("input_token_details.ephemeral_5m_input_tokens")+t.write1h)
	return t
}
