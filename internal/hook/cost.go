package hook

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tollhouse/tollhouse"
)

// charge records the model calls that the transcript has gained.
func (s *session) charge(ctx context.Context) error {
	f, err := os.Open(s.transcript)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Size() < s.offset {
		s.offset = 0 // It was rewritten. Ids keep each call from counting twice.
	}
	if _, err := f.Seek(s.offset, io.SeekStart); err != nil {
		return err
	}
	var ids []string
	latest := map[string]tollhouse.Charge{} // A reply takes several lines, and its last has the whole usage.
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadString('\n')
		if c, ok := s.agent.usage(s.event, gjson.Parse(line)); ok && c.ID != "" && gjson.Valid(line) {
			if _, known := latest[c.ID]; !known {
				ids = append(ids, c.ID)
			}
			latest[c.ID] = c
		}
		if err != nil { // A line that is still being written is read again next time.
			break
		}
		s.offset += int64(len(line))
	}
	for _, id := range ids {
		c := latest[id]
		c.Async = true
		if _, err := s.Charge(ctx, c); err != nil {
			s.cfg.Report(err)
		}
	}
	s.note(s.key, strconv.FormatInt(s.offset, 10))
	return nil
}
