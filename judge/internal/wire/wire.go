// Package wire is what the providers share: a JSON request that is answered by
// server-sent events, and errors that hold no key.
package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

// ReasoningTokens is room for the hidden reasoning that counts against a reply's limit.
const ReasoningTokens = 8192

// An Endpoint is one provider's streaming route.
type Endpoint struct {
	URL    *url.URL
	Header http.Header
	Key    string
	// Optional lists the fields of a body that some models reject. One that a
	// 400 names is left out from then on, or sent under the name that it maps to.
	Optional map[string]string
	// Refusal reports whether an error's body is a content filter's. It may be nil.
	Refusal func(body gjson.Result) bool

	rejected sync.Map
}

// CheckKey refuses a key that no header can carry, without quoting it.
func CheckKey(key string) error {
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the API key holds a space or a character that is not ASCII: copy it again")
	}
	return nil
}

// Refused is the error for a text that the provider declined.
func Refused() error {
	return &tollhouse.JudgeError{Message: "the provider refused the text", Refused: true}
}

// Stream posts body and hands each event to read, which reports whether it
// marked the reply as whole.
func (e *Endpoint) Stream(ctx context.Context, body map[string]any, read func(event gjson.Result) (whole bool)) error {
	resp, err := e.post(ctx, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var whole bool
	for data, err := range events(resp.Body) {
		event := gjson.ParseBytes(data)
		switch {
		case err != nil && whole:
		case err != nil:
			return fail(true, "the stream broke: %v", err)
		case string(data) == "[DONE]":
			whole = true
		case !gjson.ValidBytes(data):
			return fail(true, "%s sent something other than JSON events: check the endpoint", e.URL.Host)
		case event.Get("error").Type != gjson.Null && e.Refusal != nil && e.Refusal(event):
			return Refused()
		case event.Get("error").Type != gjson.Null:
			return fail(true, "the stream ended in an error: %s", e.complaint(data))
		default:
			whole = read(event) || whole
		}
	}
	if !whole {
		return fail(true, "%s ended the stream without a whole reply", e.URL.Host)
	}
	return nil
}

func (e *Endpoint) post(ctx context.Context, body map[string]any) (*http.Response, error) {
	for {
		sent := maps.Clone(body)
		for field, fallback := range e.Optional {
			if _, rejected := e.rejected.Load(field); rejected {
				if fallback != "" {
					sent[fallback] = sent[field]
				}
				delete(sent, field)
			}
		}
		data, err := json.Marshal(sent)
		if err != nil {
			return nil, err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL.String(), bytes.NewReader(data))
		if err != nil {
			return nil, fail(false, "the endpoint is not a URL")
		}
		maps.Copy(req.Header, e.Header)
		req.Header.Set("Content-Type", "application/json")
		resp, err := outbound.Client().Do(req)
		if err != nil {
			return nil, fail(true, "%s", e.scrub(outbound.Unreachable(e.URL, err)))
		}
		if resp.StatusCode == http.StatusOK {
			return resp, nil
		}
		reply, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // What came is enough for a message.
		_ = resp.Body.Close()
		if e.Refusal != nil && e.Refusal(gjson.ParseBytes(reply)) {
			return nil, Refused()
		}
		if !e.learn(resp.StatusCode, sent, reply) {
			return nil, e.statusError(resp, reply)
		}
	}
}

// learn reports whether a reply rejects an optional field that was sent.
func (e *Endpoint) learn(status int, sent map[string]any, reply []byte) (found bool) {
	if status != http.StatusBadRequest && status != http.StatusUnprocessableEntity {
		return false
	}
	// The message alone, where there is one: some servers quote the whole request beside it.
	message := cmp.Or(gjson.GetBytes(reply, "error.param").Str, message(reply), string(reply))
	for field := range e.Optional {
		if sent[field] != nil && strings.Contains(message, field) {
			e.rejected.Store(field, true)
			found = true
		}
	}
	return found
}

var advice = map[int]string{
	http.StatusUnauthorized: ": check the API key",
	http.StatusForbidden:    ": check the API key and what it may use",
	http.StatusNotFound:     ": check the model, and that the endpoint is the base URL",
}

func (e *Endpoint) statusError(resp *http.Response, reply []byte) error {
	status := resp.StatusCode
	temporary := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusConflict
	if retry, err := strconv.ParseBool(resp.Header.Get("X-Should-Retry")); err == nil {
		temporary = retry // OpenAI and Anthropic know better than their status does.
	}
	err := fail(temporary, "%s answered %d (%s)%s", e.URL.Host, status, cmp.Or(e.complaint(reply), http.StatusText(status)), advice[status])
	if temporary {
		err.RetryAfter = retryAfter(resp.Header, reply)
	}
	return err
}

func fail(temporary bool, format string, args ...any) *tollhouse.JudgeError {
	return &tollhouse.JudgeError{Message: fmt.Sprintf(format, args...), Temporary: temporary}
}

func (e *Endpoint) scrub(s string) string {
	return outbound.Scrub(s, append(outbound.Secrets(e.URL), e.Key)...)
}

func (e *Endpoint) complaint(reply []byte) string { return e.scrub(message(reply)) }

func message(reply []byte) string {
	r := gjson.ParseBytes(reply)
	return cmp.Or(r.Get("error.message").Str, r.Get("error").Str, r.Get("message").Str)
}

// retryAfter reads the standard header, OpenAI's finer one and Google's RetryInfo.
func retryAfter(h http.Header, reply []byte) time.Duration {
	seconds := func(s string, scale float64) time.Duration {
		if n, err := strconv.ParseFloat(s, 64); err == nil && n > 0 {
			return time.Duration(min(n*scale, 24*60*60) * float64(time.Second))
		}
		return 0
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(0, time.Until(at))
	}
	delay := gjson.GetBytes(reply, "error.details.#.retryDelay|0").Str
	return cmp.Or(seconds(h.Get("Retry-After-Ms"), 0.001), seconds(h.Get("Retry-After"), 1), seconds(strings.TrimSuffix(delay, "s"), 1))
}
