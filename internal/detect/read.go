package detect

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

// read has the encoders read windows, in the order given, until budget
// tokens are spent. It returns those that are left.
func (s *screening) read(ctx context.Context, windows []*window, budget int) (unread []*window) {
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
			w.english, w.polyglot = same.english, same.polyglot
		case budget <= 0:
			unread = append(unread, w)
		default:
			budget -= len(w.tokens) + 2
			w.english, w.polyglot = make([]float32, len(w.tokens)), make([]float32, len(w.tokens))
			seen[string(key)], distinct = w, append(distinct, w)
		}
	}

	if len(distinct) == 0 {
		return unread
	}
	var taken atomic.Int32
	spread(len(distinct), func() bool {
		i := int(taken.Add(1)) - 1
		if i >= len(distinct) || ctx.Err() != nil {
			return false
		}
		return withTurn(&encoders, func(e *model.Encoder) bool {
			w := distinct[i]
			e.English(w.english, int(s.kind), w.tokens)
			e.Polyglot(w.polyglot, int(s.kind), s.views[w.view], w.tokens)
			return true
		})
	})
	return unread
}
