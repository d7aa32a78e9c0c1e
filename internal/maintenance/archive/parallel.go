package archive

import (
	"context"
	"sync"
	"sync/atomic"
)

// parallelRequests is how many objects are fetched at a time.
const parallelRequests = 8

// inParallel calls do for each item, starting them in order, and stops at the first failure.
func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(parallelRequests, len(items)) {
		workers.Go(func() {
			for ctx.Err() == nil {
				i := taken.Add(1) - 1
				if i >= int64(len(items)) {
					return
				}
				if err := do(ctx, items[i]); err != nil {
					cancel(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}
