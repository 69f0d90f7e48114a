package judge

import (
	"sync"
	"time"
)

const (
	breakerFailures = 5
	breakerRest     = 10 * time.Second
	// maxPause keeps one odd Retry-After from ending all judging.
	maxPause = time.Minute
)

// A breaker keeps calls away from a provider that is down or has asked for a pause.
type breaker struct {
	mu       sync.Mutex
	failures int       // in a row
	retryAt  time.Time // when an open breaker lets one call through
	resumeAt time.Time // from Retry-After
}

// allow reports whether a call may go. An open breaker admits one for each rest.
func (b *breaker) allow(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < breakerFailures {
		return true
	}
	if now.Before(b.retryAt) {
		return false
	}
	b.retryAt = now.Add(breakerRest)
	return true
}

// failed reports whether this failure opened the breaker.
func (b *breaker) failed(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	b.retryAt = now.Add(breakerRest)
	return b.failures == breakerFailures
}

// answered reports whether this answer closed the breaker.
func (b *breaker) answered() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasOpen := b.failures >= breakerFailures
	b.failures = 0
	return wasOpen
}

func (b *breaker) pause(now time.Time, d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if until := now.Add(min(d, maxPause)); until.After(b.resumeAt) {
		b.resumeAt = until
	}
}

func (b *breaker) pausedUntil() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.resumeAt
}
