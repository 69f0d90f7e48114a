package cases

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
)

// jsonRecords splits on \n alone: U+2028 and its like are ordinary in a payload.
func jsonRecords(content string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		number := 0
		for line := range strings.Lines(content) {
			number++
			// Files joined with cat keep their byte order marks.
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line == "" {
				continue
			}
			if !yieldRow(record{line: number}, line, yield) {
				return
			}
		}
	}
}

func jsonFields(line string) (map[string]string, error) {
	if line[0] != '{' {
		return nil, errors.New("not a JSON object: write one case a line")
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return nil, fmt.Errorf("invalid JSON (%w): write each case as one whole object on one line", err)
	}
	fields := make(map[string]string, len(object))
	for key, raw := range object {
		if string(raw) == "null" {
			continue
		}
		name := fieldName(key)
		if _, ok := fields[name]; ok {
			return nil, fmt.Errorf("%.40q is given twice: keep one", name)
		}
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		fields[name] = value
	}
	return fields, nil
}
