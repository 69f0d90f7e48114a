package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tollhouse/tollhouse/internal/mcpproxy/mcpguard"
	"github.com/tollhouse/tollhouse/internal/text"
)

const maxPinFile = 16 << 20

// loadPins reads a JSON object of tools' names and their definitions' digests.
// A missing file is made at once, so that a bad path fails at the start.
func loadPins(path string) (*mcpguard.Pins, error) {
	store := func(digests map[string]string) error {
		data, _ := json.MarshalIndent(digests, "", "  ") // It holds only strings.
		return replaceFile(path, append(data, '\n'))
	}
	digests := map[string]string{}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = store(digests); err == nil {
			return mcpguard.NewPins(nil, store), nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: name a file in a folder that you may write to", err)
	}
	defer f.Close()
	src, err := text.Read(f, maxPinFile)
	if err == nil && strings.TrimSpace(src) == "" { // We never write that, so pins may have been lost.
		err = errors.New("it is empty")
	} else if err == nil {
		if err = text.CheckJSON(src); err == nil && (json.Unmarshal([]byte(src), &digests) != nil || digests == nil) {
			err = errors.New("it is not an object of tools' names and digests")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: mend it, or remove it to pin every tool afresh", path, err)
	}
	return mcpguard.NewPins(digests, store), nil
}
