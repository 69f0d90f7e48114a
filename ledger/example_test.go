package ledger_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

func Example() {
	ctx := context.Background()
	rec, err := sqlite.Open(ctx, ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(ctx)

	rec.RecordEntry(ctx, ledger.Entry{ThreadID: "order-7", ToPhase: "plan"})
	rec.RecordCharge(ctx, ledger.Charge{ThreadID: "order-7", NanoUSD: new(int64(20_000_000))})
	rec.RecordEntry(ctx, ledger.Entry{ThreadID: "order-7", ToPhase: "write"})
	rec.CloseTask(ctx, ledger.End{ThreadID: "order-7", Status: ledger.Done})

	journey, err := rec.Journey(ctx, "order-7", ledger.Page{})
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range journey.Visits {
		fmt.Printf("%s $%.2f\n", v.ToPhase, *v.Cost.USD())
	}
	fmt.Println(journey.Task.State)
	// Output:
	// plan $0.02
	// write $0.00
	// done
}
