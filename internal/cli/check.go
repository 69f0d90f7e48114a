package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
)

func init() { register(newCheckCommand) }

func newCheckCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a policy and print its inventory",
		Long: `Validate a policy and list the boundaries that it covers. FILE defaults to
--policy and then to agent.yaml. Warnings go to stderr and do not fail the check.

--json prints one object, with file, boundaries, notes, warnings and report.`,
		RunE: func(_ *cobra.Command, args []string) error {
			path, err := a.policyArg(args)
			if err != nil {
				return err
			}
			return a.check(path)
		},
	}
}

func (a *app) check(path string) error {
	policy, err := tollhouse.LoadPolicy(path)
	if err != nil {
		return err
	}
	// The warnings are printed below, so the firewall need not log them.
	fw, err := tollhouse.New(policy, &tollhouse.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	inv := fw.Inventory(tollhouse.Adapter{})
	inv.Warnings = append(inv.Warnings, policy.Warnings()...)
	if a.json {
		return writeJSON(a.stdout, struct {
			File string `json:"file"`
			tollhouse.Inventory
		}{path, inv})
	}
	for _, w := range inv.Warnings {
		_, _ = fmt.Fprintf(a.stderr, "tollhouse: warning: %s\n", w)
	}
	_, err = fmt.Fprintf(a.stdout, "%s is valid.\n\n%s\n", path, inv.Report)
	return err
}
