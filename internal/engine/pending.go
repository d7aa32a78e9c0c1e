package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/pending"
	"github.com/braidlog/braid/internal/query"
	"github.com/braidlog/braid/internal/release"
	"github.com/braidlog/braid/internal/worker"
)

// An Ask learns from the application whether a transaction that is past its deadline commits. It
// returns an error if that cannot be told yet.
type Ask func(context.Context, *pending.Transaction) (commit bool, err error)

// guarded keeps an Ask that hangs from holding up all other timeouts, and one that panics from
// stopping the program at every start.
func (ask Ask) guarded(ctx context.Context, t *pending.Transaction) (commit bool, err error) {
	ctx, cancel := context.WithTimeout(query.Always(ctx), askTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return ask(ctx, t)
}

// asking is the overdue transactions that the application could not decide. Each pass of the timekeeper
// reads them all, so while there are any it rests between passes.
type asking struct {
	again     map[commitlog.Offset]time.Time
	restUntil time.Time
}

// Releaser returns what ends pending records, unless the store takes no writes.
func (e *Engine) Releaser(ctx context.Context) (release.Releaser, error) {
	return e.releaser(), e.prepareChange(ctx)
}

func (e *Engine) releaser() release.Releaser {
	return release.Releaser{Queries: &e.Runner, Store: releasing{e}}
}

// releasing is the engine as a release.Store.
type releasing struct{ *Engine }

func (r releasing) Submit(ctx context.Context, c *command.Command) ([]command.Receipt, error) {
	return r.Engine.Submit(ctx, c, nil)
}

func (r releasing) Deleting(queue commitlog.QueueName, write func([]commitlog.Record) error) error {
	return r.cleaner.Deleting(queue, write)
}

// Prepare stores a command's records as an open transaction.
func (e *Engine) Prepare(ctx context.Context, c command.Command, name string, timeout time.Duration) error {
	c.Step = &command.Step{Kind: commitlog.KindBegin, Name: name, Timeout: timeout, Asks: e.config.Ask != nil}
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
// Those that the application has to decide stay open unless there is an Ask.
func (e *Engine) TimeOut(ask Ask) error {
	if !e.leads() {
		return nil
	}
	if rest := time.Until(e.asking.restUntil); rest > 0 && ask != nil {
		e.timekeeper.Within(rest)
		return nil
	}
	r, undecided := e.releaser(), map[commitlog.Offset]time.Time{}
	next, err := r.Overdue(e.Closing, func(t *pending.Transaction) error {
		outcome := commitlog.KindAbort
		if t.Asks {
			commit, decided := e.consult(ask, t, undecided)
			if !decided {
				return nil
			}
			if commit {
				outcome = commitlog.KindCommit
			}
		}
		return release.Settled(r.End(e.Closing, t, outcome))
	})
	e.asking = asking{again: undecided}
	for _, at := range undecided {
		e.timekeeper.Within(time.Until(at))
		e.asking.restUntil = time.Now().Add(max(time.Second, restPerUndecided*time.Duration(len(undecided))))
	}
	e.wakeAt(e.timekeeper, next)
	return err
}

// consult asks about a transaction unless it has just done so, and notes when to ask again.
func (e *Engine) consult(ask Ask, t *pending.Transaction, undecided map[commitlog.Offset]time.Time) (commit, decided bool) {
	if ask == nil {
		return false, false
	}
	if at := e.asking.again[t.Serial]; time.Now().Before(at) {
		undecided[t.Serial] = at
		return false, false
	}
	commit, err := ask.guarded(e.Closing, t)
	if err != nil && e.Closing.Err() == nil {
		e.config.Logger.Warn("a transaction stays open past its deadline", "transaction", t.Name, "error", err)
		undecided[t.Serial] = time.Now().Add(askInterval)
	}
	return commit, err == nil
}

// wakeAt makes a worker run at a time of day, if there is one. Timers ignore steps of the clock and
// the machine's sleep, so a long wait is cut into pieces.
func (e *Engine) wakeAt(w *worker.Worker, t *commitlog.Time) {
	const pieces = 16
	if t != nil {
		wait := t.Std().Sub(e.config.Now())
		w.Within(min(wait, max(wait/pieces, time.Minute), clockCheckInterval))
	}
}

// endOverdue does for a store that has just opened what fell due while it was closed. A failure is
// left to the workers, which retry and report it, so that a full disk cannot keep the store shut.
func (e *Engine) endOverdue() {
	if err := e.Deliver(); err != nil {
		e.deliverer.Within(0)
	}
	if err := e.TimeOut(nil); err != nil || e.config.Ask != nil {
		e.timekeeper.Within(0)
	}
}

// deliverLast releases what is due as the store closes, so that a short-lived writer leaves nothing
// overdue for readers to miss. What it cannot release stays scheduled.
func (e *Engine) deliverLast() {
	if err := e.Deliver(); err != nil && !errors.Is(err, errs.WriteFailed) {
		e.config.Logger.Warn("scheduled messages that are due wait for the next Open", "error", err)
	}
}
