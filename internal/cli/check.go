package cli

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api/inventory"
	"github.com/tollhouse/tollhouse/internal/cli/toollist"
)

func newCheckCommand(a *app) *cobra.Command {
	var live bool
	var tools string
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a policy and print its inventory",
		Long: `Validate a policy and list the boundaries that it covers. FILE defaults to
--policy and then to agent.yaml. Warnings go to stderr and do not fail the check.

The judge and the detectors are set up as they would be in use, so a missing key
is an error, but nothing is called. --live makes one real call to the judge.

--json prints one object, with file, boundaries, ruled_tools, notes, warnings and
report, and with --live also the judge's letter, elapsed_ms and cost_usd.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := a.policyArg(args)
			if err != nil {
				return err
			}
			var agent inventory.Agent
			if cmd.Flags().Changed("tools") {
				definitions, err := loadTools(cmd.Context(), tools)
				if err != nil {
					return err
				}
				agent = toollist.Describe(definitions)
			}
			return a.check(cmd.Context(), path, agent, live)
		},
	}
	cmd.Flags().BoolVar(&live, "live", false, "make one real call to the judge's model")
	cmd.Flags().StringVar(&tools, "tools", "", "warn of what has no rule among the tools in `SOURCE`: a JSON list of tool definitions, or a Python module:attribute")
	return cmd
}

func (a *app) check(ctx context.Context, path string, agent inventory.Agent, live bool) error {
	policy, err := tollhouse.LoadPolicy(path)
	if err != nil {
		return err
	}
	// The warnings are printed below, so the firewall need not log them.
	opts := &tollhouse.Options{Logger: slog.New(slog.DiscardHandler)}
	if err := addTiers(policy, opts); err != nil {
		return err
	}
	fw, err := trialFirewall(ctx, policy, *opts)
	if err != nil {
		return err
	}
	var call *liveCall
	if live {
		if call, err = callJudge(ctx, policy, opts); err != nil {
			return err
		}
	}
	inv := inventory.Of(fw, agent)
	inv.Warnings = append(inv.Warnings, policy.Warnings()...)
	if a.json {
		return writeJSON(a.stdout, struct {
			File string `json:"file"`
			inventory.Inventory
			Judge *liveCall `json:"judge,omitempty"`
		}{path, inv, call})
	}
	for _, w := range inv.Warnings {
		a.warn(w)
	}
	_, err = fmt.Fprintf(a.stdout, "%s is valid.\n\n%s\n", path, inv.Report)
	if err == nil && live {
		_, err = fmt.Fprintf(a.stdout, "\n%s\n", call)
	}
	return err
}
