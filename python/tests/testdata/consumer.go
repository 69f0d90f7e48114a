// A user's program: test_install.py builds it in a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func main() {
	ctx := context.Background()
	rec, err := sqlite.Open(ctx, "tollhouse.db")
	check(err)
	fw, err := tollhouse.New(nil, &tollhouse.Options{Ledger: rec})
	check(err)

	rec.RecordEntry(ctx, ledger.Entry{ThreadID: "order-7", ToPhase: "fetch"})
	d, err := fw.Inspect(ctx, tollhouse.Input{Payload: os.Args[1], Class: tollhouse.Ingest, Thread: "order-7"})
	check(err)
	fmt.Println(d.Action)
	check(rec.Close(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
