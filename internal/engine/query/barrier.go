package query

import (
	"context"
	"sync/atomic"
)

// In a cluster, a query first waits until its node has all that was acknowledged anywhere. A call that is
// made of many queries needs that only once, and some callers not at all. The context says which.

type currencyKey struct{}

// AllowStale returns a context whose queries take the node as it is.
func AllowStale(ctx context.Context) context.Context {
	current := new(atomic.Bool)
	current.Store(true)
	return context.WithValue(ctx, currencyKey{}, current)
}

// BarrierOnce returns a context whose queries stop waiting for the cluster when one has.
func BarrierOnce(ctx context.Context) context.Context {
	if current, _ := ctx.Value(currencyKey{}).(*atomic.Bool); current != nil && current.Load() {
		return ctx
	}
	return context.WithValue(ctx, currencyKey{}, new(atomic.Bool))
}

// RequireBarrier undoes Local and Once, for a context that is handed to the application.
func RequireBarrier(ctx context.Context) context.Context {
	return context.WithValue(ctx, currencyKey{}, (*atomic.Bool)(nil))
}

// Current calls wait unless the context says that there is no need.
func Current(ctx context.Context, wait func(context.Context) error) error {
	current, _ := ctx.Value(currencyKey{}).(*atomic.Bool)
	if current != nil && current.Load() {
		return nil
	}
	err := wait(ctx)
	if current != nil && err == nil {
		current.Store(true)
	}
	return err
}
