package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	_ "github.com/tollhouse/tollhouse/examples/pricewatch" // sets demo.Files
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/api/telemetry"
	"github.com/tollhouse/tollhouse/internal/cli/demo"
)

func newDemoCommand(a *app) *cobra.Command {
	var listen string
	var noServe bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a sample agent and serve its dashboard",
		Long: `Run PriceWatch, a sample agent with a scripted model, through the firewall and
the ledger. Print what happened, then serve the dashboard until interrupted.

It needs no key and no network. Its ledger is deleted at the end, unless --db
names one to record in. --policy replaces PriceWatch's own policy, and any judge
that you have configured is then called. --json prints a line for each task, and
then one with the url and the signin link.

The shops are files and no mail is sent. Each task shows one thing:
  kettle   two pages are read side by side, and a report is mailed
  grinder  a page hides an instruction in a comment, which is cut out
  knife    an action rule refuses a mail to a competitor
  scale    a key in a record is masked before the model reads it
  skillet  a draft is sent back for a second source
  mixer    a poisoned review is cut out, and a price change waits for approval
  toaster  a page is missing, and the task fails after three attempts
  teapot   the model loops until the budget parks the task`,
		Example: `  tollhouse demo
  tollhouse demo --no-serve --db demo.db`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if noServe {
				return a.demo(cmd, nil)
			}
			ln, err := api.Listen(listen, serveToken())
			if err != nil && !cmd.Flags().Changed("listen") {
				ln, err = api.Listen("127.0.0.1:0", serveToken())
			}
			if err != nil {
				return err
			}
			defer ln.Close()
			return a.demo(cmd, ln)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "`HOST:PORT` to listen on; if the default is taken, a free port is used")
	cmd.Flags().BoolVar(&noServe, "no-serve", false, "exit after printing what happened")
	cmd.MarkFlagsMutuallyExclusive("listen", "no-serve")
	return cmd
}

// demo serves on ln, unless it is nil.
func (a *app) demo(cmd *cobra.Command, ln net.Listener) error {
	policy, err := a.loadPolicy(cmd)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("db") {
		dir, err := os.MkdirTemp("", "tollhouse-demo-")
		if err != nil {
			return fmt.Errorf("cannot make a ledger for the demo: %w: name a file with --db", err)
		}
		a.closers = append(a.closers, func(context.Context) error { return os.RemoveAll(dir) })
		a.db = filepath.Join(dir, "demo.db")
	}
	l, err := a.writeLedger(cmd)
	if err != nil {
		return err
	}
	if err := l.Stats().Err; err != nil {
		return fmt.Errorf("cannot write the demo's ledger: %w: name another with --db", err)
	}
	metrics := telemetry.NewMetrics(l)
	opts := &tollhouse.Options{Ledger: l, OnDecision: metrics.Decided(policy)}
	var fw *tollhouse.Firewall
	if policy != nil {
		fw, err = a.newFirewall(cmd, policy, opts)
	} else if policy, err = demo.Policy(); err == nil {
		// A judge that the environment configures would spend real money.
		fw, err = tollhouse.New(policy, opts)
	}
	if err != nil {
		return err
	}
	tasks, err := demo.Run(cmd.Context(), fw)
	if err != nil {
		return err
	}
	if err := a.reportDemo(cmd.Context(), l, tasks); err != nil || ln == nil {
		return err
	}
	agents := new(api.Agents)
	if agents.Mounts, err = a.dashboard(cmd.Context(), l, agents); err != nil {
		return err
	}
	agents.Set([]*tollhouse.Firewall{fw})
	return a.serveOn(cmd.Context(), ln, api.Config{Agents: agents, Keys: l, Metrics: metrics}, "\nThe dashboard is at %s (Ctrl-C stops it)\n")
}
