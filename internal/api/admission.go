package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

type limits struct {
	requests int64         // in flight
	body     int64         // bytes in one body
	bytes    int64         // in all bodies in flight, past each one's freeBytes; a larger one goes alone
	wait     time.Duration // for room, before a refusal
	stall    time.Duration // with no byte read or written, or waiting for a turn
}

var defaultLimits = limits{
	requests: 1024,
	body:     72 << 20, // the largest file in base64, or the largest payload in \u escapes
	bytes:    32 << 20, // screening can take twelve times a payload's size
	wait:     2 * time.Second,
	stall:    10 * time.Second,
}

// freeBytes of each body are not counted, so small requests never queue behind large ones.
const freeBytes = 32 << 10

// maxReads bounds the journeys and task lists in flight.
const maxReads = 8

var errBusy = &refusal{http.StatusTooManyRequests, "busy",
	"the server has no room for this request, and has done nothing with it: retry shortly"}

// An admission bounds the server's memory by bounding what is in flight.
type admission struct {
	limits
	requestRoom, byteRoom, readRoom, turns *semaphore.Weighted
}

func newAdmission(lim limits) *admission {
	return &admission{lim, semaphore.NewWeighted(lim.requests), semaphore.NewWeighted(lim.bytes), semaphore.NewWeighted(maxReads), semaphore.NewWeighted(maxTurns)}
}

// reading has a route take turns with the others whose answers may be large,
// until its answer is written.
func (a *admission) reading(route http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !acquire(r.Context(), a.readRoom, 1, a.stall) {
			errBusy.write(w)
			return
		}
		defer a.readRoom.Release(1)
		route(w, r)
	}
}

// A ticket is the room that one request holds. The exchange's lock guards it.
type ticket struct {
	*admission
	ctx     context.Context
	public  bool
	entered bool
	held    int64
}

// enter takes room for a request whose body has size bytes, or -1 if unknown.
func (t *ticket) enter(size int64) *refusal {
	if err := t.cover(size); err != nil {
		return err
	}
	if t.entered = acquire(t.ctx, t.requestRoom, 1, t.wait); !t.entered {
		return errBusy
	}
	return nil
}

// cover grows the ticket to a body of size bytes.
func (t *ticket) cover(size int64) *refusal {
	if t.public && size > freeBytes {
		return &refusal{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf(
			"the body is past this route's limit of %d KiB: send less", freeBytes>>10)}
	}
	if size > t.body {
		return tooLarge("%d MiB", t.body>>20)
	}
	if more := min(size-freeBytes, t.bytes) - t.held; more > 0 {
		if !acquire(t.ctx, t.byteRoom, more, t.wait) {
			return errBusy
		}
		t.held += more
	}
	return nil
}

func acquire(ctx context.Context, room *semaphore.Weighted, n int64, wait time.Duration) bool {
	if room.TryAcquire(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return room.Acquire(ctx, n) == nil
}

func (t *ticket) releaseBytes() {
	if t.held > 0 {
		t.byteRoom.Release(t.held)
		t.held = 0
	}
}

func (t *ticket) release() {
	t.releaseBytes()
	if t.entered {
		t.requestRoom.Release(1)
		t.entered = false
	}
}
