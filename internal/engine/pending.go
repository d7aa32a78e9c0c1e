package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/worker"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/scheduler"
)

// Releaser returns what ends pending records, unless the store takes no writes.
func (e *Engine) Releaser(ctx context.Context) (scheduler.Releaser, error) {
	return e.releaser(), e.prepareChange(ctx)
}

func (e *Engine) releaser() scheduler.Releaser {
	return scheduler.Releaser{Queries: &e.Runner, Store: releasing{e}}
}

// releasing is the engine as a scheduler.Store.
type releasing struct{ *Engine }

func (r releasing) Submit(ctx context.Context, c *command.Command) ([]command.Receipt, error) {
	return r.Engine.Submit(ctx, c, nil)
}

func (r releasing) Deleting(queue commitlog.QueueName, write func([]commitlog.Record) error) error {
	return r.cleaner.Deleting(queue, write)
}

// Prepare stores a command's records as an open transaction.
func (e *Engine) Prepare(ctx context.Context, c command.Command, name string, timeout time.Duration) error {
	c.Txn = &command.TxnOp{Kind: commitlog.KindBegin, Name: name, Timeout: timeout, HasResolver: e.config.Resolver != nil}
	_, err := e.Submit(ctx, &c, nil)
	return err
}

// Deliver releases the scheduled messages that are due, and sets the timer for the next.
func (e *Engine) Deliver() error {
	if !e.leads() {
		return nil
	}
	next, err := e.releaser().Deliver(e.Closing)
	e.wakeAt(e.deliverer, next)
	return err
}

// TimeOut ends the transactions that are past their deadlines, and sets the timer for the next.
func (e *Engine) TimeOut(ask scheduler.Resolver) error {
	if !e.leads() {
		return nil
	}
	next, retry, err := e.timeouts.Run(e.Closing, ask)
	if !retry.IsZero() {
		e.timekeeper.RunWithin(time.Until(retry))
	}
	if !e.Clock().Held() { // or else the end of the hold wakes it
		e.wakeAt(e.timekeeper, next)
	}
	return err
}

// wakeAt makes a worker run at a time of day, if there is one. Timers ignore steps of the clock and
// the machine's sleep, so a long wait is cut into pieces.
func (e *Engine) wakeAt(w *worker.Worker, t *commitlog.Time) {
	const pieces = 16
	if t != nil {
		wait := t.Std().Sub(e.config.Now())
		w.RunWithin(min(wait, max(wait/pieces, time.Minute), clockCheckInterval))
	}
}

// endOverdue does for a store that has just opened what fell due while it was closed. A failure is
// left to the workers, which retry and report it, so that a full disk cannot keep the store shut.
func (e *Engine) endOverdue() {
	if err := e.Deliver(); err != nil {
		e.deliverer.RunWithin(0)
	}
	if err := e.TimeOut(nil); err != nil || e.config.Resolver != nil {
		e.timekeeper.RunWithin(0)
	}
}

// deliverLast releases what is due as the store closes, so that a short-lived writer leaves nothing
// overdue for readers to miss. What it cannot release stays scheduled.
func (e *Engine) deliverLast() {
	if err := e.Deliver(); err != nil && !errors.Is(err, errs.WriteFailed) {
		e.config.Logger.Warn("scheduled messages that are due wait for the next Open", "error", err)
	}
}
