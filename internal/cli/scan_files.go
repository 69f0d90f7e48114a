package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/extract"
	"github.com/tollhouse/tollhouse/internal/text"
)

const stdinName = "-"

// A target is a file to screen, or the reason why it cannot be.
type target struct {
	path string
	// usual, if set, is the path that tells what kind of file it is.
	usual string
	stdin bool
	err   error
}

func findTargets(args []string) []target {
	var targets []target
	stdinTaken := false
	for _, path := range args {
		if path == stdinName {
			t := target{path: path, stdin: true}
			if stdinTaken {
				t.err = errors.New("can be read only once: give - once")
			}
			targets, stdinTaken = append(targets, t), true
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			targets = append(targets, folderTargets(path)...)
		} else {
			// A pipe that the user names is read, as in <(curl ...).
			targets = append(targets, target{path: path, err: err})
		}
	}
	return targets
}

func folderTargets(root string) []target {
	var targets []target
	// The separator makes the walk enter a root that is itself a link. Errors
	// travel in the targets, so the walk has none to return.
	_ = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if entry.Name() == ".git" && filepath.Clean(path) != filepath.Clean(root) {
				return fs.SkipDir
			}
			return nil
		}
		var info fs.FileInfo
		if err == nil {
			info, err = os.Stat(path)
		}
		switch {
		case err != nil:
		case info.IsDir() && leadsInto(root, path):
			return nil // the walk reaches those files by their own names
		case info.IsDir():
			err = errors.New("a link to a folder elsewhere is not followed: name it to scan it")
		case !info.Mode().IsRegular():
			err = errors.New("not a regular file, so reading it might never end: name it to scan it")
		}
		targets = append(targets, target{path: path, err: err})
		return nil
	})
	if len(targets) == 0 {
		return []target{{path: root, err: errors.New("the folder holds no files: check the path")}}
	}
	return targets
}

// leadsInto reports whether link resolves to root or to something under it.
func leadsInto(root, link string) bool {
	paths := [2]string{root, link}
	for i, path := range paths {
		abs, err := filepath.Abs(path)
		if err != nil {
			return false
		}
		if paths[i], err = filepath.EvalSymlinks(abs); err != nil {
			return false
		}
	}
	rel, err := filepath.Rel(paths[0], paths[1])
	return err == nil && filepath.IsLocal(rel)
}

func (t target) label() string {
	if t.stdin {
		return "(stdin)"
	}
	return text.Printable(t.path)
}

// read puts the target in an input: plain text as the payload, so that its
// passages have lines and columns, and anything else as a file. Of an oversize
// file it reads just enough for the firewall to refuse it.
func (t target) read(stdin io.Reader, in *tollhouse.Input) error {
	if t.err != nil {
		return withoutPath(t.err)
	}
	r := stdin
	if !t.stdin {
		f, err := os.Open(t.path)
		if err != nil {
			return withoutPath(err)
		}
		defer f.Close()
		r = f
	}
	data, err := io.ReadAll(io.LimitReader(r, tollhouse.MaxFile+1))
	if err != nil {
		return withoutPath(err)
	}
	file := extract.File{Data: data}
	if !t.stdin {
		file.Name = filepath.Base(t.path)
	}
	var plain bool
	if in.Payload, in.Unread, plain = extract.Plain(file); !plain {
		in.Files = []tollhouse.File{tollhouse.File(file)}
	}
	return nil
}

// withoutPath drops the unescaped file name that the os package puts in its errors.
func withoutPath(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("no such file or folder: check the path")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
