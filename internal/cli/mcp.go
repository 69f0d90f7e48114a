package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/mcpproxy"
	"github.com/tollhouse/tollhouse/internal/mcpproxy/mcpguard"
)

func newMCPCommand(a *app) *cobra.Command {
	var (
		config   mcpproxy.Config
		endpoint string
		headers  []string
		pinTools bool
		pinFile  string
	)
	cmd := &cobra.Command{
		Use:   "mcp {-- COMMAND [ARG...] | --url URL}",
		Short: "Guard an MCP server",
		Long: `Stand between an MCP client and one server. The client runs this command and
speaks to it on stdio. Tool calls are held to the policy's action rules, and all
that the server sends is screened. With --db, each call is recorded. Proxies with
the same --db and --conversation share what they know, across restarts too.

A blocked result is replaced, and is marked isError if it loses its structured
content, as a refused call is. A blocked error keeps its code. A blocked tool,
list entry, notification, or sampling or elicitation request is left out. Trusted
fields are read from structuredContent, or from a result that is one JSON text.

When the server fails, the client gets the error -32603:
  - for a request that passes --timeout, which is then cancelled at the server;
  - for all requests in flight, if the server exits, and the proxy exits with 2;
  - for those too, if the server prints a line that is no message or is too large
    and then makes no progress for 3 seconds, or 20 at startup;
  - for a page that lists more than 100,000 items.
A failed HTTP request fails alone, and a lost HTTP session is started again.

Once the client closes its end, answers still come for 2 seconds, and then the
server's process group is ended. If the proxy is killed, only Linux kills the
server too, and Windows never stops the server's own children. The server inherits
the environment, except TOLLHOUSE_* and HUMANBOUND_FIREWALL_*, so it can read a
key that judge.api_key_env names. OAuth is not supported. The requests of a
JSON-RPC batch are answered one by one.`,
		Example: `  tollhouse mcp --policy agent.yaml -- uvx mcp-server-git
  tollhouse mcp --url https://mcp.example/mcp --header 'Authorization: Bearer ${MCP_KEY}'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if config.Server, err = a.mcpServer(args, endpoint, headers); err != nil {
				return err
			}
			if config.Timeout < 0 {
				return errors.New("--timeout is negative: give a duration such as 90s, or 0 for none")
			}
			if len(config.Conversation) > 1024 {
				return errors.New("--conversation is longer than 1024 bytes: use a shorter id")
			}
			if cmd.Flags().Changed("pin-file") {
				if config.Pins, err = loadPins(pinFile); err != nil {
					return fmt.Errorf("--pin-file: %w", err)
				}
			} else if pinTools {
				config.Pins = mcpguard.NewPins(nil, nil)
			}
			policy, err := a.loadPolicy(cmd)
			if err != nil {
				return err
			}
			if config.Firewall, err = a.newFirewall(cmd, policy, &tollhouse.Options{OnDecision: a.logUnseen}); err != nil {
				return err
			}
			a.closers = append(a.closers, func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
				defer cancel()
				return config.Firewall.Flush(ctx)
			})
			// A write to a client that has left must not end the proxy before its child.
			brokenPipe := make(chan os.Signal, 1)
			signal.Notify(brokenPipe, syscall.SIGPIPE)
			defer signal.Stop(brokenPipe)
			limitHeap()
			config.In, config.Out, config.Log = io.NopCloser(a.stdin), a.stdout, a.log
			return mcpproxy.Run(cmd.Context(), config)
		},
	}
	f := cmd.Flags()
	f.SetInterspersed(false) // The server's own flags are not ours, even without "--".
	f.StringVar(&endpoint, "url", "", "the `URL` of a streamable HTTP server")
	f.StringArrayVar(&headers, "header", nil, "send `'NAME: VALUE'` to --url; ${VAR} reads the environment")
	f.StringVar(&config.Conversation, "conversation", "", "the `ID` of the conversation and its task (default: a new one for each run)")
	f.BoolVar(&pinTools, "pin-tools", false, "hide a tool whose definition changes while the proxy runs")
	f.StringVar(&pinFile, "pin-file", "", "as --pin-tools, and keep the pins in `FILE` from one run to the next")
	f.DurationVar(&config.Timeout, "timeout", 10*time.Minute, "fail a request that has had no answer or progress for this long; 0 waits for ever")
	addClassifierFlag(cmd)
	return cmd
}

// logUnseen shows what reaches the model unread or in log mode, which nothing else would without a ledger.
func (a *app) logUnseen(d tollhouse.Decision) {
	if len(d.Unread) > 0 {
		a.log.Warn("content that is not text was not screened", "boundary", d.Boundary.Name, "parts", len(d.Unread))
	}
	if d.Verdict == tollhouse.Block && d.ModeApplied == tollhouse.ModeLog {
		a.log.Warn("log mode let a block through", "boundary", d.Boundary.Name, "category", d.Category)
	}
}
