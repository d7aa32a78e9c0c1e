package braid

import (
	"context"
	"iter"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/pending"
)

// A Transaction is a batch that has been prepared, and neither committed nor aborted.
type Transaction struct {
	Name                 string
	Messages             int64 // without those that have been deleted
	PreparedAt, Deadline time.Time
}

// Prepare stores a batch as an open transaction, which no query sees and which holds up no other
// write. It is acknowledged as an append is, and lasts until [Store.Commit], [Store.Abort] or its
// timeout, at which [Options.ResolveTransaction] decides. The name follows the rules of a queue's.
//
// It fails with [ErrConflict] if a transaction of that name is open, or was committed within the store's
// dedupe.window.ms. A commit must not fail, so the batch cannot hold a condition or a deletion, nor have a
// dedupe key of its own; those of its messages are checked at the commit, and a cursor's [End] is the end then.
// Nor can it hold a [Batch.MarkRead]. It may hold scheduled messages, and store.max.bytes never refuses a commit.
//
// The name of a transaction that was aborted or has timed out may be prepared again. Deleting a queue also drops the
// moves of its cursors that a transaction holds.
func (s *Store) Prepare(ctx context.Context, name string, b *Batch, timeout time.Duration) error {
	if err := limits.Name("transaction", name); err != nil {
		return err
	}
	c, err := b.commandFor(s.engine())
	if err != nil {
		return err
	}
	if timeout <= 0 {
		return errs.Invalidf("the timeout %v is not positive", timeout)
	}
	return s.engine().Prepare(ctx, *c, name, timeout)
}

// Commit writes a prepared batch as [Store.Write] would, and ends its transaction. For the store's
// dedupe.window.ms afterwards, another Commit returns the same receipts, marked as duplicates. It fails
// with [ErrConflict] if the transaction was aborted, and with [ErrNotFound] if the name is not known.
//
// A message that has been deleted meanwhile, by its key, its lookup key, its queue or its topic, is not
// stored, and its receipt has [Receipt.Deleted] set.
func (s *Store) Commit(ctx context.Context, name string) ([]Receipt, error) {
	r, err := s.engine().Scheduler(ctx)
	if err != nil {
		return nil, err
	}
	if err := limits.Name("transaction", name); err != nil {
		return nil, err
	}
	return receiptsOf(r.Commit(ctx, name))
}

// Abort ends a transaction without its batch, and may be repeated as Commit may. It fails with
// [ErrConflict] if the transaction was committed, and with [ErrNotFound] if the name is not known.
func (s *Store) Abort(ctx context.Context, name string) error {
	r, err := s.engine().Scheduler(ctx)
	if err != nil {
		return err
	}
	if err := limits.Name("transaction", name); err != nil {
		return err
	}
	return r.Abort(ctx, name)
}

// Transactions yields the open transactions that hold a message for a topic or, if that is empty, all
// of them, in the order of their deadlines. It takes [Limit].
func (s *Store) Transactions(ctx context.Context, topic string, filters ...Filter) iter.Seq2[Transaction, error] {
	return listing(filters, 0, func(_ *selection, visit func(Transaction, error) bool) error {
		scope, err := topicOrAll(topic)
		if err != nil {
			return err
		}
		describe := func(begin *commitlog.Record) Transaction {
			return engine.Describe[Transaction](new(pending.TransactionOf(begin)))
		}
		return eachPending(ctx, s.engine(), query.Due{Transactions: true, For: scope}, describe, visit)
	})
}
