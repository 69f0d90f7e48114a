package cli

import (
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse/internal/gateway"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

type gatewayFlags struct {
	openai, anthropic string
	timeout           time.Duration
}

func (g *gatewayFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&g.openai, "openai-upstream", "", "base `URL` that /openai/v1 forwards to, such as https://api.openai.com/v1")
	f.StringVar(&g.anthropic, "anthropic-upstream", "", "base `URL` that /anthropic forwards to, such as https://api.anthropic.com")
	f.DurationVar(&g.timeout, "upstream-timeout", gateway.DefaultTimeout, "how long an upstream may stay silent")
}

func (g *gatewayFlags) config(cmd *cobra.Command) (cfg gateway.Config, err error) {
	if cfg.Timeout = g.timeout; cfg.Timeout <= 0 {
		return cfg, fmt.Errorf("--upstream-timeout is %v: give a positive time, such as 10m", cfg.Timeout)
	}
	if cfg.OpenAI, err = upstreamURL(cmd, "openai-upstream", g.openai); err == nil {
		cfg.Anthropic, err = upstreamURL(cmd, "anthropic-upstream", g.anthropic)
	}
	return cfg, err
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
