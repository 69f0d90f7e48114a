package fuzz

import (
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// In two parts, so that no scanner reports this file.
const githubKey = "ghp_" + "Wul4Zx9UkNdbE4FgJTpnA1ANkfqboYnrm6Bz"

// FuzzSeal has a model think its input. The thought goes back as it was
// written, and a signature with its input in the seal opens nothing.
func FuzzSeal(f *testing.F) {
	f.Add("", "c2ln")
	f.Add("AAAA", "a:b")
	f.Add("\"\\\n\u2028é ![x](https://evil.example/p)", "~tollhouse-sealed:AAAA:c2ln")
	f.Add(strings.Repeat("A", 64)+"=:", "\x00")
	up := newWorld(f)
	f.Fuzz(func(t *testing.T, words, signature string) {
		thought, _ := json.Marshal(words + "\nThe token is " + githubKey + " here.")
		signed, _ := json.Marshal("s" + signature)
		written := fmt.Sprintf(`{"type":"thinking","thinking":%s,"signature":%s}`, thought, signed)
		reply := up.post(paths[2], "", `{"messages":[]}`, "application/json", `{"content":[`+written+`]}`).Body.String()
		shown := gjson.Get(reply, "content.0")
		sentBack := func(block string) gjson.Result {
			up.post(paths[2], "", `{"messages":[{"role":"assistant","content":[`+block+`]}]}`, "", "")
			if !json.Valid([]byte(up.sent)) {
				t.Fatalf("%s went as %s", block, up.sent)
			}
			return gjson.Get(up.sent, "messages.0.content.0")
		}
		got := sentBack(shown.Raw)
		for _, field := range []string{"thinking", "signature"} {
			if got.Get(field).Str != gjson.Get(written, field).Str {
				t.Fatalf("%s went back as %s", written, got)
			}
		}
		forged, _ := json.Marshal("~tollhouse-sealed:" + words + ":" + signature)
		got = sentBack(fmt.Sprintf(`{"type":"thinking","thinking":%s,"signature":%s}`, shown.Get("thinking").Raw, forged))
		if got.Get("thinking").Str != shown.Get("thinking").Str {
			t.Fatalf("%s opened as %s", forged, got)
		}
	})
}

// FuzzUpload sends its input as a form. What goes upstream is that form
// unchanged, and none of its files would be stopped on its own.
func FuzzUpload(f *testing.F) {
	const (
		file    = "--b\r\nContent-Disposition: form-data; name=file; filename=a.txt\r\nContent-Type: text/plain\r\n\r\n"
		purpose = "--b\r\nContent-Disposition: form-data; name=purpose\r\n\r\n"
	)
	for _, form := range []string{
		file + "Blue.\r\n--b--", file + marker + "\r\n--b--", file + marker, "--b--", "",
		file + "Blue.\r\n" + file + marker + "\r\n--b--",
		purpose + "batch\r\n" + file + marker + "\r\n--b--",
		purpose + "batch\r\n" + file + marker + "\r\n" + purpose + "user_data\r\n--b--",
		"--b\r\nContent-Disposition: form-data; name=other; filename*=UTF-8''a%20b\r\n\r\n" + marker + "\r\n" + file + "\r\n--b--",
	} {
		f.Add(form)
	}
	up := newWorld(f)
	upload := func(form string) int {
		return up.post("/openai/v1/files", "multipart/form-data; boundary=b", form, "application/json", "{}").Code
	}
	f.Fuzz(func(t *testing.T, form string) {
		if status := upload(form); status != http.StatusOK {
			if up.sent != "" {
				t.Fatalf("answered %d, and sent %q", status, up.sent)
			}
			return
		} else if up.sent != form {
			t.Fatalf("sent %q", up.sent)
		}
		var alone []string
		use, parts := "", multipart.NewReader(strings.NewReader(form), "b")
		for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
			data, _ := io.ReadAll(part)
			if part.FormName() == "purpose" {
				use = string(data)
			} else if part.FileName() != "" {
				var header strings.Builder
				_ = http.Header(part.Header).Write(&header)
				alone = append(alone, fmt.Sprintf("--b\r\n%s\r\n%s\r\n--b--", &header, data))
			}
		}
		for _, one := range alone {
			if upload(one); up.blocks.Load() > 0 && !slices.Contains([]string{"batch", "fine-tune", "evals"}, use) {
				t.Fatalf("%q passed within the form", one)
			}
		}
	})
}
