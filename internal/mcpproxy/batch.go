package mcpproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse/internal/outbound/sse"
)

// batchVersion is the one revision of the protocol that has batches. It makes
// each side take them and lets none rely on them, so the proxy sends none.
const batchVersion = "2025-03-26"

// unbatch yields the messages of a batch, or data itself if it is none.
func unbatch(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !bytes.HasPrefix(data, []byte("[")) || !json.Valid(data) || !gjson.GetBytes(data, "0").IsObject() {
			yield(data)
			return
		}
		gjson.ParseBytes(data).ForEach(func(_, msg gjson.Result) bool { return yield([]byte(msg.Raw)) })
	}
}

// unbatched is a stream with an event for each message, as the SDK needs it.
type unbatched struct {
	*io.PipeReader
	source io.Closer
}

func unbatchStream(source io.ReadCloser) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(copyUnbatched(w, source)) }()
	return unbatched{r, source}
}

func (u unbatched) Close() error {
	_ = u.PipeReader.Close() // It never fails.
	return u.source.Close()
}

func copyUnbatched(w io.Writer, source io.Reader) error {
	for e, err := range sse.Read(source, maxMessage) {
		if err != nil {
			return err
		}
		for msg := range unbatch([]byte(e.Data)) {
			if _, err := w.Write(sse.Event{Name: e.Name, Data: string(msg), Other: e.Other}.Append(nil)); err != nil {
				return err
			}
		}
	}
	return nil
}
