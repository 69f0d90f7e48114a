package wire

import (
	"bufio"
	"bytes"
	"io"
	"iter"
)

const (
	maxEvent = 1 << 20
	bom      = "\ufeff"
)

// events yields the data of each event.
func events(stream io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		body := bufio.NewReader(stream)
		if first, _ := body.Peek(len(bom)); string(first) == bom {
			_, _ = body.Discard(len(bom)) // It has been read already.
		}
		if first, _ := body.Peek(1); string(first) == "{" {
			yield(io.ReadAll(io.LimitReader(body, maxEvent)))
			return
		}
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxEvent)
		var data []byte
		for lines.Scan() {
			if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok && len(data) < maxEvent {
				data = append(append(data, value...), '\n')
			} else if len(lines.Bytes()) == 0 {
				if data = bytes.TrimSpace(data); len(data) > 0 && !yield(data, nil) {
					return
				}
				data = nil
			}
		}
		if data = bytes.TrimSpace(data); len(data) > 0 || lines.Err() != nil {
			yield(data, lines.Err())
		}
	}
}
