package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/api/telemetry"
	"github.com/tollhouse/tollhouse/internal/gateway"
)

const defaultListen = "127.0.0.1:8717"

type serveFlags struct {
	listen          string
	hosts, policies []string
	gateway         gatewayFlags
}

func newServeCommand(a *app) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API, the dashboard and the model gateway",
		Long: `Serve the HTTP API and the dashboard until interrupted, then finish the requests
in flight. Tasks, decisions and sessions are kept in the ledger that --db names.

Any address but loopback needs TOLLHOUSE_TOKEN. Once that is set, every route
but /healthz asks for it or for a key (see "tollhouse key"), as a bearer token or
in the Tollhouse-Token header. The dashboard asks once, in a form. The link that
is printed at the start signs you in as a reviewer, until the server stops.

Policies are read again when their files change, and on SIGHUP. With several,
a request names its agent in the Tollhouse-Agent header, or through its key.

The model gateway is on for each provider whose upstream is given.

The URL is the first line on stdout. On SIGINT or SIGTERM, requests in flight get
20 seconds and pending work 5 more, and the status is 2 if anything was cut off.
A second signal ends the server at once.`,
		Example: `  tollhouse serve --policy agent.yaml
  curl 127.0.0.1:8717/v1/inspect -d '{"payload": "Blue kettle, $24", "cls": "ingest"}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd, flags) },
	}
	cmd.Flags().StringVar(&flags.listen, "listen", defaultListen, "`HOST:PORT` to listen on; port 0 picks a free one")
	cmd.Flags().StringSliceVar(&flags.hosts, "allow-host", nil, "host `NAME` that clients may use, such as a reverse proxy's (repeatable)")
	cmd.Flags().StringArrayVar(&flags.policies, "policy", nil, "policy `FILE`, or a folder of them; repeat it for several agents (default: the strict built-in policy)")
	flags.gateway.add(cmd)
	addClassifierFlag(cmd)
	return cmd
}

func (a *app) serve(cmd *cobra.Command, flags serveFlags) error {
	for _, host := range flags.hosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			return fmt.Errorf("--allow-host %q is not a host name: give one such as tollhouse.example.com", host)
		}
	}
	upstreams, err := flags.gateway.config(cmd)
	if err != nil {
		return err
	}
	r := &roster{app: a, paths: flags.policies, agents: new(api.Agents)}
	r.read = r.digests()
	policies, err := a.loadPolicies(flags.policies)
	if err != nil {
		return err
	}
	classifier, err := flagClassifier(cmd)
	if err != nil {
		return err
	}
	ln, err := api.Listen(flags.listen, serveToken())
	if err != nil {
		return err
	}
	defer ln.Close()
	// Opened last, so that a refused start leaves no file behind.
	l, err := a.writeLedger(cmd)
	if err != nil {
		return err
	}
	metrics := telemetry.NewMetrics(l)
	r.build = func(policy *tollhouse.Policy, previous *tollhouse.Firewall) (*tollhouse.Firewall, error) {
		policy.Review.Dashboard = cmp.Or(policy.Review.Dashboard, serverURL(ln))
		opts := &tollhouse.Options{Ledger: l, OnDecision: metrics.Decided(policy), Classifier: classifier}
		if err := addTiers(policy, opts); err != nil {
			return nil, err
		} else if previous != nil {
			return previous.Reload(policy, opts)
		}
		return tollhouse.New(policy, opts)
	}
	pages, err := a.dashboard(cmd.Context(), l, r.agents)
	if err != nil {
		return err
	}
	r.agents.Mounts = func(fw *tollhouse.Firewall) []api.Mount {
		upstreams.Firewall, upstreams.Logger = fw, a.log
		return append(pages(fw), gateway.Mounts(upstreams)...)
	}
	if err := r.start(policies); err != nil {
		return err
	}
	l.Shared().Of(policies[0].policy.Name).Claim()
	defer r.watch(cmd.Context())()
	cfg := api.Config{Agents: r.agents, Keys: l, Hosts: flags.hosts, Metrics: metrics}
	return a.serveOn(cmd.Context(), ln, cfg, "Listening on %s\n")
}

// serveToken trims the secret: one read from a file often ends in a newline, which no header can carry.
func serveToken() string { return strings.TrimSpace(os.Getenv("TOLLHOUSE_TOKEN")) }

func serverURL(ln net.Listener) string {
	addr := *ln.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}

// serveOn announces the server's URL with a format, and serves until ctx ends.
func (a *app) serveOn(ctx context.Context, ln net.Listener, cfg api.Config, announce string) (err error) {
	addr := *ln.Addr().(*net.TCPAddr)
	cfg.Token, cfg.Logger, cfg.AnyHost = serveToken(), a.log, !addr.IP.IsLoopback() && len(cfg.Hosts) == 0
	// With a token, output that is no terminal is likely a log, where no secret belongs.
	if cfg.Token == "" || isTerminal(a.stdout) {
		cfg.Operator = rand.Text()
	}
	handler := api.New(cfg)
	limitHeap()
	urls := map[string]string{"url": serverURL(ln)}
	words := fmt.Sprintf(announce, urls["url"])
	if cfg.Operator != "" {
		urls["signin"] = urls["url"] + "/signin?key=" + cfg.Operator
		words += "To review what is stopped, sign in at " + urls["signin"] + "\n"
	}
	if a.json {
		err = writeJSON(a.stdout, urls)
	} else {
		_, err = fmt.Fprint(a.stdout, words)
	}
	if err != nil {
		return err
	}
	return api.Serve(ctx, ln, handler, func(ctx context.Context) (err error) {
		for _, fw := range cfg.Agents.All() {
			err = errors.Join(err, fw.Flush(ctx))
		}
		return err
	})
}
