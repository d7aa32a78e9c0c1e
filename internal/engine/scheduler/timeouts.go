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
	// askInterval is how long an overdue transaction rests when the application cannot decide it.
	askInterval = 10 * time.Second
	// askTimeout is how long the application has to answer.
	askTimeout = time.Minute
	// restPerUndecided is some twenty times what it takes to pass over such a transaction.
	restPerUndecided = 100 * time.Microsecond
)

// An Resolver learns from the application whether a transaction that is past its deadline commits. It
// returns an error if that cannot be told yet.
type Resolver func(context.Context, *pending.Transaction) (commit bool, err error)

// guarded keeps an Ask that hangs from holding up all other timeouts, and one that panics from
// stopping the program at every start.
func (ask Resolver) guarded(ctx context.Context, t *pending.Transaction) (commit bool, err error) {
	ctx, cancel := context.WithTimeout(query.RequireBarrier(ctx), askTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return ask(ctx, t)
}

// Timeouts ends the transactions that are past their deadlines. It is for one goroutine at a time.
type Timeouts struct {
	Releaser
	Logger *slog.Logger

	// Each run reads all that the application could not decide, so while there are any it rests between runs.
	askAgain  map[commitlog.Offset]time.Time
	restUntil time.Time
}

// Run returns the next deadline, or nil, and when to ask again about those that the application has
// not decided, or the zero time. Without an Ask, those that it has to decide stay open.
func (k *Timeouts) Run(ctx context.Context, ask Resolver) (next *commitlog.Time, retry time.Time, err error) {
	if ask != nil && time.Now().Before(k.restUntil) {
		return nil, k.restUntil, nil
	}
	undecided := map[commitlog.Offset]time.Time{}
	next, err = k.overdue(ctx, func(t *pending.Transaction) error {
		outcome := commitlog.KindAbort
		if t.HasResolver {
			commit, decided := k.consult(ctx, ask, t, undecided)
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
	if k.askAgain, k.restUntil = undecided, (time.Time{}); len(undecided) > 0 {
		retry = slices.MinFunc(slices.Collect(maps.Values(undecided)), time.Time.Compare)
		k.restUntil = time.Now().Add(max(time.Second, restPerUndecided*time.Duration(len(undecided))))
	}
	return next, retry, err
}

// consult asks about a transaction unless it has just done so, and notes when to ask again.
func (k *Timeouts) consult(ctx context.Context, ask Resolver, t *pending.Transaction, undecided map[commitlog.Offset]time.Time) (commit, decided bool) {
	if ask == nil {
		return false, false
	}
	if at := k.askAgain[t.Serial]; time.Now().Before(at) {
		undecided[t.Serial] = at
		return false, false
	}
	commit, err := ask.guarded(ctx, t)
	if err != nil && ctx.Err() == nil {
		k.Logger.Warn("a transaction stays open past its deadline", "transaction", t.Name, "error", err)
		undecided[t.Serial] = time.Now().Add(askInterval)
	}
	return commit, err == nil
}

// overdue visits the transactions that are past their deadlines, and returns the first deadline that lies in the
// future, or nil. It passes over the transactions that a hold protects.
func (r Releaser) overdue(ctx context.Context, visit func(*pending.Transaction) error) (*commitlog.Time, error) {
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
