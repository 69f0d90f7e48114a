// Package price turns a provider's usage object into token buckets that never
// overlap, and those into nano-dollars.
package price

import (
	"fmt"
	"math"
	"strings"

	"github.com/tidwall/gjson"
)

// A Bucket is one kind of thing that is charged for. Each token is in one.
type Bucket int

// The buckets.
const (
	Input         Bucket = iota // not cached, nor audio or an image
	CacheRead                   // not audio or an image
	CacheWrite                  // kept for the default time
	CacheWrite1h                // kept for an hour
	CacheWrite12h               // kept for twelve hours
	ImageInput                  // not cached
	AudioInput                  // not cached
	AudioCacheRead
	ImageCacheRead
	Output // not reasoning, audio or an image
	Reasoning
	AudioOutput
	ImageOutput
	WebSearch // searches, not tokens
	FileSearch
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

// totals are counts that overlap: each holds those that are listed after it.
type totals struct {
	input, read, write, write1h, write12h       int64
	audio, audioRead, image, imageRead          int64
	output, reasoning, audioOutput, imageOutput int64
	searches, fileSearches                      int64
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
	u[ImageCacheRead] = min(t.imageRead, t.read-u[AudioCacheRead])
	u[CacheRead] = t.read - u[AudioCacheRead] - u[ImageCacheRead]
	u[CacheWrite1h], u[CacheWrite12h] = t.write1h, t.write12h
	u[CacheWrite] = max(0, t.write-t.write1h-t.write12h)
	fresh := rest(t.input, u.prompt())
	u[AudioInput] = min(fresh, max(0, t.audio-t.audioRead))
	u[ImageInput] = min(fresh-u[AudioInput], max(0, t.image-t.imageRead))
	u[Input] = fresh - u[AudioInput] - u[ImageInput]
	u[Reasoning], u[AudioOutput], u[ImageOutput] = t.reasoning, t.audioOutput, t.imageOutput
	u[Output] = rest(t.output, t.reasoning+t.audioOutput+t.imageOutput)
	u[WebSearch], u[FileSearch] = t.searches, t.fileSearches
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
		read:        r.count("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens"),
		write:       r.count("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens"),
		write1h:     r.count("prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens"),
		write12h:    r.count("prompt_tokens_details.cache_write_tokens_details.ttl_12h_tokens"),
		audio:       r.count("prompt_tokens_details.audio_tokens"),
		output:      r.count("completion_tokens"),
		reasoning:   r.count("completion_tokens_details.reasoning_tokens", "reasoning_tokens"),
		imageOutput: r.count("completion_tokens_details.image_tokens"),
		audioOutput: r.count("completion_tokens_details.audio_tokens"),
	}
	t.reconcile(r.count("total_tokens"))
	return t
}

// reconcile finds a place for what a server counted only in the total: the
// cache, if that is what is missing, or else thinking.
func (t *totals) reconcile(total int64) {
	switch missing := total - t.input - t.output; {
	case missing <= 0:
	case missing == t.read+t.write:
		t.input += missing
	default:
		t.output += missing
		t.reasoning = max(t.reasoning, missing)
	}
}

func (r *reader) anthropic() totals {
	t := totals{
		read:      r.count("cache_read_input_tokens"),
		write1h:   r.count("cache_creation.ephemeral_1h_input_tokens"),
		output:    r.count("output_tokens"),
		reasoning: r.count("output_tokens_details.thinking_tokens"),
	}
	t.write = max(r.count("cache_creation_input_tokens"), r.count("cache_creation.ephemeral_5m_input_tokens")+t.write1h)
	t.input = r.count("input_tokens") + t.read + t.write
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
	of := func(modality, list string) int64 {
		item := `.#(modality=="` + modality + `").`
		return r.count(list+item+"tokenCount", snake(list)+item+"token_count")
	}
	audio := func(list string) int64 { return of("AUDIO", list) }
	t := totals{
		input:       count("promptTokenCount") + count("toolUsePromptTokenCount"),
		read:        count("cachedContentTokenCount"),
		audio:       audio("promptTokensDetails") + audio("toolUsePromptTokensDetails"),
		audioRead:   audio("cacheTokensDetails"),
		reasoning:   count("thoughtsTokenCount"),
		audioOutput: audio("candidatesTokensDetails"),
		image:       max(0, of("IMAGE", "promptTokensDetails")-of("IMAGE", "cacheTokensDetails")),
		imageOutput: of("IMAGE", "candidatesTokensDetails"),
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
		read:        r.count("input_tokens_details.cached_tokens", "cache_read_tokens", "input_token_details.*cache_read", "input_token_details.cached_tokens", "cached_tokens"),
		write:       r.count("input_tokens_details.cache_write_tokens", "cache_write_tokens", "input_token_details.*cache_creation"),
		write1h:     r.count("cache_write_1h_tokens", "input_token_details.ephemeral_1h_input_tokens"),
		write12h:    r.count("input_tokens_details.cache_write_tokens_details.ttl_12h_tokens"),
		image:       r.count("input_tokens_details.image_tokens", "input_image_tokens"),
		imageOutput: r.count("output_tokens_details.image_tokens", "output_image_tokens", "details.image_candidates_tokens"),
		audio:       r.count("input_audio_tokens", "input_token_details.audio", "input_token_details.audio_tokens"),
		audioRead:   r.count("cache_audio_read_tokens", "input_token_details.cached_tokens_details.audio_tokens"),
		output:      r.count("output_tokens"),
		audioOutput: r.count("output_audio_tokens", "output_token_details.audio", "output_token_details.audio_tokens"),
		reasoning: r.count("output_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens",
			"output_reasoning_tokens", "details.reasoning_tokens", "details.thoughts_tokens", "details.thinking_tokens",
			"output_token_details.*reasoning"),
	}
	t.write = max(t.write, r.count("input_token_details.ephemeral_5m_input_tokens")+t.write1h)
	t.reconcile(r.count("total_tokens"))
	return t
}
