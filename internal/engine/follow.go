package engine

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/viewset"
)

// A waiter is shared by all who wait for one queue's next message.
type waiter struct {
	appended chan struct{}
	count    int
}

// wake releases those who wait on a queue. The caller holds mu.
func (e *Engine) wake(queue commitlog.QueueName) {
	if w := e.waiters[queue]; w != nil {
		close(w.appended)
		delete(e.waiters, queue)
	}
}

// Await returns when a queue may have a visible message at or after an offset. The check and the
// start of the wait share the append lock, so no append can fall between them.
func (e *Engine) Await(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) error {
	if e.config.ReadOnly {
		// Writes through another process's mapping raise no event, so there is only looking again.
		timer := time.NewTimer(pollInterval)
		defer timer.Stop()
		return waitFor(ctx, e, timer.C)
	}
	var w *waiter
	err := e.WithViews(ctx, func(*viewset.Set) (err error) {
		w, err = e.enlist(queue, offset)
		return err
	})
	if w != nil {
		err = waitFor(ctx, e, w.appended)
		e.delist(queue, w)
	}
	if err != nil {
		return err
	}
	return e.settle(ctx)
}

// enlist returns the queue's waiter, or nil if the queue has reached the offset already.
func (e *Engine) enlist(queue commitlog.QueueName, offset commitlog.Offset) (*waiter, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if next, err := e.views.Load().Queues.Assign(queue); err != nil || next > offset {
		return nil, err
	}
	w := e.waiters[queue]
	if w == nil {
		w = &waiter{appended: make(chan struct{})}
		e.waiters[queue] = w
	}
	w.count++
	return w, nil
}

func (e *Engine) delist(queue commitlog.QueueName, w *waiter) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if w.count--; w.count == 0 && e.waiters[queue] == w {
		delete(e.waiters, queue)
	}
}

func waitFor[T struct{} | time.Time](ctx context.Context, e *Engine, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.Closing.Done():
		return errs.Closed
	}
}
