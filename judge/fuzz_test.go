package judge_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollhouse/tollhouse"
)

// FuzzProviders holds that, whatever a server answers, usage is JSON and an
// error says whether to retry and holds no key.
func FuzzProviders(f *testing.F) {
	var answer atomic.Pointer[http.HandlerFunc]
	var models []tollhouse.JudgeModel
	for _, name := range []string{"openai", "anthropic", "gemini"} {
		f.Add(false, transcript(f, name+"-block"))
		f.Add(false, transcript(f, name+"-refusal"))
		models = append(models, serve(f, name, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			(*answer.Load())(w, r)
		}))
	}
	f.Add(true, `{"error": {"message": "no temperature or tokens for `+key+`"}}`)
	f.Fuzz(func(t *testing.T, refuse bool, body string) {
		if answer.Store(new(reply(http.StatusOK, body))); refuse {
			answer.Store(new(reply(http.StatusBadRequest, body)))
		}
		for _, model := range models {
			used, err := model.Stream(t.Context(), tollhouse.JudgePrompt{}, func(string) {})
			if len(used.Usage) > 0 && !json.Valid(used.Usage) {
				t.Fatalf("the usage is %q", used.Usage)
			}
			if e, ok := errors.AsType[*tollhouse.JudgeError](err); ok && strings.Contains(e.Message, key) || !ok && (err != nil || refuse) {
				t.Fatalf("got %#v", err)
			}
		}
	})
}
