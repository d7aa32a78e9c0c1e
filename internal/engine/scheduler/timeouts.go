package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/pending"
)

const (
	// resolveBackoff is how long an overdue transaction waits after the resolver could not decide it.
	resolveBackoff = 10 * time.Second
	// resolveTimeout is how long the resolver has to answer.
	resolveTimeout = time.Minute
	// pausePerUndecided is about twenty times what it takes a run to pass over an undecided transaction.
	pausePerUndecided = 100 * time.Microsecond
)

// A Resolver asks the application whether a transaction that is past its deadline commits. It returns an error if
// the application does not know yet.
type Resolver func(context.Context, *pending.Transaction) (commit bool, err error)

// call calls the resolver with a timeout, so that one that hangs does not hold up all other transactions. It turns a
// panic into an error, since the transaction would otherwise stop the program at every start.
func (resolve Resolver) call(ctx context.Context, t *pending.Transaction) (commit bool, err error) {
	ctx, cancel := context.WithTimeout(query.RequireBarrier(ctx), resolveTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return resolve(ctx, t)
}

// retryTimes says when to call the resolver again, for the serial of each transaction that it could not decide.
type retryTimes map[commitlog.Offset]time.Time

// Timeouts ends the transactions that are past their deadlines. It is for one goroutine at a time.
type Timeouts struct {
	Scheduler
	Logger *slog.Logger

	undecided retryTimes
	// Each run reads every undecided transaction, so while there are any, no run begins before this time.
	pauseUntil time.Time
}

// Run ends the transactions that are overdue. It aborts those that were prepared without a resolver, and calls
// resolve for the others. Those stay open if resolve is nil or fails.
//
// It returns the next deadline, or nil, and when to run again for the undecided transactions, or the zero time.
func (k *Timeouts) Run(ctx context.Context, resolve Resolver) (next *commitlog.Time, retry time.Time, err error) {
	if resolve != nil && time.Now().Before(k.pauseUntil) {
		return nil, k.pauseUntil, nil
	}
	undecided := retryTimes{}
	next, err = k.overdue(ctx, func(t *pending.Transaction) error {
		outcome := commitlog.KindAbort
		if t.HasResolver {
			commit, decided := k.consult(ctx, resolve, t, undecided)
			if !decided {
				return nil
			}
			if commit {
				outcome = commitlog.KindCommit
			}
		}
		_, err := k.end(ctx, t, outcome)
		if errors.Is(err, command.ErrOutdated) || errors.Is(err, errs.Conflict) || errors.Is(err, errs.NotFound) {
			return nil // someone else has ended it first
		}
		return err
	})
	k.undecided = undecided
	k.pauseUntil = time.Time{}
	if len(undecided) > 0 {
		retry = slices.MinFunc(slices.Collect(maps.Values(undecided)), time.Time.Compare)
		k.pauseUntil = time.Now().Add(max(time.Second, pausePerUndecided*time.Duration(len(undecided))))
	}
	return next, retry, err
}

// consult calls the resolver for a transaction, unless that is still in its backoff. If the transaction stays
// undecided, it notes in undecided when to try again.
func (k *Timeouts) consult(
	ctx context.Context, resolve Resolver, t *pending.Transaction, undecided retryTimes,
) (commit, decided bool) {
	if resolve == nil {
		return false, false
	}
	if at := k.undecided[t.Serial]; time.Now().Before(at) {
		undecided[t.Serial] = at
		return false, false
	}
	commit, err := resolve.call(ctx, t)
	if err != nil && ctx.Err() == nil {
		k.Logger.Warn("a transaction stays open past its deadline", "transaction", t.Name, "error", err)
		undecided[t.Serial] = time.Now().Add(resolveBackoff)
	}
	return commit, err == nil
}

// overdue visits the transactions that are past their deadlines, and returns the first deadline that lies in the
// future, or nil. It passes over the transactions that a hold protects.
func (r Scheduler) overdue(ctx context.Context, visit func(*pending.Transaction) error) (*commitlog.Time, error) {
	if err := r.Queries.WaitVisible(ctx); err != nil {
		return nil, err
	}
	var damage error
	for d := (query.Due{Transactions: true}); !d.Done(); {
		var t *pending.Transaction
		err := r.each(ctx, &d, &damage, func(begin *commitlog.Record) bool {
			t = new(pending.TransactionOf(begin))
			return false
		})
		if err != nil {
			return nil, errors.Join(err, damage)
		}
		if t == nil {
			continue
		}
		clock := r.Store.Clock()
		if clock.Now.Time().Before(t.Deadline) {
			return &t.Deadline, damage
		}
		if clock.ExpiryFor(t.PreparedAt).Time().Before(t.Deadline) {
			continue
		}
		if err := visit(t); err != nil {
			return nil, errors.Join(err, damage)
		}
	}
	return nil, damage
}
