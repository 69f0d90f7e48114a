package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Read returns the text of a file of at most limit bytes, as [Decode] does.
func Read(file io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return "", fmt.Errorf("cannot be read to its end (%w)", err)
	}
	if len(data) > limit {
		return "", fmt.Errorf("%w of %d MiB", ErrTooLarge, limit>>20)
	}
	return Decode(data)
}

// ErrTooLarge is returned by [Read] for a file past its limit.
var ErrTooLarge = errors.New("over the limit")

// CheckJSON says on which line a file stops being JSON. Unlike gjson's own
// check, it refuses nesting that would overflow the stack.
func CheckJSON(file string) error {
	if json.Valid([]byte(file)) {
		return nil
	}
	err := json.Unmarshal([]byte(file), new(json.RawMessage))
	line := 1
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok && bad.Offset > 0 {
		line += strings.Count(file[:bad.Offset-1], "\n")
	}
	return fmt.Errorf("line %d is not JSON (%w)", line, err)
}
