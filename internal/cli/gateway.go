package cli

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/gateway"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

func init() { extendServe(serveGateway) }

func serveGateway(a *app, cmd *cobra.Command) mounter {
	openai := cmd.Flags().String("openai-upstream", "", "base `URL` that /openai/v1 forwards to, such as https://api.openai.com/v1")
	anthropic := cmd.Flags().String("anthropic-upstream", "", "base `URL` that /anthropic forwards to, such as https://api.anthropic.com")
	timeout := cmd.Flags().Duration("upstream-timeout", gateway.DefaultTimeout, "how long an upstream may stay silent")
	return func(fw *tollhouse.Firewall) ([]api.Mount, error) {
		cfg := gateway.Config{Firewall: fw, Timeout: *timeout, Logger: a.log}
		if cfg.Timeout <= 0 {
			return nil, fmt.Errorf("--upstream-timeout is %v: give a positive time, such as 10m", cfg.Timeout)
		}
		var err error
		if cfg.OpenAI, err = upstreamURL(cmd, "openai-upstream", *openai); err != nil {
			return nil, err
		}
		if cfg.Anthropic, err = upstreamURL(cmd, "anthropic-upstream", *anthropic); err != nil {
			return nil, err
		}
		return gateway.Mounts(cfg), nil
	}
}

// upstreamURL is not a flag's own parser, whose errors would quote a URL that may hold a secret.
func upstreamURL(cmd *cobra.Command, flag, value string) (*url.URL, error) {
	if !cmd.Flags().Changed(flag) {
		return nil, nil
	}
	u, err := outbound.ParseURL(value)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return u, nil
}
