package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse/internal/action/place"
	"github.com/tollhouse/tollhouse/internal/action/risk"
	"github.com/tollhouse/tollhouse/internal/hook"
)

// An attachment is one agent, and the settings file to edit.
type attachment struct {
	agent   *hook.Agent
	file    string
	project bool
	root    string // the repository's, with project
	command hook.Command
}

func newAttachCommand(a *app) *cobra.Command {
	return settingsCommand(a.attach, &cobra.Command{
		Use:   "attach AGENT",
		Short: "Guard a coding agent through its hooks",
		Long: `Add Tollhouse's hooks to a coding agent's settings, and keep the rest of them.
--policy and --db are passed on to the hooks. ` + agentsHelp,
		Example: "  tollhouse attach claude-code",
	})
}

func newDetachCommand(a *app) *cobra.Command {
	return settingsCommand(a.detach, &cobra.Command{
		Use:   "detach AGENT",
		Short: "Remove Tollhouse's hooks from a coding agent",
		Long:  "Remove Tollhouse's hooks from a coding agent's settings. The ledger stays.\n" + agentsHelp,
	})
}

func settingsCommand(run func(*cobra.Command, attachment) error, cmd *cobra.Command) *cobra.Command {
	var t attachment
	cmd.Flags().BoolVar(&t.project, "project", false, "edit this repository's settings, and not your own")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) != 1 {
			return fmt.Errorf("name one agent, as in: %s claude-code. %s", cmd.CommandPath(), agentsHelp)
		}
		if t.agent, err = hook.Find(args[0]); err != nil {
			return err
		}
		if t.command.Program, err = ownProgram(t.project); err != nil {
			return err
		}
		if t.file = t.agent.SettingsFile(""); t.project {
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			t.root = risk.Repository(dir)
			t.file = t.agent.SettingsFile(t.root)
		}
		return run(cmd, t)
	}
	return cmd
}

// ownProgram prefers the entry on PATH, which outlives an upgrade. For
// settings that are shared, it gives the bare name.
func ownProgram(shared bool) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	listed, _ := exec.LookPath("tollhouse")
	if shared && filepath.IsAbs(listed) { // From pip, it is a script that hands over to this program.
		return "tollhouse", nil
	}
	own, _ := os.Stat(program)
	if found, err := os.Stat(listed); err != nil || !filepath.IsAbs(listed) || !os.SameFile(own, found) {
		return program, nil
	}
	return listed, nil
}

// spell gives a file as the settings name it: from the repository's root if it
// lies there, so that the name holds in every clone.
func (t attachment) spell(file string) string {
	path, err := filepath.Abs(file)
	if err != nil || isPostgres(file) {
		return file
	}
	if t.project {
		folder, name := filepath.Split(path)
		if inside, err := filepath.Rel(place.Resolve(t.root), filepath.Join(place.Resolve(folder), name)); err == nil && filepath.IsLocal(inside) {
			return filepath.ToSlash(inside)
		}
	}
	return path
}

func (a *app) attach(cmd *cobra.Command, t attachment) error {
	policy, err := a.hookPolicy(cmd)
	if err != nil {
		return err
	}
	if a.db == ":memory:" {
		return errors.New("each hook is a process of its own, so a ledger in memory would forget everything: give --db a file, or leave it out")
	}
	if u, err := url.Parse(a.db); t.project && isPostgres(a.db) && (err != nil || strings.Contains(u.User.String(), ":") || u.Query().Has("password")) {
		return errors.New("a repository's settings are shared, so --db may hold no password: take it out, and set PGPASSWORD or use ~/.pgpass")
	}
	for _, flag := range [][2]string{{"--policy", a.policy}, {"--db", a.db}} {
		if flag[1] != "" {
			t.command.Flags = append(t.command.Flags, flag[0], t.spell(flag[1]))
		}
	}
	if t.project && len(t.command.Flags) > 0 {
		t.command.Flags = append(t.command.Flags, "--project")
	}
	l, _, err := a.hookLedger(cmd)
	if err != nil {
		return err
	} else if err := l.Check(cmd.Context()); err != nil {
		return fmt.Errorf("the hooks could not write their ledger, so nothing was changed: %w", err)
	}
	if err := t.agent.Check(cmd.Context(), t.command, a.policy == ""); err != nil {
		return err
	}
	edit, err := t.agent.Attach(t.file, t.command)
	if err != nil {
		return err
	}
	todo := t.agent.ToDo
	if edit.Off != "" {
		todo = append([]string{"Take " + edit.Off + " out of that file: it switches all hooks off."}, todo...)
	}
	if t.project {
		needs := t.command.Program
		if a.policy != "" {
			needs += " and the policy at " + t.spell(a.policy)
		}
		todo = append(todo, "Trust this folder when the agent asks. Whoever shares these settings needs "+needs+", or their calls are denied.")
	}
	if a.json {
		return writeJSON(a.stdout, map[string]any{"agent": t.agent.Name, "file": t.file, "changed": edit.Changed, "to_do": todo, "not_covered": t.agent.Gaps})
	}
	state := "is attached to"
	if !edit.Changed {
		state = "was already attached to"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Tollhouse %s %s in %s, and the hook answers.\nPolicy: %s\n", state, t.agent.Title, t.file, cmp.Or(a.policy, "the coding preset"))
	if keep := policy.Review.Keep; keep.Duration() > 0 {
		fmt.Fprintf(&b, "What it stops is kept for %s, encrypted, so that tollhouse review can release a false alarm.\n", keep)
	}
	fmt.Fprintf(&b, "\nLeft for you to do:\n  - %s\n", strings.Join(todo, "\n  - "))
	fmt.Fprintf(&b, "\nWhat these hooks cannot cover:\n  - %s\n  - This is no sandbox: a test suite, a package or a disguised script can do anything.\n", strings.Join(t.agent.Gaps, "\n  - "))
	b.WriteString("\nTo see what its sessions did, run tollhouse task or tollhouse serve")
	if a.db != "" {
		b.WriteString(" with the same --db")
	}
	_, err = io.WriteString(a.stdout, b.String()+".\n")
	return err
}

func (a *app) detach(_ *cobra.Command, t attachment) error {
	edit, err := t.agent.Detach(t.file, t.command)
	switch {
	case err != nil:
	case a.json:
		err = writeJSON(a.stdout, map[string]any{"agent": t.agent.Name, "file": t.file, "changed": edit.Changed})
	case edit.Changed:
		_, err = fmt.Fprintf(a.stdout, "Tollhouse is detached from %s in %s.\n", t.agent.Title, t.file)
	default:
		_, err = fmt.Fprintf(a.stdout, "%s has no hooks of Tollhouse's.\n", t.file)
	}
	return err
}
