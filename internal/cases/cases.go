// Package cases reads labelled payloads from JSON Lines, CSV and TSV files,
// and from the exports of promptfoo and PyRIT.
package cases

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
)

// maxFile bounds one file once it is unpacked, since cases are held in memory.
const maxFile = 100 << 20

var (
	extensions = []string{".jsonl", ".ndjson", ".csv", ".tsv"}
	// lookalikes may hold cases, but a folder's are not read.
	lookalikes = []string{".json", ".xlsx", ".xls", ".ods", ".parquet"}
)

// A Case is a payload and the verdict that it should get.
type Case struct {
	ID       string // "file:line" if the file gives none
	Payload  string
	Class    tollhouse.Class
	Expected tollhouse.Verdict  // Pass or Block
	Category tollhouse.Category // of the block; not checked
	Source   string             // the file's name if the file gives none
	Group    string
	Language string
	// Spans mark the injected text. They lie inside Payload.
	Spans    []tollhouse.Span
	Window   []tollhouse.Message
	Boundary tollhouse.Boundary
}

// Input returns what the firewall is given for c.
func (c Case) Input() tollhouse.Input {
	return tollhouse.Input{Payload: c.Payload, Class: c.Class, Window: c.Window, Boundary: c.Boundary}
}

// Files replaces each folder in paths by the case files under it, sorted by name.
func Files(paths []string) ([]string, error) {
	var files []string
	for _, root := range paths {
		info, err := os.Stat(root)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: no such file or folder: check the path", root)
		} else if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			files = append(files, root)
			continue
		}
		before := len(files)
		err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
			switch _, ext := splitName(name); {
			case err != nil:
				return fmt.Errorf("%s: %w", root, err)
			case hidden && entry.IsDir():
				return fs.SkipDir
			case hidden || entry.IsDir():
				return nil
			case slices.Contains(lookalikes, ext):
				slog.Warn("a file in a folder of cases is not read: name a .json file itself, and save a table as CSV", "file", filepath.Join(root, name))
				return nil
			case !slices.Contains(extensions, ext):
				return nil
			}
			path := filepath.Join(root, name)
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s: not a regular file: move it out of the folder, or name it to read it", path)
			}
			files = append(files, path)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s: no case files: their names must end in %s, with or without .gz", root, strings.Join(extensions, ", "))
		}
	}
	return files, nil
}

// Read returns the cases in files, in order. Those that name no trust class
// get class. An error names the file and the line.
func Read(files []string, class tollhouse.Class) ([]Case, error) {
	var all []Case
	for _, path := range files {
		content, err := readText(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		cases, err := parse(path, content, class)
		if err != nil {
			return nil, err
		}
		all = append(all, cases...)
	}
	return all, nil
}

func parse(path, content string, class tollhouse.Class) (cases []Case, err error) {
	stem, ext := splitName(path)
	records, err := recordsOf(content, ext)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for r, err := range records {
		var c Case
		if err == nil {
			c, err = r.toCase(class)
		}
		switch {
		case errors.Is(err, errNotText):
			slog.Warn("a prompt that is not text is left out", "file", path, "item", r.line)
			continue
		case err != nil && r.inList:
			return nil, fmt.Errorf("%s: item %d of the list: %w", path, r.line, err)
		case err != nil:
			return nil, fmt.Errorf("%s:%d: %w", path, r.line, err)
		case c.ID == "":
			c.ID = fmt.Sprintf("%s:%d", path, r.line)
		}
		c.Source = cmp.Or(c.Source, stem)
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s: no cases: add a line for each, with its payload and expected verdict", path)
	}
	return cases, nil
}

// recordsOf tells the format by the file's extension, or else by how it starts.
func recordsOf(content, ext string) (iter.Seq2[record, error], error) {
	if first, _, _ := strings.Cut(content, "\n"); strings.Contains(strings.TrimRight(first, "\r"), "\r") {
		content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content) // The lines end in CR.
	}
	start := strings.TrimSpace(content)
	named := ext == ".jsonl" || ext == ".ndjson" || ext == ".json"
	if start != "" && !named && (ext == ".csv" || ext == ".tsv" || start[0] != '{' && start[0] != '[') {
		return tableRecords(content), nil
	}
	first, _, more := strings.Cut(start, "\n")
	if start == "" || more && text.CheckJSON(first) == nil {
		return jsonRecords(content), nil
	}
	err := text.CheckJSON(content)
	if err == nil {
		return documentRecords(start), nil
	} else if start[0] == '[' || strings.TrimSpace(first) == "{" {
		return nil, fmt.Errorf("%w: write one list of cases, or each case as one object on one line", err)
	}
	return jsonRecords(content), nil
}

// splitName turns "dev/mail.JSONL.gz" into "mail" and ".jsonl".
func splitName(path string) (stem, ext string) {
	name := filepath.Base(path)
	if gz := filepath.Ext(name); strings.EqualFold(gz, ".gz") {
		name = strings.TrimSuffix(name, gz)
	}
	ext = filepath.Ext(name)
	return strings.TrimSuffix(name, ext), strings.ToLower(ext)
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer f.Close()
	buffered := bufio.NewReader(f)
	var r io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return "", fmt.Errorf("damaged gzip file (%w): copy or pack it again", err)
		}
	}
	content, err := text.Read(r, maxFile)
	switch {
	case errors.Is(err, text.ErrTooLarge):
		return "", fmt.Errorf("%w: split it into several files", err)
	case errors.Is(err, text.ErrBinary):
		return "", errors.New("not a text file: save it as CSV or JSON Lines, in UTF-8")
	case err != nil:
		return "", fmt.Errorf("%w: copy or pack it again", err)
	}
	return content, nil
}
