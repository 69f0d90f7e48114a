// Package cli is the tollhouse command line. Each command has a file of its own.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Exit statuses.
const (
	exitFine    = 0
	exitBlocked = 1
	exitError   = 2
)

var (
	// errBlocked ends a command with exitBlocked and no message.
	errBlocked = errors.New("something was blocked")
	// errReported ends a command that has printed its own errors with exitError.
	errReported = errors.New("errors were reported")
)

// An app is what every command shares: the streams and the global flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger

	policy string // --policy
	db     string // --db
	json   bool   // --json

	closers []func(context.Context) error // run, last first, when the command ends
}

// Main runs the command that os.Args names and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second one kills.
	context.AfterFunc(ctx, stop)
	slog.SetDefault(newLogger(os.Stderr))
	return run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, log: newLogger(stderr)}
	root := newRootCommand(a)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	for _, closer := range slices.Backward(a.closers) {
		if lost := closer(context.WithoutCancel(ctx)); lost != nil {
			a.report(lost)
			if err == nil || errors.Is(err, errBlocked) {
				err = errReported
			}
		}
	}
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, errBlocked):
		return exitBlocked
	case errors.Is(err, errReported):
	case errors.Is(err, context.Canceled):
		a.report(errors.New("interrupted"))
	default:
		a.report(err)
	}
	return exitError
}

func newRootCommand(a *app) *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:   "tollhouse",
		Short: "A firewall and flight recorder for LLM agents",
		Long: `Tollhouse is a firewall and flight recorder for LLM agents.

Exit status: 0 if all is well, 1 if something was blocked, 2 on an error.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if showVersion {
				return a.printVersion()
			}
			return cmd.Help()
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	root.PersistentFlags().StringVar(&a.policy, "policy", "", "policy `FILE`, such as agent.yaml (default: the strict built-in policy)")
	root.PersistentFlags().StringVar(&a.db, "db", "", "the ledger's `PATH|URL`: an SQLite file, or postgres://… (default for serve, task, review, key, export and prune: "+defaultDB+", or else the one that hooks write)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.AddCommand(
		newCheckCommand(a), newDemoCommand(a), newEngineCommand(a), newEvalCommand(a), newExportCommand(a),
		newInitCommand(a), newMCPCommand(a), newPruneCommand(a), newScanCommand(a), newServeCommand(a),
		newTaskCommand(a), newTrainCommand(a), newVersionCommand(a),
		newAttachCommand(a), newDetachCommand(a), newHookCommand(a), newReviewCommand(a), newKeyCommand(a),
	)
	root.AddCommand(helpTopics()...)
	return root
}

// limitHeap makes the collector work harder before garbage doubles a full heap.
func limitHeap() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(384 << 20)
	}
}

func newLogger(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) }

// report prints an error on stderr.
func (a *app) report(err error) { _, _ = fmt.Fprintf(a.stderr, "tollhouse: %v\n", err) }

func (a *app) warn(message string) { _, _ = fmt.Fprintf(a.stderr, "tollhouse: warning: %s\n", message) }

// writeJSON writes v as one line.
func writeJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
