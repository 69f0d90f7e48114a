package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 4096
	drainTimeout   = 20 * time.Second
	flushTimeout   = 5 * time.Second
)

// Listen opens addr. Without a token it refuses any address but loopback.
func Listen(addr, token string) (net.Listener, error) {
	if addr == "" { // which net would take for every interface
		return nil, errors.New("the address to listen on is empty: give HOST:PORT, such as 127.0.0.1:8717")
	}
	// Resolve once, so that the address checked is the address opened.
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q (%w): give HOST:PORT, such as 127.0.0.1:8717", addr, err)
	}
	if token == "" && !tcp.IP.IsLoopback() {
		return nil, fmt.Errorf("other machines could reach %q: set TOLLHOUSE_TOKEN to a long random secret, or listen on 127.0.0.1", addr)
	}
	ln, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address, or port 0 for any free port", err)
	}
	return ln, nil
}

// Serve answers on ln until ctx ends. It then takes no more requests, gives
// those in flight time to finish, and calls flush.
func Serve(ctx context.Context, ln net.Listener, h http.Handler, flush func(context.Context) error) error {
	// Requests outlive ctx, or a stop would cancel what it means to drain.
	base := context.WithoutCancel(ctx)
	srv := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: defaultLimits.stall,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		BaseContext:       func(net.Listener) context.Context { return base },
	}
	drained := make(chan error, 1)
	drain := func() {
		ctx, cancel := context.WithTimeout(base, drainTimeout)
		defer cancel()
		err := srv.Shutdown(ctx)
		if err != nil {
			err = errors.Join(fmt.Errorf("requests still running after %v were cut off", drainTimeout), srv.Close())
		}
		drained <- err
	}
	stop := context.AfterFunc(ctx, drain)
	served := srv.Serve(netutil.LimitListener(ln, maxConnections))
	if errors.Is(served, http.ErrServerClosed) {
		served = nil
	}
	if stop() { // the listener failed
		drain()
	}
	err := errors.Join(served, <-drained)

	flushCtx, cancel := context.WithTimeout(base, flushTimeout)
	defer cancel()
	if flushed := flush(flushCtx); flushed != nil {
		err = errors.Join(err, fmt.Errorf("pending work was not flushed: %w", flushed))
	}
	return err
}
