package cli

import (
	"context"
	"runtime"
)

// inOrder runs work on each item, on every core, and hands the results to emit
// in the items' order. It returns at emit's first error or when ctx ends,
// without waiting for work that is stuck reading a terminal or a pipe.
func inOrder[T, R any](ctx context.Context, items []T, work func(context.Context, T) R, emit func(T, R) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers := runtime.GOMAXPROCS(0)
	running := make(chan struct{}, workers)
	// The queue lets work run ahead of one slow item, but not without bound.
	queue := make(chan chan R, 16*workers)
	go func() {
		for _, item := range items {
			result := make(chan R, 1)
			select {
			case queue <- result:
			case <-ctx.Done():
				return
			}
			select {
			case running <- struct{}{}:
			case <-ctx.Done():
				return
			}
			go func() {
				result <- work(ctx, item)
				<-running
			}()
		}
	}()
	for _, item := range items {
		var result chan R
		select {
		case result = <-queue:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case r := <-result:
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := emit(item, r); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
