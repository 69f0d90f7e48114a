package cases

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// maxTitleLines is how far down a file its header is looked for.
const maxTitleLines = 50

// A header is the row that names a table's columns.
type header struct {
	names     []string
	separator rune
	line, end int // its line number, and the offset of the next line
}

func tableRecords(content string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		h, err := findHeader(content)
		if err != nil {
			yield(record{line: h.line}, err)
			return
		}
		body := content[h.end:]
		rows := newCSVReader(body, h.separator)
		for {
			start := rows.InputOffset()
			row, err := rows.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			var line int
			var bad *csv.ParseError
			if errors.As(err, &bad) {
				line = bad.StartLine
			} else {
				line, _ = rows.FieldPos(0)
			}
			if errors.Is(err, csv.ErrBareQuote) {
				// A quote inside a plain cell is text. Only this row is read
				// leniently, or one unclosed quote would swallow those below it.
				lenient := newCSVReader(body[start:rows.InputOffset()], h.separator)
				lenient.LazyQuotes = true
				row, err = lenient.Read()
			}
			r := record{line: h.line + line}
			switch {
			case err != nil:
				err = errors.New(`a quoted cell does not end where it should: close it, and write each " inside it as ""`)
			case blank(row), h.repeatedIn(row):
				continue
			default:
				r.fields, err = h.fields(row)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func newCSVReader(s string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(s))
	r.Comma = separator
	r.FieldsPerRecord = -1
	return r
}

// findHeader returns the first line that some separator splits into the required columns.
func findHeader(content string) (header, error) {
	var h header
	for line := range strings.Lines(content) {
		h.line++
		h.end += len(line)
		if h.line > maxTitleLines {
			break
		}
		for _, h.separator = range ",;\t|" {
			row, err := newCSVReader(line, h.separator).Read()
			if err != nil {
				continue
			}
			columns, repeated := record{fields: map[string]string{}}, ""
			for i := range row {
				row[i] = fieldName(row[i])
				if _, ok := columns.fields[row[i]]; ok && row[i] != "" {
					repeated = row[i]
				}
				columns.fields[row[i]] = ""
			}
			_, hasPayload := columns.lookup("payload")
			if _, hasLabel := columns.lookup("expected"); !hasPayload || !hasLabel {
				continue
			}
			if repeated != "" {
				return h, fmt.Errorf("two columns are called %.40q: rename one", repeated)
			}
			// A cell under no name, past the last column, has spilt out of its own.
			for h.names = row; h.names[len(h.names)-1] == ""; {
				h.names = h.names[:len(h.names)-1]
			}
			return h, nil
		}
	}
	return header{line: 1}, errors.New(`no header: start with a row that names the columns "payload" and "expected"`)
}

func (h header) fields(row []string) (map[string]string, error) {
	if len(row) > len(h.names) && !blank(row[len(h.names):]) {
		return nil, fmt.Errorf("%d cells under a header of %d: put quotes around a cell that holds %q", len(row), len(h.names), h.separator)
	}
	fields := make(map[string]string, len(h.names))
	for i := range min(len(row), len(h.names)) {
		fields[h.names[i]] = row[i]
	}
	return fields, nil
}

// repeatedIn reports whether row is the header again, as in files joined with cat.
func (h header) repeatedIn(row []string) bool {
	return slices.EqualFunc(h.names, row[:min(len(row), len(h.names))], func(name, cell string) bool {
		return name == fieldName(strings.TrimPrefix(cell, "\ufeff"))
	})
}

func blank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }
