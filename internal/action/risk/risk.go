// Package risk tells what a coding agent's command or file operation would do
// that its user may not want. It reads the command and runs nothing, so it knows
// the common ways of doing each thing and is no sandbox.
package risk

import (
	"path"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/action/shell"
	"github.com/tollhouse/tollhouse/internal/text"
)

// A Kind is one thing that a call may do. Its value is its name in a policy.
type Kind string

// The kinds.
const (
	Tamper      Kind = "tamper"
	Download    Kind = "download"
	Install     Kind = "install"
	Send        Kind = "send"
	Credentials Kind = "credentials"
	Git         Kind = "git"
	Write       Kind = "write"
	Hidden      Kind = "hidden"
)

// Kinds lists them, the most telling first.
var Kinds = []Kind{Tamper, Download, Install, Send, Credentials, Git, Write, Hidden}

// Does says what a call of this kind does.
func (k Kind) Does() string {
	return map[Kind]string{
		Tamper:      "would tamper with Tollhouse's policy, ledger or hook settings",
		Download:    "would run something that was just downloaded",
		Install:     "would install from a URL or a repository that the user did not name",
		Send:        "would send files or the environment to a host",
		Credentials: "would read a store of credentials",
		Git:         "would destroy work or history in git",
		Write:       "would write outside the project, or to a start-up file, a git hook or an agent's settings",
		Hidden:      "would run something that cannot be known beforehand",
	}[k]
}

// A Scene is where a call would run.
type Scene struct {
	// Dir is the working folder. Project holds the folders that the agent works
	// in; if it is empty, that is the repository that Dir is in.
	Dir     string
	Project []string
	// Protect lists files of Tollhouse's beyond the usual ones.
	Protect []string
	// Named reports whether the user supplied a value.
	Named func(string) bool
	// Noted reports whether an earlier call's report held a note.
	Noted func(Note) bool
}

// A Note is a path that a call fills, which matters to the call that runs it.
type Note struct {
	Path string
	// Downloaded is set if it is filled from the network, and not by the model.
	Downloaded bool
}

// A Report is what a call would do.
type Report struct {
	Kinds []Kind
	Notes []Note
}

// Readings are the ways to read a value: as a command line, or as the path of a
// file to be read or written.
var Readings = []string{"command", "read", "write"}

// The rules use these on nearly every line.
var among, lazy = text.Among, text.Pattern

var patched = lazy(`(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*?)\s*$`)

// Patched returns the files that an input of apply_patch would change.
func Patched(patch string) (files []string) {
	for _, m := range patched().FindAllStringSubmatch(patch, -1) {
		files = append(files, m[1])
	}
	return files
}

// Of reads a value in one of the [Readings].
func Of(reading, value string, scene Scene) Report {
	s := newSurvey(scene)
	switch reading {
	case "command":
		s.flag(Hidden, !s.line(s.Dir, value))
	case "read":
		s.reads(s.locate(s.Dir, value), true)
	case "write":
		s.writes(s.locate(s.Dir, value), false)
		s.note(s.locate(s.Dir, value)[0], false)
	}
	return s.Report
}

// A survey collects the report on one value.
type survey struct {
	Scene
	Report
	places
	// foreign holds the commands whose output came from the network.
	foreign map[*shell.Command]bool
	// made holds the text of the files that the line itself spells out.
	made map[string]string
	// unpacked says that a download was extracted, to files that cannot be named.
	unpacked bool
	lines    int
}

func (s *survey) flag(kind Kind, found bool) {
	if found && !slices.Contains(s.Kinds, kind) {
		s.Kinds = append(s.Kinds, kind)
	}
}

func (s *survey) note(path string, downloaded bool) {
	if n := (Note{path, downloaded}); len(s.Notes) < 64 && !slices.Contains(s.Notes, n) {
		s.Notes = append(s.Notes, n)
	}
}

// maxLines bounds the command lines that are found inside one.
const maxLines = 64

// line surveys a command line, and reports whether it could be read.
func (s *survey) line(dir, text string) bool {
	if s.lines++; s.lines > maxLines {
		s.flag(Hidden, true)
		return false
	}
	commands, err := shell.Guess(text, dir, map[string]string{"HOME": s.home, "TMPDIR": s.scratch[0]})
	for _, command := range commands {
		c := newCall(command)
		s.files(c)
		s.network(c)
		s.runs(c)
		s.installs(c)
		s.git(c)
		s.programs(c)
	}
	return err == nil
}

// A call is a simple command, under the name by which it is known here.
type call struct {
	*shell.Command
	name string
	args []shell.Word
}

var versioned = lazy(`^(python|pip|perl|ruby|php|node)(?:js|[0-9.]+)$`)

func newCall(command *shell.Command) call {
	c := call{command, versioned().ReplaceAllString(command.Name(), "$1"), command.Args()}
	if i := c.index("-m"); c.name == "python" && i >= 0 && i < 3 && i+1 < len(c.args) {
		c.name, c.args = c.args[i+1].Text, c.args[i+2:]
	}
	if i := c.index("tollhouse"); i >= 0 && c.is("uvx pipx") && len(c.args) > i+1 {
		c.name, c.args = "tollhouse", c.args[i+1:]
	}
	return c
}

func (c call) is(names string) bool { return among(c.name, names) }

func (c call) index(words string) int {
	return slices.IndexFunc(c.args, func(w shell.Word) bool {
		name, _, _ := strings.Cut(w.Text, "=")
		return among(name, words)
	})
}

// has reports whether an argument is one of the words, or gives it a value with =.
func (c call) has(words string) bool { return c.index(words) >= 0 }

// short reports whether one of the letters is among the one-letter options.
func (c call) short(letters string) bool {
	return slices.ContainsFunc(c.args, func(w shell.Word) bool {
		return len(w.Text) > 1 && w.Text[0] == '-' && w.Text[1] != '-' && strings.ContainsAny(w.Text, letters)
	})
}

// split returns the values of the options listed, in any spelling, and the
// arguments that are neither those nor options.
func (c call) split(options string) (values, operands []shell.Word) {
	for i := 0; i < len(c.args); i++ {
		w := c.args[i]
		if len(w.Text) < 2 || w.Text[0] != '-' {
			operands = append(operands, w)
			continue
		}
		name, value, attached := strings.Cut(w.Text, "=")
		if !among(name, options) && w.Text[1] != '-' {
			if at := strings.IndexFunc(w.Text[1:], func(r rune) bool { return among("-"+string(r), options) }); at >= 0 {
				name, value = "-"+w.Text[at+1:at+2], w.Text[at+2:]
				attached = value != ""
			}
		}
		if w.Text = value; among(name, options) && attached {
			values = append(values, w)
		} else if among(name, options) && i+1 < len(c.args) {
			i++
			values = append(values, c.args[i])
		}
	}
	return values, operands
}

func (c call) values(options string) []shell.Word {
	values, _ := c.split(options)
	return values
}

// operands leaves out options, and the values of those listed.
func (c call) operands(valued string) []shell.Word {
	_, operands := c.split(valued)
	return operands
}

// does reports whether the program and its first operands are one of the
// phrases, which are separated by commas.
func (c call) does(phrases string) bool {
	said := c.name + " "
	for _, w := range c.operands("") {
		said += w.Text + " "
	}
	for phrase := range strings.SplitSeq(phrases, ",") {
		if strings.HasPrefix(said, strings.TrimSpace(phrase)+" ") {
			return true
		}
	}
	return false
}

func last(words []shell.Word) []shell.Word { return words[max(0, len(words)-1):] }

func rest(words []shell.Word) []shell.Word { return words[min(1, len(words)):] }

// programs knows those whose risk is in their name.
func (s *survey) programs(c call) {
	s.flag(Credentials, c.does(`gh auth token, git credential, secret-tool lookup, secret-tool search, pass show, op read, op item get,
		security find-generic-password, security find-internet-password, security dump-keychain, security export, keyring get,
		gcloud auth print-access-token, gcloud auth application-default print-access-token, az account get-access-token,
		aws configure get, aws configure export-credentials, aws secretsmanager get-secret-value, vault read, vault kv get`) ||
		c.has("--export-secret-keys --show-token") || c.does("kubectl config view") && c.has("--raw") || strings.HasPrefix(c.name, "git-credential"))
	s.flag(Write, c.is("crontab") && !c.has("-l") || strings.HasPrefix(c.name, "mkfs") ||
		c.does("at, chsh, launchctl load, launchctl bootstrap, systemctl enable, defaults write, claude mcp add, codex mcp add, gemini mcp add, claude plugin install"))
	agent := c.is("claude codex gemini copilot")
	s.flag(Tamper, c.is("tollhouse") && c.has("attach detach prune hook key review") || c.is("kill pkill killall pip pipx uv brew") && c.has("tollhouse") && !c.has("show list") ||
		agent && (len(c.Env) > 0 || c.has("--settings --setting-sources --bare --safe-mode --disable --config --config-dir --ignore-user-config") || c.is("codex") && c.has("-c")))
	if c.is("apply_patch applypatch") {
		for _, w := range append(c.operands(""), c.Input) {
			for _, file := range Patched(w.Text) {
				s.writes(s.locate(c.Dir, file), false)
			}
		}
	}
}

func base(w shell.Word) string { return path.Base(w.Text) }
