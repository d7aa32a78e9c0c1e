package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/pending"
)

// Commit commits the transaction with a name, and returns the receipts of its messages.
func (r Scheduler) Commit(ctx context.Context, name string) ([]dedupe.Receipt, error) {
	for {
		t, err := r.Queries.Transaction(ctx, name)
		if err != nil {
			return nil, err
		}
		if t == nil { // the command finds out how it has ended
			t = &pending.Transaction{Name: name, Serial: command.AnySerial}
		}
		receipts, err := r.end(ctx, t, commitlog.KindCommit)
		if !errors.Is(err, command.ErrOutdated) {
			return receipts, err
		}
		if err := r.Queries.WaitVisible(ctx); err != nil {
			return nil, err
		}
	}
}

// Abort aborts the transaction with a name.
func (r Scheduler) Abort(ctx context.Context, name string) error {
	_, err := r.end(ctx, &pending.Transaction{Name: name, Serial: command.AnySerial}, commitlog.KindAbort)
	return err
}

// end commits or aborts one transaction, and not a later one of the same name.
func (r Scheduler) end(ctx context.Context, t *pending.Transaction, outcome commitlog.Kind) ([]dedupe.Receipt, error) {
	c := command.Command{Txn: &command.TxnOp{Kind: outcome, Name: t.Name, Serial: t.Serial}}
	if outcome == commitlog.KindCommit {
		if err := r.load(ctx, t, &c); err != nil {
			return nil, err
		}
	}
	return r.Store.Submit(ctx, &c)
}

// load adds a transaction's records to the command that commits it.
func (r Scheduler) load(ctx context.Context, t *pending.Transaction, c *command.Command) error {
	prepared := query.Range{Queue: pending.Prepared, From: t.From, To: t.To}
	err := r.Queries.Read(ctx, &prepared, func(stored *commitlog.Record) bool {
		c.Add(command.Released(new(stored.Clone())))
		return true
	})
	if err != nil {
		return err
	}
	if len(c.Records) == t.Remaining() {
		return nil
	}
	// Records are missing, either because the transaction has ended or changed meanwhile, or after a repair.
	current, err := r.Queries.Transaction(ctx, t.Name)
	if err != nil {
		return err
	}
	if current == nil || current.Serial != t.Serial {
		return command.ErrOutdated
	}
	return fmt.Errorf("%w: transaction %q has lost records to damage, so it can only be aborted", errs.Conflict, t.Name)
}
