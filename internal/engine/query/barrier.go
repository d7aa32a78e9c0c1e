package query

import (
	"context"
	"sync/atomic"
)

// In a cluster, a query first passes a read barrier: it waits until its node has every write that was
// acknowledged anywhere. A call that is made of many queries needs the barrier only once, and some callers not at
// all. The context says which.

type barrierKey struct{}

// AllowStale returns a context whose queries skip the read barrier.
func AllowStale(ctx context.Context) context.Context {
	passed := new(atomic.Bool)
	passed.Store(true)
	return context.WithValue(ctx, barrierKey{}, passed)
}

// BarrierOnce returns a context whose queries skip the read barrier once one of them has passed it.
func BarrierOnce(ctx context.Context) context.Context {
	if passed, _ := ctx.Value(barrierKey{}).(*atomic.Bool); passed != nil && passed.Load() {
		return ctx
	}
	return context.WithValue(ctx, barrierKey{}, new(atomic.Bool))
}

// RequireBarrier undoes AllowStale and BarrierOnce, for a context that is handed to the application.
func RequireBarrier(ctx context.Context) context.Context {
	return context.WithValue(ctx, barrierKey{}, (*atomic.Bool)(nil))
}

// Current calls wait, which is the read barrier, unless the context says that it may be skipped.
func Current(ctx context.Context, wait func(context.Context) error) error {
	passed, _ := ctx.Value(barrierKey{}).(*atomic.Bool)
	if passed != nil && passed.Load() {
		return nil
	}
	if err := wait(ctx); err != nil {
		return err
	}
	if passed != nil {
		passed.Store(true)
	}
	return nil
}
