package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
	"github.com/tidwall/sjson"

	"github.com/tollhouse/tollhouse/internal/action/place"
	"github.com/tollhouse/tollhouse/internal/text"
)

// settings says where and how an agent is told of its hooks.
type settings struct {
	// folder is in the home folder, unless a variable moves one of the two.
	folder, folderVar, homeVar string
	file, projectFile          string
	// projectVar is the variable in which it tells a hook its project.
	projectVar string
	// blank is a file with no hooks, if that is more than {}.
	blank string
	// off is the setting that switches hooks off, and its value.
	off   [2]string
	entry func(command string, m moment) object
}

// Folder returns the user's folder of settings for the agent, and the name that it has unless a variable moves it.
func (s *settings) Folder() (path, usual string) {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv(s.folderVar), filepath.Join(cmp.Or(os.Getenv(s.homeVar), home, "~"), s.folder)), s.folder
}

func (s *settings) userFile() string {
	folder, _ := s.Folder()
	return filepath.Join(folder, s.file)
}

// SettingsFile returns the file that holds a project's hooks, or with no project the user's.
func (a *Agent) SettingsFile(project string) string {
	if project == "" {
		return a.userFile()
	}
	return filepath.Join(project, a.projectFile)
}

// An Edit is what became of a settings file.
type Edit struct {
	Changed bool
	// Off names a setting in it that keeps hooks from running.
	Off string
}

// Attach has a settings file run our hooks, in place of any that it had from
// us, and leaves the rest of it as it is.
func (a *Agent) Attach(file string, c Command) (Edit, error) {
	return a.edit(file, c, true)
}

// Detach takes our hooks out of a settings file.
func (a *Agent) Detach(file string, c Command) (Edit, error) {
	return a.edit(file, c, false)
}

func (a *Agent) edit(file string, c Command, attach bool) (Edit, error) {
	blank := cmp.Or(a.blank, "{}") + "\n"
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Edit{}, err
	}
	before, err := text.Decode(data)
	if err != nil {
		return Edit{}, fmt.Errorf("%s is not text, and was left as it is: mend it or move it away", file)
	} else if strings.TrimSpace(before) == "" {
		before = blank
	}
	plain := uncommented(before)
	old := gjson.Get(plain, "hooks")
	if err = text.CheckJSON(plain); err == nil && (!gjson.Parse(plain).IsObject() || old.Type != gjson.Null && !old.IsObject()) {
		err = errors.New(`the settings and their "hooks" must be objects`)
	}
	if err != nil {
		return Edit{}, fmt.Errorf("%s was left as it is: %w: mend it and run this again", file, err)
	}
	if name := cmp.Or(repeated(gjson.Parse(plain), "hooks"), repeated(old, slices.Collect(maps.Keys(a.events))...)); name != "" {
		return Edit{}, fmt.Errorf("%s has the key %q twice, and was left as it is: join the two and run this again", file, name)
	}
	had := "{}"
	if old.IsObject() {
		had = old.Raw
	}
	hooks := a.without(had, c)
	for _, name := range slices.Sorted(maps.Keys(a.events)) {
		if list := gjson.Get(hooks, name); attach && list.Exists() && !list.IsArray() {
			return Edit{}, fmt.Errorf("hooks.%s in %s is not a list, so the file was left as it is: mend it and run this again", name, file)
		} else if attach {
			var entry strings.Builder
			_ = encode(&entry, a.entry(c.line(a, name), a.events[name])) // A builder takes everything.
			hooks, _ = sjson.SetRaw(hooks, name+".-1", entry.String())
		}
	}
	var e Edit
	if a.off[0] != "" && gjson.Get(plain, a.off[0]).Raw == a.off[1] {
		e.Off = a.off[0]
	}
	sorted := &pretty.Options{SortKeys: true}
	if e.Changed = !bytes.Equal(pretty.Ugly(pretty.PrettyOptions([]byte(hooks), sorted)), pretty.Ugly(pretty.PrettyOptions([]byte(had), sorted))); !e.Changed {
		return e, nil
	}
	after := splice(liftComments(before), hooks)
	if a.blank != "" && bytes.Equal(pretty.Ugly([]byte(after)), pretty.Ugly([]byte(blank))) {
		return e, os.Remove(file) // The file was ours alone.
	}
	return e, save(file, after)
}

// repeated returns one of the keys that an object has twice. An agent would read the last, and we the first.
func repeated(v gjson.Result, keys ...string) string {
	seen := map[string]bool{}
	for key := range v.ForEach {
		if seen[key.Str] {
			return key.Str
		}
		seen[key.Str] = slices.Contains(keys, key.Str)
	}
	return ""
}

// without returns a value of "hooks" less our handlers, and what held only those.
func (a *Agent) without(hooks string, c Command) string {
	var prune func(list gjson.Result) (kept string, empty bool)
	prune = func(list gjson.Result) (string, bool) {
		var kept []string
		for _, item := range list.Array() {
			raw, ours := item.Raw, c.wrote(a, item.Get("command").Str+item.Get("bash").Str)
			if inner := item.Get("hooks"); inner.IsArray() {
				handlers, empty := prune(inner)
				raw, _ = sjson.SetRaw(raw, "hooks", handlers)
				ours = empty
			}
			if !ours {
				kept = append(kept, raw)
			}
		}
		return "[" + strings.Join(kept, ",") + "]", len(kept) == 0 && len(list.Array()) > 0
	}
	for name, list := range gjson.Parse(hooks).ForEach {
		if kept, empty := prune(list); list.IsArray() && empty {
			hooks, _ = sjson.Delete(hooks, gjson.Escape(name.Str))
		} else if list.IsArray() {
			hooks, _ = sjson.SetRaw(hooks, gjson.Escape(name.Str), kept)
		}
	}
	return hooks
}

// save replaces a file in one step, through any link and with its own mode.
func save(file, content string) error {
	file = place.Resolve(place.Absolute("", file))
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(file); err == nil {
		mode = info.Mode().Perm()
	}
	draft := fmt.Sprintf("%s.%d.tmp", file, os.Getpid())
	defer os.Remove(draft)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(draft, []byte(content), mode), os.Chmod(draft, mode)); err != nil {
		return err
	}
	return os.Rename(draft, file)
}
