package detect

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

// readWindows has the encoder read windows, in the order given, until budget
// tokens are spent. It returns those that have logits, and whether any are left.
func readWindows(class int, windows []*window, budget int) (read []*window, unread bool) {
	if len(windows) == 0 {
		return nil, false
	}
	var distinct []*window
	var key []byte
	seen := map[string]*window{}
	for _, w := range windows {
		key = key[:0]
		for _, t := range w.tokens {
			key = binary.LittleEndian.AppendUint32(key, t.ID<<4|uint32(t.Shape))
		}
		switch same := seen[string(key)]; {
		case same != nil:
			w.encoded = same.encoded
		case budget <= 0:
			unread = true
			continue
		default:
			budget -= len(w.tokens) + 2
			w.encoded = make([]float32, len(w.tokens))
			seen[string(key)], distinct = w, append(distinct, w)
		}
		read = append(read, w)
	}

	var taken atomic.Int32
	spread(len(distinct), func() bool {
		i := int(taken.Add(1)) - 1
		return i < len(distinct) && withTurn(&encoders, func(e *model.Encoder) bool {
			var logits [model.MaxWindow]float32
			w := distinct[i]
			e.Logits(logits[:], class, w.tokens)
			model.Smooth(w.encoded, logits[:len(w.tokens)])
			return true
		})
	})
	return read, unread
}
