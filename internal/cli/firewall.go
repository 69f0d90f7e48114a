package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
)

// firewall builds the firewall that --policy describes and prints the policy's
// warnings. A nil opts means the defaults.
func (a *app) firewall(cmd *cobra.Command, opts *tollhouse.Options) (*tollhouse.Firewall, error) {
	if a.policy == "" {
		// An unset shell variable must not swap the user's policy for the default.
		if cmd.Flags().Changed("policy") {
			return nil, errors.New("--policy is empty: name a file, or leave the flag out for the default policy")
		}
		return tollhouse.New(nil, opts)
	}
	policy, err := tollhouse.LoadPolicy(a.policy)
	if err != nil {
		return nil, err
	}
	for _, warning := range policy.Warnings() {
		a.warn(warning)
	}
	return tollhouse.New(policy, opts)
}

func (a *app) warn(message string) { _, _ = fmt.Fprintf(a.stderr, "tollhouse: warning: %s\n", message) }
