package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollhouse/tollhouse/ledger"
	"github.com/tollhouse/tollhouse/ledger/postgres"
	"github.com/tollhouse/tollhouse/ledger/sqlite"
)

// The rows that are counted.
const (
	visits    = "visits"
	charges   = "charges"
	decisions = "decisions"
	gaps      = "gaps"
)

type traffic struct {
	*server
	tally  *tally
	prefix string // of this run's task ids
	tasks  atomic.Int64
}

// mixed saturates a server with whole tasks, overloads it for a while, and
// then compares the rows that it acknowledged with those in the ledger.
func mixed(o options) error {
	s, err := start(o)
	if err != nil {
		return err
	}
	began, tenth := time.Now(), o.duration/10
	t := &traffic{server: s, tally: newTally(), prefix: fmt.Sprint("load-", began.Unix(), "-")}
	var clients sync.WaitGroup
	launch := func(n int, until time.Time) {
		for range n {
			clients.Go(func() {
				for time.Now().Before(until) {
					t.journey()
				}
			})
		}
	}
	launch(o.clients, began.Add(o.duration))
	fmt.Printf("%8s %10s %9s %9s %9s %8s %8s\n", "time", "answers/s", "p50 ms", "p99 ms", "refused", "RSS MB", "WAL MB")
	for lap := 1; lap <= 10; lap++ {
		end := began.Add(time.Duration(lap) * tenth)
		if lap == 3 {
			launch(o.surge, end)
		}
		time.Sleep(time.Until(end))
		times, refused := t.tally.lap()
		fmt.Printf("%8v %10.0f %9.1f %9.1f %9d %8d %8d\n", end.Sub(began), float64(len(times))/tenth.Seconds(),
			quantile(times, 0.5), quantile(times, 0.99), refused, s.resident(), fileSize(o.db+"-wal")/1e6)
	}
	clients.Wait()
	peak, cpu := s.peak(), s.cpu()
	stopped := s.stop()
	if t.tally.report() > 0 {
		err = errors.New("some requests failed")
	}
	fmt.Printf("tasks: %d in %v, with %v of the server's CPU\npeak RSS: %d MB\n", t.tasks.Load(), time.Since(began).Round(time.Second), cpu, peak)
	return errors.Join(err, stopped, t.audit(o.db))
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (t *traffic) audit(db string) (lost error) {
	ctx, open := context.Background(), sqlite.OpenReadOnly
	if strings.Contains(db, "://") {
		open = postgres.OpenReadOnly
	}
	l, err := open(ctx, db)
	if err != nil {
		return err
	}
	defer l.Close(ctx)
	stored := map[string]int{}
	for r, err := range l.Export(ctx, ledger.ExportQuery{}) {
		switch {
		case err != nil:
			return err
		case r.Visit != nil && strings.HasPrefix(r.Visit.ThreadID, t.prefix) && !r.Visit.ExitedAt.IsZero():
			stored[visits]++
		case r.Charge != nil && strings.HasPrefix(r.Charge.ThreadID, t.prefix):
			stored[charges]++
		case r.Decision != nil && strings.HasPrefix(r.Decision.ThreadID, t.prefix):
			stored[decisions]++
		case r.Gap != nil:
			stored[gaps]++
		}
	}
	for _, table := range []string{visits, charges, decisions, gaps} {
		fmt.Printf("%s: %d acknowledged, %d stored\n", table, t.tally.counts[table], stored[table])
		if t.tally.counts[table] != stored[table] {
			lost = errors.New("the ledger does not hold what was acknowledged")
		}
	}
	return lost
}
