package braid

import (
	"cmp"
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

// A ScheduledMessage waits to join its queue: see [DeliverAt]. Its Time is zero unless it was given one.
type ScheduledMessage struct {
	Message
	Topic, Queue        string
	ID                  ID // for [Store.CancelScheduled]
	StoredAt, DeliverAt time.Time
}

// Scheduled yields the messages that are scheduled for a topic or, if that is empty, for any, in the
// order in which they will be released. It takes the filters of a read.
func (s *Store) Scheduled(ctx context.Context, topic string, filters ...Filter) iter.Seq2[ScheduledMessage, error] {
	scope, err := topicOrAll(topic)
	return (&Queue{s.engine(), scope, err}).Scheduled(ctx, filters...)
}

// Scheduled is [Store.Scheduled] for this queue alone. It passes over what is scheduled for others, at
// about 10 ms a million.
func (q *Queue) Scheduled(ctx context.Context, filters ...Filter) iter.Seq2[ScheduledMessage, error] {
	return listing(filters, messageFilters, func(s *selection, visit func(ScheduledMessage, error) bool) error {
		if q.err != nil {
			return q.err
		}
		return eachPending(ctx, q.engine, query.Due{For: q.name, Filter: s.Filter}, scheduledOf, visit)
	})
}

func scheduledOf(held *commitlog.Record) ScheduledMessage {
	r, envelope := owned(held), pending.EnvelopeOf(held)
	m := ScheduledMessage{Message: r.Message, ID: scheduledID(envelope.Queue, held.Offset, held.StoredAt), StoredAt: r.StoredAt, DeliverAt: envelope.Due.Std()}
	if m.Topic, m.Queue = envelope.Queue.Split(); !held.OwnTime {
		m.Time = time.Time{}
	}
	return m
}

// eachPending describes pending records a page at a time, and visits them with nothing pinned.
func eachPending[T any](ctx context.Context, e *engine.Engine, d query.Due, describe func(*commitlog.Record) T, visit func(T, error) bool) (err error) {
	for size := 1; err == nil && !d.Done(); size = min(pageGrowth*size, maxPageRecords) {
		var page []T
		bytes := 0
		err = e.Due(ctx, &d, func(held *commitlog.Record) bool {
			page, bytes = append(page, describe(held)), bytes+int(held.Size)
			return len(page) < size && bytes < maxPageBytes
		})
		for _, item := range page {
			if !visit(item, nil) {
				return nil
			}
		}
	}
	return err
}

// CancelScheduled takes back a scheduled message, by the ID of its receipt. It fails with [ErrNotFound] if the
// message has been released or cancelled.
func (s *Store) CancelScheduled(ctx context.Context, id ID) error {
	r, err := s.engine().Releaser(ctx)
	parsed, invalid := query.ParseID(string(id))
	if err = cmp.Or(err, invalid); err != nil {
		return err
	}
	return r.Cancel(ctx, parsed)
}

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
// dedupe.window.ms. A commit must not fail, so the batch cannot hold an [ExpectNext], nor have a dedupe
// key of its own; those of its messages are checked at the commit, and a cursor's [End] is the end then.
func (s *Store) Prepare(ctx context.Context, name string, b *Batch, timeout time.Duration) error {
	err := cmp.Or(limits.Name("transaction", name), b.checkFor(s.engine()))
	if err == nil && timeout <= 0 {
		err = errs.Invalidf("the timeout %v is not positive", timeout)
	}
	if err != nil {
		return err
	}
	return s.engine().Prepare(ctx, b.command, name, timeout)
}

// Commit writes a prepared batch as [Store.Write] would, and ends its transaction. For the store's
// dedupe.window.ms afterwards, another Commit returns the same receipts, marked as duplicates. It fails
// with [ErrConflict] if the transaction was aborted, and with [ErrNotFound] if the name is not known.
//
// A message that has been deleted meanwhile, by its key, its lookup key, its queue or its topic, is not
// stored, and its receipt has [Receipt.Deleted] set.
func (s *Store) Commit(ctx context.Context, name string) ([]Receipt, error) {
	r, err := s.engine().Releaser(ctx)
	if err = cmp.Or(err, limits.Name("transaction", name)); err != nil {
		return nil, err
	}
	return receiptsOf(r.Commit(ctx, name))
}

// Abort ends a transaction without its batch, and may be repeated as Commit may. It fails with
// [ErrConflict] if the transaction was committed, and with [ErrNotFound] if the name is not known.
func (s *Store) Abort(ctx context.Context, name string) error {
	r, err := s.engine().Releaser(ctx)
	if err = cmp.Or(err, limits.Name("transaction", name)); err != nil {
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
			return Transaction(engine.Describe(new(pending.TransactionOf(begin))))
		}
		return eachPending(ctx, s.engine(), query.Due{Transactions: true, For: scope}, describe, visit)
	})
}
