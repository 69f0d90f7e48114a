// Load starts a tollhouse binary and measures how it holds up. It reads memory
// from /proc, so it runs on Linux, and it exits 1 if a promise was broken.
//
//	go build -o tollhouse ./cmd/tollhouse
//	go run ./bench/load mixed -for 10m [-db postgres://…]
//	go run ./bench/load limits [-only prose]
//	go run ./bench/load slow
//	go run ./bench/load growth
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

type options struct {
	binary, db, dir, only string
	duration              time.Duration
	clients, surge        int
	detector              bool
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	trials := map[string]func(options) error{"mixed": mixed, "limits": limits, "slow": slow, "growth": growth}
	if len(args) == 0 || trials[args[0]] == nil {
		return errors.New("name a trial: mixed, limits, slow or growth")
	}
	var o options
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&o.binary, "binary", "./tollhouse", "the binary to start")
	flags.StringVar(&o.db, "db", "", "its ledger, a path or a postgres:// URL (default a temporary file)")
	flags.StringVar(&o.only, "only", "", "limits: run only the inputs whose names match this expression")
	flags.BoolVar(&o.detector, "detector", true, "limits: false leaves the built-in detector out, which takes most of the time")
	flags.DurationVar(&o.duration, "for", 20*time.Second, "mixed: how long to run")
	flags.IntVar(&o.clients, "clients", 64, "mixed: clients that never pause")
	flags.IntVar(&o.surge, "surge", 1200, "mixed: more clients, for the third tenth of the run")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if o.dir, err = os.MkdirTemp("", "tollhouse-load-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.dir)
	if o.db == "" {
		o.db = filepath.Join(o.dir, "ledger.db")
	}
	return trials[args[0]](o)
}
