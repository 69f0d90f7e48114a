package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse/internal/engine"
)

func init() { register(newEngineCommand) }

func newEngineCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "engine",
		Short:  "Serve the Python process that started this one",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Ctrl-C is the parent's to handle, and a write to a parent that has
			// died must not end the engine before it has drained.
			signal.Ignore(os.Interrupt, syscall.SIGHUP, syscall.SIGPIPE)
			return engine.Run(cmd.Context(), engine.Config{In: a.stdin, Out: a.stdout})
		},
	}
}
