package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
)

// firewall builds the firewall that --policy describes and prints the policy's
// warnings. A nil opts means the defaults. Unless opts has a ledger, it records
// in the one that --db names, if that flag was given.
func (a *app) firewall(cmd *cobra.Command, opts *tollhouse.Options) (*tollhouse.Firewall, error) {
	policy, err := a.loadPolicy(cmd)
	if err != nil {
		return nil, err
	}
	return a.newFirewall(cmd, policy, opts)
}

func (a *app) newFirewall(cmd *cobra.Command, policy *tollhouse.Policy, opts *tollhouse.Options) (fw *tollhouse.Firewall, err error) {
	var o tollhouse.Options
	if opts != nil {
		o = *opts
	}
	if o.Ledger == nil && cmd.Flags().Changed("db") {
		if o.Ledger, err = a.writeLedger(cmd); err != nil {
			return nil, err
		}
	}
	return tollhouse.New(policy, &o)
}

// loadPolicy returns nil for the default policy.
func (a *app) loadPolicy(cmd *cobra.Command) (*tollhouse.Policy, error) {
	if a.policy == "" {
		// An unset shell variable must not swap the user's policy for the default.
		if cmd.Flags().Changed("policy") {
			return nil, errors.New("--policy is empty: name a file, or leave the flag out for the default policy")
		}
		return nil, nil
	}
	policy, err := tollhouse.LoadPolicy(a.policy)
	if err != nil {
		return nil, err
	}
	for _, warning := range policy.Warnings() {
		a.warn(warning)
	}
	return policy, nil
}

func (a *app) warn(message string) { _, _ = fmt.Fprintf(a.stderr, "tollhouse: warning: %s\n", message) }
