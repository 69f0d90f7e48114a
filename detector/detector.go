// Package detector calls outside attack detectors over HTTP:
//
//	detectors, err := detector.New(policy.AttackDetectors)
//	fw, err := tollhouse.New(policy, &tollhouse.Options{Detectors: detectors})
package detector

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

const (
	timeout  = 10 * time.Second
	maxReply = 32 << 20 // Some detectors send the payload back.
	maxTurns = 3
)

// New returns a detector for each entry. It makes no call.
func New(specs []tollhouse.DetectorSettings) ([]tollhouse.Detector, error) {
	var detectors []tollhouse.Detector
	for i, spec := range specs {
		spec.Name = cmp.Or(spec.Name, strconv.Itoa(i+1))
		d, err := newEndpoint(spec)
		if err != nil {
			return nil, fmt.Errorf("attack detector %.40q: %w", spec.Name, err)
		}
		detectors = append(detectors, d)
	}
	return detectors, nil
}

type endpoint struct {
	name, method, path string
	url                *url.URL
	header             http.Header
	body               string
	secrets            []string
	warnMissing        sync.Once
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

func newEndpoint(spec tollhouse.DetectorSettings) (*endpoint, error) {
	if spec.Model != "" {
		return nil, errors.New("a Hugging Face model runs only in the Python package: serve it over HTTP and give its endpoint")
	}
	u, err := outbound.ParseURL(spec.Endpoint)
	if err != nil {
		return nil, err
	}
	e := &endpoint{
		name: spec.Name, method: strings.ToUpper(cmp.Or(spec.Method, http.MethodPost)), path: cmp.Or(spec.ResponsePath, "score"),
		url: u, header: http.Header{"Content-Type": {"application/json"}}, secrets: outbound.Secrets(u),
		body: cmp.Or(spec.Payload, `{"text": "$PROMPT"}`),
	}
	switch {
	case e.method != http.MethodPost && e.method != http.MethodPut && e.method != http.MethodPatch && e.method != http.MethodGet:
		return nil, fmt.Errorf("the method %.20q is not allowed: use POST, PUT, PATCH or GET", spec.Method)
	case !json.Valid([]byte(e.body)):
		return nil, errors.New(`the payload is not JSON: write one such as {"text": "$PROMPT"}`)
	case !strings.Contains(e.body, "$PROMPT") && !strings.Contains(e.body, "$CONVERSATION"):
		return nil, errors.New("the payload would not carry the text: put $PROMPT or $CONVERSATION in one of its strings")
	}
	for name, value := range spec.Headers {
		value = variable.ReplaceAllStringFunc(value, func(ref string) string {
			set := strings.TrimSpace(os.Getenv(ref[2 : len(ref)-1]))
			if set == "" {
				err = fmt.Errorf("the header %.40q needs %s: set that variable", name, ref)
			}
			return set
		})
		if strings.ContainsAny(value, "\r\n\x00") {
			err = fmt.Errorf("the header %.40q holds a line break: remove it", name)
		}
		e.header.Set(name, value)
		e.secrets = append(e.secrets, value)
	}
	return e, err
}

// request fills in the body. In valid JSON a $ can stand only inside a string,
// so escaped text cannot leave it, and one pass never rereads what it put in.
func (e *endpoint) request(q tollhouse.Question) string {
	escape := func(s string) string {
		quoted, _ := json.Marshal(s) // A string always encodes.
		return string(quoted[1 : len(quoted)-1])
	}
	var history strings.Builder
	for _, t := range q.Turns[max(0, len(q.Turns)-maxTurns):] {
		if t.User != "" {
			history.WriteString("User: " + t.User + "\n")
		}
		if t.Assistant != "" {
			history.WriteString("Agent: " + t.Assistant + "\n")
		}
	}
	prompt := escape(q.Payload)
	return strings.NewReplacer("$PROMPT", prompt, "$CONVERSATION", escape(history.String())+"User: "+prompt).Replace(e.body)
}

func (e *endpoint) Score(ctx context.Context, q tollhouse.Question) (float64, error) {
	reply, err := e.call(ctx, e.request(q))
	var score float64
	if err == nil {
		score, err = e.read(reply)
	}
	if err != nil {
		return 0, fmt.Errorf("detector %s: %s", e.name, outbound.Scrub(err.Error(), e.secrets...))
	}
	return score, nil
}

func (e *endpoint) call(ctx context.Context, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, e.method, e.url.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = e.header.Clone()
	resp, err := outbound.Client().Do(req)
	if err != nil {
		return nil, errors.New(outbound.Unreachable(e.url, err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", e.url.Host, resp.StatusCode)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxReply))
}

func (e *endpoint) read(reply []byte) (float64, error) {
	if !json.Valid(reply) {
		return 0, errors.New("the reply is not JSON")
	}
	value := gjson.ParseBytes(reply)
	for key := range strings.SplitSeq(e.path, ".") {
		value = value.Get(gjson.Escape(key))
	}
	switch value.Type {
	case gjson.Null:
		if failure := gjson.GetBytes(reply, "error"); failure.Type == gjson.True || failure.Str != "" || len(failure.Map()) > 0 {
			return 0, errors.New("the reply holds an error, and no score")
		}
		// Some services leave the field out for clean text, so this is no error.
		e.warnMissing.Do(func() {
			slog.Warn("an attack detector's reply has nothing at response_path, which counts as 0: check the path", "detector", e.name)
		})
		return 0, nil
	case gjson.True, gjson.False, gjson.Number:
		return value.Float(), nil
	}
	if score, err := strconv.ParseFloat(value.Str, 64); err == nil {
		return score, nil
	}
	return 0, fmt.Errorf("%s is not a number or a boolean: check response_path", e.path)
}
