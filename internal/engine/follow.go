package engine

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Await returns when a queue may have a visible message at or after an offset. The check and the
// start of the wait share the append lock, so no append can fall between them.
func (e *Engine) Await(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) error {
	if e.config.ReadOnly {
		return e.pause(ctx)
	}
	var signal *watch.Signal
	err := e.WithViews(ctx, func(*viewset.Set) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		next, err := e.views.Load().Queues.Assign(queue)
		if err == nil && next <= offset {
			signal = e.hub.Wait(queue)
		}
		return err
	})
	if signal != nil {
		err = waitFor(ctx, e, signal.Changed)
		e.leave(signal)
	}
	if err != nil {
		return err
	}
	return e.settle(ctx)
}

// UntilReset returns a context that also ends, with the cause command.ErrMoved, when the application moves
// a cursor. The caller has to call stop.
func (e *Engine) UntilReset(ctx context.Context, id cursors.ID) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	l := &watch.ResetListener{Cursor: id, Reset: func() { cancel(command.ErrMoved) }}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hub.ListenForResets(l)
	return ctx, func() {
		cancel(nil)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.hub.RemoveResets(l)
	}
}

// pause is how a read-only store waits. Writes through another process's mapping raise no event, so
// there is only looking again.
func (e *Engine) pause(ctx context.Context) error {
	timer := time.NewTimer(pollInterval)
	defer timer.Stop()
	return waitFor(ctx, e, timer.C)
}

// CatchUp has tell move a feed on until that is level with the log, and then waits for more. It
// returns at once if tell returns false.
func (e *Engine) CatchUp(ctx context.Context, f *query.Feed, tell func() (more bool)) error {
	level := func(end commitlog.Position, err error) bool {
		for err == nil && !f.Reached(end) {
			if !tell() {
				return false
			}
		}
		return err == nil
	}
	if e.config.ReadOnly {
		end, err := e.snapshot(ctx)
		if !level(end, err) {
			return err
		}
		return e.pause(ctx)
	}
	// The wait starts first, so that the signal can say where the scope's next record is, and the
	// feed need not read what other topics append meanwhile.
	e.mu.Lock()
	signal, end := e.hub.Wait(f.Scope), e.appliedTo()
	e.mu.Unlock()
	defer e.leave(signal)
	if err := e.settle(ctx); !level(end, err) {
		return err
	}
	err := waitFor(ctx, e, signal.Changed)
	if err == nil {
		f.SkipTo(signal.At)
	}
	return err
}

func (e *Engine) leave(s *watch.Signal) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hub.Leave(s)
}

func waitFor[T struct{} | time.Time](ctx context.Context, e *Engine, event <-chan T) error {
	history := pinOf(ctx).held()
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.Closing.Done():
		return errs.Closed
	case <-history.Done():
		return context.Cause(history)
	case <-e.halted.Done():
		return context.Cause(e.halted)
	}
}
