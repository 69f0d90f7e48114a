package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/hook"
	"github.com/tollhouse/tollhouse/ledger"
)

const agentsHelp = "AGENT is claude-code, codex, gemini or copilot."

func newHookCommand(a *app) *cobra.Command {
	var project bool
	cmd := &cobra.Command{
		Use:   "hook AGENT [EVENT]",
		Short: "Answer one event of a coding agent",
		Long: `Read one hook event from stdin and answer it. "tollhouse attach" has the agent run
this. Without --policy the coding preset applies, and without --db the ledger is
in your state folder. ` + agentsHelp,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			agent, err := hook.Find(args[0])
			if err != nil {
				return err
			}
			for _, file := range []*string{&a.policy, &a.db} {
				if project && filepath.IsLocal(*file) && !isPostgres(*file) && *file != ":memory:" {
					*file = filepath.Join(agent.Root(), *file)
				}
			}
			// The process is short, and collecting would take a fifth of its time.
			debug.SetGCPercent(1600)
			limitHeap()
			err = agent.Answer(cmd.Context(), a.hookConfig(cmd), append(args, "")[1], a.stdin, a.stdout)
			// An exit status would undo the answer, or reject the user's prompt.
			for _, closer := range slices.Backward(a.closers) {
				if lost := closer(context.WithoutCancel(cmd.Context())); lost != nil {
					a.report(lost)
				}
			}
			a.closers = nil
			return err
		},
	}
	cmd.Flags().BoolVar(&project, "project", false, "start a relative --policy or --db from the root of the agent's repository")
	return cmd
}

func (a *app) hookConfig(cmd *cobra.Command) hook.Config {
	leaveQueue := func() {}
	cfg := hook.Config{
		Waiting: func() { leaveQueue() },
		Report:  a.report,
		Policy:  func() (*tollhouse.Policy, error) { return a.hookPolicy(cmd) },
		Ledger: func(context.Context) (l *ledger.Ledger, err error) {
			l, leaveQueue, err = a.hookLedger(cmd)
			return l, err
		},
		Firewall: func(policy *tollhouse.Policy, opts *tollhouse.Options) (*tollhouse.Firewall, error) {
			if err := addTiers(policy, opts); err != nil {
				return nil, err
			}
			return tollhouse.New(policy, opts)
		},
	}
	for _, file := range []string{a.policy, cmp.Or(a.db, stateLedger())} {
		if path, err := filepath.Abs(file); file != "" && err == nil && !isPostgres(file) {
			cfg.Protect = append(cfg.Protect, path)
		}
	}
	return cfg
}

func (a *app) hookPolicy(cmd *cobra.Command) (*tollhouse.Policy, error) {
	if cmd.Flags().Changed("policy") {
		return a.loadPolicy(cmd)
	}
	return tollhouse.ParsePolicy("the coding preset", []byte(hook.Preset))
}

// hookLedger waits for its turn among the hooks, which lasts until leave or the command's end.
func (a *app) hookLedger(cmd *cobra.Command) (l *ledger.Ledger, leave func(), err error) {
	db, leave := stateLedger(), func() {}
	switch {
	case cmd.Flags().Changed("db"):
		db, err = a.dbName(cmd)
	case db == "":
		err = errors.New("there is no home folder to keep the ledger in: set HOME, or give --db")
	default:
		err = os.MkdirAll(filepath.Dir(db), 0o700)
	}
	if err != nil {
		return nil, leave, err
	}
	if !isPostgres(db) && db != ":memory:" {
		leave = queueFor(cmd.Context(), db)
		a.closers = append(a.closers, func(context.Context) error { leave(); return nil })
	}
	if l, err = openLedger(cmd.Context(), db, false); err == nil {
		a.closers = append(a.closers, l.Close)
	}
	return l, leave, err
}

// stateLedger returns the path of the user's own ledger, which hooks write, or "".
func stateLedger() string {
	dir := os.Getenv("XDG_STATE_HOME")
	if runtime.GOOS == "windows" {
		dir = os.Getenv("LOCALAPPDATA")
	}
	if !filepath.IsAbs(dir) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(dir, "tollhouse", defaultDB)
}
