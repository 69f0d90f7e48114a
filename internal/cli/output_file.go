package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/tollhouse/tollhouse/internal/text"
)

// spareInputs refuses a path that is one of the run's inputs.
func spareInputs(path string, inputs []string) error {
	if existing, err := os.Stat(path); err == nil && existing.Mode().IsRegular() {
		for _, input := range inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
				return fmt.Errorf("%s is an input and would be lost: choose another name", text.Printable(path))
			}
		}
	}
	return nil
}

// replaceFile leaves the old file whole if the new one cannot be written.
func replaceFile(path string, data []byte) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o644)
	}
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	defer os.Remove(draft)
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil { // Unsynced, a power cut could leave it empty.
		return err
	}
	return os.Rename(draft, path)
}
