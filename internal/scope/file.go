package scope

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tollhouse/tollhouse/internal/detect"
)

// A file is two lines: this header, with the version and the SHA-256 of the
// second line, and the model as JSON.
const (
	header  = "tollhouse-classifier %d %x\n"
	version = 1
	maxFile = 8 << 20
)

// Encode returns the contents of m's file.
func (m *Model) Encode() ([]byte, error) {
	body, err := json.Marshal(m)
	return fmt.Appendf(nil, header+"%s\n", version, sha256.Sum256(body), body), err
}

// Load reads a model's file.
func Load(path string) (*Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: name a file that tollhouse train wrote", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("%w: name a file that tollhouse train wrote", err)
	}
	return Parse(path, data)
}

// Parse reads the contents of the file of that name.
func Parse(name string, data []byte) (*Model, error) {
	m, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

var errCorrupt = errors.New("the classifier is corrupt: copy it again, or run tollhouse train again")

func parse(data []byte) (*Model, error) {
	first, body, _ := bytes.Cut(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\n"))
	body = bytes.TrimSpace(body)
	var written int
	var sum []byte
	fields, _ := fmt.Sscanf(string(first[:min(len(first), 200)]), header, &written, &sum) // The count says enough.
	actual := sha256.Sum256(body)
	switch {
	case bytes.HasPrefix(first, []byte("PK")):
		return nil, errors.New("this is a zip file, and a .hbfw runs only in Python: pass it as model_path, or run tollhouse train")
	case fields == 0:
		return nil, errors.New("not a classifier, or a corrupt one: name a file that tollhouse train wrote")
	case written > version:
		return nil, fmt.Errorf("the classifier has version %d, which is newer than this Tollhouse reads (%d): upgrade, or run tollhouse train again", written, version)
	case written != version || len(data) > maxFile || !bytes.Equal(sum, actual[:]):
		return nil, errCorrupt
	}
	m := new(Model)
	if json.Unmarshal(body, m) != nil || len(m.Heads) == 0 {
		return nil, errCorrupt
	}
	for _, h := range m.Heads {
		if !h.whole() {
			return nil, errCorrupt
		}
	}
	return m, nil
}

func (h *head) whole() bool {
	if h == nil || len(h.Attack.Meaning) != detect.MeaningWidth || len(h.Usual) != detect.MeaningWidth || h.Allow > h.Block {
		return false
	}
	for _, c := range h.Categories {
		if len(h.Categories) > 1 && (c.Scorer == nil || len(c.Scorer.Meaning) != detect.MeaningWidth) {
			return false
		}
	}
	return len(h.Categories) > 0
}
