package cli

import (
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/telemetry"
)

// serveHeap makes the collector work harder before garbage doubles a full server's heap.
const serveHeap = 384 << 20

func init() { register(newServeCommand) }

// A mounter returns more routes for serve, once its firewall is ready.
type mounter = func(*tollhouse.Firewall) ([]api.Mount, error)

var serveExtensions []func(*app, *cobra.Command) mounter

// extendServe lets a file add its own flags and routes to serve. Call it from init.
func extendServe(extend func(*app, *cobra.Command) mounter) {
	serveExtensions = append(serveExtensions, extend)
}

type serveFlags struct {
	listen   string
	hosts    []string
	mounters []mounter
}

func newServeCommand(a *app) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API",
		Long: `Serve the HTTP API until interrupted, then finish the requests in flight.
Tasks, decisions and sessions are kept in the ledger that --db names.

Any address but loopback needs TOLLHOUSE_TOKEN. Once that is set, every route
but /healthz asks for it, as a bearer token or in the Tollhouse-Token header.`,
		Example: `  tollhouse serve --policy agent.yaml
  curl 127.0.0.1:8717/v1/inspect -d '{"payload": "Blue kettle, $24", "cls": "ingest"}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd, flags) },
	}
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:8717", "`HOST:PORT` to listen on; port 0 picks a free one")
	cmd.Flags().StringSliceVar(&flags.hosts, "allow-host", nil, "host `NAME` that clients may use, such as a reverse proxy's (repeatable)")
	for _, extend := range serveExtensions {
		flags.mounters = append(flags.mounters, extend(a, cmd))
	}
	return cmd
}

func (a *app) serve(cmd *cobra.Command, flags serveFlags) error {
	for _, host := range flags.hosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			return fmt.Errorf("--allow-host %q is not a host name: give one such as tollhouse.example.com", host)
		}
	}
	policy, err := a.loadPolicy(cmd)
	if err != nil {
		return err
	}
	// A secret read from a file often ends in a newline, which no header can carry.
	token := strings.TrimSpace(os.Getenv("TOLLHOUSE_TOKEN"))
	ln, err := api.Listen(flags.listen, token)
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
	fw, err := a.newFirewall(cmd, policy, &tollhouse.Options{Ledger: l, OnDecision: metrics.Decided})
	if err != nil {
		return err
	}
	var mounts []api.Mount
	for _, mount := range flags.mounters {
		more, err := mount(fw)
		if err != nil {
			return err
		}
		mounts = append(mounts, more...)
	}
	addr := *ln.Addr().(*net.TCPAddr)
	handler := api.New(api.Config{
		Firewall: fw,
		Token:    token,
		Hosts:    flags.hosts,
		AnyHost:  !addr.IP.IsLoopback() && len(flags.hosts) == 0,
		Mounts:   mounts,
		Metrics:  metrics,
		Logger:   a.log,
	})
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(serveHeap)
	}
	if err := a.printServeURL(addr); err != nil {
		return err
	}
	return api.Serve(cmd.Context(), ln, handler, fw.Flush)
}

func (a *app) printServeURL(addr net.TCPAddr) error {
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	url := "http://" + addr.String()
	if a.json {
		return writeJSON(a.stdout, map[string]string{"url": url})
	}
	_, err := fmt.Fprintln(a.stdout, "Listening on", url)
	return err
}
