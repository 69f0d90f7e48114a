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
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/text"
)

// maxFile bounds one file once it is unpacked, since cases are held in memory.
const maxFile = 1 << 30

var extensions = []string{".jsonl", ".ndjson", ".csv", ".tsv"}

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
			case hidden || entry.IsDir() || !slices.Contains(extensions, ext):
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
		stem, ext := splitName(path)
		records := tableRecords(content)
		if start := strings.TrimSpace(content); start == "" || ext == ".jsonl" || ext == ".ndjson" || ext == ".json" ||
			ext != ".csv" && ext != ".tsv" && (start[0] == '{' || start[0] == '[') {
			var whole bool
			if records, whole = exportRecords(content); !whole {
				records = jsonRecords(content)
			}
		}
		before := len(all)
		for r, err := range records {
			var c Case
			if err == nil {
				c, err = r.toCase(class)
			}
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, r.line, err)
			}
			if c.ID == "" {
				c.ID = fmt.Sprintf("%s:%d", path, r.line)
			}
			c.Source = cmp.Or(c.Source, stem)
			all = append(all, c)
		}
		if len(all) == before {
			return nil, fmt.Errorf("%s: no cases: add a line for each, with its payload and expected verdict", path)
		}
	}
	return all, nil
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
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return "", fmt.Errorf("cannot be read to its end (%w): copy or pack it again", err)
	}
	if len(data) > maxFile {
		return "", errors.New("holds more than 1 GiB: split it into several files")
	}
	content, err := text.Decode(data)
	if errors.Is(err, text.ErrBinary) {
		return "", errors.New("not a text file: save it as CSV or JSON Lines, in UTF-8")
	}
	return content, err
}
