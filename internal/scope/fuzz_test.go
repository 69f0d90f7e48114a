package scope

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/detect"
)

// FuzzParse holds that a model which loads can classify, and survives being
// saved. It signs each body, or the checksum would stop them all, and spells a
// whole vector as V, or changes would fall on little else.
func FuzzParse(f *testing.F) {
	f.Add(`{"classes":{"request":{"attack":{"bias":1,"meaning":V,"pieces":{"7":3e38}},"allow":-1,"block":0,"usual":V,"categories":[{"name":"off_topic"}]}}}`)
	f.Add(`{"classes":{"request":{"attack":{"bias":9,"meaning":V},"usual":V,"categories":[{"scorer":{"meaning":V}},{"name":"x","scorer":{"meaning":V}}]}}}`)
	vector := "[1" + strings.Repeat(",0", detect.MeaningWidth-1) + "]"
	f.Fuzz(func(t *testing.T, body string) {
		if _, err := parse([]byte(body)); err == nil {
			t.Fatal("a file with no checksum loaded")
		}
		body = strings.ReplaceAll(strings.TrimSpace(body), "V", vector)
		m, err := parse(fmt.Appendf(nil, header+"%s", version, sha256.Sum256([]byte(body)), body))
		if err != nil {
			return
		}
		for class := range m.Heads {
			vote, err := m.Classify(t.Context(), tollhouse.Question{Payload: harmless, Class: class})
			if err != nil || !(vote.Attack >= 0 && vote.Attack <= 1) {
				t.Fatalf("got %+v, %v", vote, err)
			}
		}
		saved, _ := m.Encode()
		if m, err = parse(saved); err != nil {
			t.Fatal(err)
		}
		if again, _ := m.Encode(); !bytes.Equal(saved, again) {
			t.Fatal("the model changed on being saved")
		}
	})
}
