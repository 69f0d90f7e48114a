package wire

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func collect(t *testing.T, stream io.Reader) (all []string) {
	for data, err := range events(stream) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, string(data))
	}
	return all
}

// FuzzEvents holds that how a stream arrives does not change its events, and
// that an event which follows any others is read whole.
func FuzzEvents(f *testing.F) {
	f.Add("event: ping\r\ndata: {\r\ndata: }\r\n\r\n: comment\n\ndata:[DONE]")
	f.Add("\ufeff{}")
	f.Fuzz(func(t *testing.T, stream string) {
		stream = stream[:min(len(stream), maxEvent/4)]
		whole := collect(t, strings.NewReader(stream))
		if slow := collect(t, iotest.OneByteReader(strings.NewReader(stream))); !slices.Equal(whole, slow) {
			t.Fatalf("at once %q, and a byte at a time %q", whole, slow)
		}
		if all := collect(t, strings.NewReader("\n"+stream+"\n\ndata: last\n\n")); all[len(all)-1] != "last" {
			t.Fatalf("got %q", all)
		}
	})
}
