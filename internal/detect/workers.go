package detect

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

// turns bounds how many goroutines compute at once, and with that the scratch
// space in use. A turn is one chunk or window, so a long payload cannot keep a
// short one waiting.
var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

var waiting atomic.Int64

// Crowded reports whether more work waits for a turn than a few long payloads make.
func Crowded() bool { return waiting.Load() > int64(4*cap(turns)) }

var (
	screeners = sync.Pool{New: func() any { return new(screenerScratch) }}
	encoders  = sync.Pool{New: func() any { return model.NewEncoder() }}
)

// withTurn waits for a turn and calls work with scratch space from pool.
func withTurn[T any](pool *sync.Pool, work func(T) bool) bool {
	waiting.Add(1)
	turns <- struct{}{}
	waiting.Add(-1)
	defer func() { <-turns }()
	scratch := pool.Get()
	defer pool.Put(scratch)
	return work(scratch.(T))
}

// spread calls step from up to n goroutines, each until it returns false.
func spread(n int, step func() bool) {
	work := func() {
		for more := true; more; {
			more = step()
		}
	}
	var wg sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
}
