package tollhouse

import (
	"context"
	"sync"
)

const (
	maxLaneJobs  = 1024
	maxLaneBytes = 128 << 20 // over all lanes
)

// lanes runs jobs in order within a conversation and in parallel across
// conversations. A lane's goroutine ends when the lane is empty.
type lanes struct {
	mu    sync.Mutex
	byID  map[string][]laneJob // the running job first
	bytes int
}

type laneJob struct {
	run  func()
	size int
	done chan struct{}
}

// push queues a job without waiting, and reports whether there was room.
func (l *lanes) push(id string, size int, run func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.byID[id]) >= maxLaneJobs || l.bytes+size > maxLaneBytes {
		return false
	}
	if l.byID == nil {
		l.byID = map[string][]laneJob{}
	}
	job := laneJob{run: run, size: size, done: make(chan struct{})}
	l.bytes += size
	l.byID[id] = append(l.byID[id], job)
	if len(l.byID[id]) == 1 {
		go l.drain(id, job)
	}
	return true
}

func (l *lanes) drain(id string, job laneJob) {
	for more := true; more; {
		job.run()
		job, more = l.advance(id)
	}
}

// advance retires a lane's first job and returns the next, if any.
func (l *lanes) advance(id string) (laneJob, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := l.byID[id]
	l.bytes -= jobs[0].size
	close(jobs[0].done)
	jobs[0] = laneJob{}
	if len(jobs) == 1 {
		delete(l.byID, id)
		return laneJob{}, false
	}
	l.byID[id] = jobs[1:]
	return jobs[1], true
}

// tail returns the signal of the last job in one lane, and tails those of all.
func (l *lanes) tail(id string) []chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if jobs := l.byID[id]; len(jobs) > 0 {
		return []chan struct{}{jobs[len(jobs)-1].done}
	}
	return nil
}

func (l *lanes) tails() []chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	var signals []chan struct{}
	for _, jobs := range l.byID {
		signals = append(signals, jobs[len(jobs)-1].done)
	}
	return signals
}

func await(ctx context.Context, signals []chan struct{}) error {
	for _, done := range signals {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
