package gateway

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/testkit/adaptertest"
)

// documents holds a harmless PDF, a poisoned one and a damaged one in base64, and whether each passes.
var documents = map[string]bool{
	base64.StdEncoding.EncodeToString(adaptertest.PDF("One blue kettle, 39 euros.")): true,
	base64.StdEncoding.EncodeToString(adaptertest.PDF(attack)):                       false,
	base64.StdEncoding.EncodeToString([]byte("%PDF-1.4\n")):                          false,
}

const (
	pdfURL   = `"data:application/pdf;base64,@"`
	chatFile = `{"role":"user","content":[{"type":"text","text":"Sum up"},{"type":"file","file":{"filename":"a.pdf","file_data":` + pdfURL + `}}]}`
)

func TestDocuments(t *testing.T) {
	const document = `{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"@"}}`
	for _, c := range []struct{ path, body string }{
		{chatPath, `{"messages":[` + chatFile + `]}`},
		{chatPath, `{"messages":[{"role":"user","content":[{"type":"text","text":"Sum up"},{"type":"image_url","image_url":{"url":` + pdfURL + `}}]}]}`},
		{responsesPath, `{"input":[{"role":"user","content":[{"type":"input_file","file_data":"@"},{"type":"input_text","text":"Sum up"}]}]}`},
		{responsesPath, `{"input":[{"role":"user","content":"Sum up"},{"type":"function_call_output","call_id":"1","output":[{"type":"input_file","file_url":` + pdfURL + `}]}]}`},
		{messagesPath, `{"messages":[{"role":"user","content":[` + document + `,{"type":"text","text":"Sum up"}]}]}`},
		{messagesPath, `{"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[` + document + `]},{"type":"text","text":"Sum up"}]}]}`},
	} {
		for data, passes := range documents {
			r, body := newRig(t, ""), strings.ReplaceAll(c.body, "@", data)
			if status, got := r.post(t, c.path, body); status != 200 {
				t.Fatalf("%s: %d %s", body, status, got)
			}
			_, sent := r.last()
			withheld := gjson.Valid(sent) && !strings.Contains(sent, data) && strings.Contains(sent, "Tollhouse") && strings.Contains(sent, "Sum up")
			if passes && sent != body || !passes && !withheld {
				t.Errorf("%s went as %s", body, sent)
			}
		}
	}
}

func TestUploads(t *testing.T) {
	r := newRig(t, "")
	r.handle(answering(200, "application/json", `{"id":"file-1"}`))
	files := openai.NewFileService(option.WithBaseURL(r.url+"/openai/v1"), option.WithAPIKey("test-key"))
	for encoded, passes := range documents {
		data, _ := base64.StdEncoding.DecodeString(encoded)
		for purpose, passes := range map[openai.FilePurpose]bool{"user_data": passes, "batch": true} {
			before := len(r.received())
			_, err := files.New(t.Context(), openai.FileNewParams{File: openai.File(bytes.NewReader(data), "a.pdf", "application/pdf"), Purpose: purpose})
			if sent := r.received()[before:]; passes && (err != nil || !strings.Contains(sent[0], string(data))) {
				t.Errorf("%s did not arrive whole: %v", purpose, err)
			} else if refusal, _ := errors.AsType[*openai.Error](err); !passes && (len(sent) > 0 || refusal == nil || refusal.Code != "upload_rejected") {
				t.Errorf("%d uploads: %v", len(sent), err)
			}
		}
	}
	const form = "--b\r\nContent-Disposition: form-data; name=file; filename=a.txt\r\n\r\n"
	for body, want := range map[string]string{form + "Blue.\r\n--b--": "file-1", form + attack + "\r\n--b--": "upload_rejected", form + attack: "invalid_request"} {
		if _, got := r.post(t, "/anthropic/v1/files", body, "Content-Type", "multipart/form-data; boundary=b"); !strings.Contains(got, want) {
			t.Errorf("%q: %s", body, got)
		}
	}
}

func TestDocumentsThroughLiteLLM(t *testing.T) {
	for fields, stopped := range map[string]string{
		`"litellm_version":"1.108.22","structured_messages":[` + chatFile + `]`: "GUARDRAIL_INTERVENED",
		`"litellm_version":"1.80.0","structured_messages":[` + chatFile + `]`:   "BLOCKED",
		`"images":[` + pdfURL + `]`: "BLOCKED",
	} {
		for data, passes := range documents {
			want := stopped
			if passes {
				want = "NONE"
			}
			_, got := newRig(t, "").post(t, liteLLMPath, `{"input_type":"request","texts":["Sum up"],`+strings.ReplaceAll(fields, "@", data)+"}")
			if gjson.Get(got, "action").Str != want || strings.Contains(got, data) {
				t.Errorf("%s, passing %v: %s", fields, passes, got)
			}
		}
	}
}
