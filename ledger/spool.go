package ledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	spoolSuffix  = ".jsonl"
	maxSpoolSize = 1 << 30
)

// A spool is a file of the changes that one writer has yet to commit, a line
// each. Whoever holds its lock sends them: its writer, or after that any other.
// Each commit stores how far the writer has got, so no line counts twice.
type spool struct {
	file   *os.File
	writer string
	size   int64
	last   int64 // the sequence of the last line
}

type spoolLine struct {
	Sequence int64 `json:"sequence"`
	change
	Note *lateNote `json:"note,omitempty"`
}

// A run is some lines of a spool, which stand in the queue as one event.
type run struct {
	*spool
	from, to int64
	rows     int
	taken    bool // by the writer, so it may not grow
}

func newSpool(dir, writer string) (*spool, error) {
	if dir == "" {
		return nil, errors.New("there is no folder to keep them in: set TOLLHOUSE_SPOOL")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, writer+spoolSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	s := &spool{file: file, writer: writer}
	if err := lockFile(file); err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

// add appends the changes and notes among events, all or none.
func (s *spool) add(events []*event) error {
	var lines bytes.Buffer
	last, encoder := s.last, json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false) // A provider's usage is kept as it came.
	for _, e := range events {
		line := spoolLine{Sequence: e.sequence, Note: e.note}
		if !e.plain() {
			continue
		} else if e.change != nil {
			line.change = *e.change
		} else if err := e.note.encode(); err != nil {
			return err
		}
		if err := encoder.Encode(line); err != nil {
			return err
		}
		last = e.sequence
	}
	if s.size+int64(lines.Len()) > maxSpoolSize {
		return fmt.Errorf("%s has reached its limit of 1 GiB", s.file.Name())
	}
	if _, err := s.file.WriteAt(lines.Bytes(), s.size); err != nil {
		return errors.Join(err, s.file.Truncate(s.size))
	}
	s.size, s.last = s.size+int64(lines.Len()), last
	return nil
}

// remove deletes the file before it lets go of the lock, where the system allows.
func (s *spool) remove() {
	err := os.Remove(s.file.Name())
	if s.file.Close() == nil && err != nil {
		_ = os.Remove(s.file.Name()) // If it stays, its lines are known to have landed.
	}
}

// linked reports whether the file still has its name.
func (s *spool) linked() bool {
	open, _ := s.file.Stat()
	named, err := os.Stat(s.file.Name())
	return err == nil && os.SameFile(open, named)
}

// read returns a run's events, and counts the lines that are damaged.
func (r *run) read(l *Ledger) (events []*event, damaged int) {
	data := make([]byte, r.to-r.from)
	n, _ := r.file.ReadAt(data, r.from) // What cannot be read is counted below.
	for text := range bytes.Lines(data[:n]) {
		var line spoolLine
		if json.Unmarshal(text, &line) != nil || line.Sequence <= 0 {
			continue
		}
		e := &event{change: &line.change}
		if line.Note != nil {
			e = line.Note.event(l)
		}
		e.sequence, events = line.Sequence, append(events, e)
	}
	return events, r.rows - len(events)
}

// orphans takes the spools in dir whose writers have gone, oldest first, and returns their runs.
func orphans(dir string) (runs []*run) {
	for _, path := range spoolsByAge(dir) {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			continue
		}
		s := &spool{file: file, writer: strings.TrimSuffix(filepath.Base(path), spoolSuffix)}
		var own []*run
		if lockFile(file) == nil && s.linked() {
			own = s.runs()
		}
		if runs = append(runs, own...); len(own) == 0 {
			_ = file.Close()
		}
	}
	return runs
}

func spoolsByAge(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)   // As a rule there is no such folder.
	for _, entry := range entries { // A writer's name begins with its time.
		// An empty file may be one that its writer has yet to lock.
		if info, err := entry.Info(); err == nil && info.Size() > 0 && strings.HasSuffix(entry.Name(), spoolSuffix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// runs divides a whole spool, or returns nothing if it cannot be read now.
func (s *spool) runs() (runs []*run) {
	for lines := bufio.NewReader(s.file); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil
		}
		if len(line) == 0 {
			return runs
		}
		if len(runs) == 0 || runs[len(runs)-1].rows == maxGroup {
			runs = append(runs, &run{spool: s, from: s.size})
		}
		s.size += int64(len(line))
		r := runs[len(runs)-1]
		r.to, r.rows = s.size, r.rows+1
	}
}
