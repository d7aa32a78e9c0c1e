package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Due is a reading of the scheduled messages or the open transactions, by when they are due.
// Runner.Due moves it past each record that it has tried, so a second call goes on where the first
// stopped, or failed.
type Due struct {
	Transactions bool
	// For keeps the messages, or the transactions that hold one, for a queue or, if that is empty, for its topic.
	For commitlog.QueueName
	Filter

	after *pending.Entry
	done  bool
}

// Done reports whether nothing is left to read.
func (d *Due) Done() bool { return d.done }

// Due visits the pending records that have not ended, the earliest first.
func (r *Runner) Due(ctx context.Context, d *Due, visit Visit) error {
	below, err := r.Snapshot(ctx)
	for limit, more := 2, true; err == nil && more && !d.done; limit = min(4*limit, pageEntries) {
		var queue commitlog.QueueName
		var entries []pending.Entry
		err = r.withAcknowledged(ctx, "", func(views *viewset.Set) (err error) {
			v, q := views.Schedule, pending.Query{After: d.after, For: d.For}
			if d.Transactions {
				v, q.For = views.Deadlines, ""
			}
			queue = v.Queue
			entries, err = views.FindPending(v, q, make([]pending.Entry, 0, limit))
			return err
		})
		if err == nil {
			more, err = r.visitDue(ctx, d, queue, entries, below, visit)
		}
		d.done = err == nil && more && len(entries) < limit
	}
	return err
}

// visitDue visits the records of some entries that are visible, and have not been cleaned away.
func (r *Runner) visitDue(ctx context.Context, d *Due, queue commitlog.QueueName, entries []pending.Entry, below commitlog.Position, visit Visit) (more bool, err error) {
	more = true
	err = r.run(ctx, &below, func(s *session) error {
		for i := 0; i < len(entries) && more; i++ {
			var found []consumequeue.Entry
			d.after = &entries[i]
			err := s.WithViews(ctx, func(views *viewset.Set) (err error) {
				found, err = views.Queues.Find(&consumequeue.Query{Queue: queue, From: d.after.Offset, To: d.after.Offset + 1, Below: below}, s.entries[:0:1])
				return err
			})
			wanted := len(found) == 1 && err == nil
			if wanted {
				wanted, err = s.loadDue(d, queue, found[0])
			}
			if wanted && err == nil {
				more = visit(&s.record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return more, err
}

// loadDue reads a pending record into s.record, and reports whether it is one that the reading wants.
func (s *session) loadDue(d *Due, queue commitlog.QueueName, entry consumequeue.Entry) (wanted bool, err error) {
	switch loaded, err := s.load(queue, entry); {
	case !loaded || !d.passes(&s.record):
		return false, err
	case d.For != "" && d.Transactions:
		return s.holdsFor(s.ctx, new(pending.TransactionOf(&s.record)), d.For)
	case d.For != "" && !Within(pending.EnvelopeOf(&s.record).Queue, d.For):
		return false, nil
	}
	return true, s.expand()
}

// Transaction returns the open transaction with a name, or nil.
func (r *Runner) Transaction(ctx context.Context, name string) (t *pending.Transaction, err error) {
	err = r.Lookup(ctx, &Lookup{Queue: pending.Transactions, Key: []byte(name)}, func(begin *commitlog.Record) bool {
		t = new(pending.TransactionOf(begin))
		return false
	})
	return t, err
}

// holdsFor reports whether a transaction holds a record for a queue or, if that is empty, for its topic.
func (r *Runner) holdsFor(ctx context.Context, t *pending.Transaction, queue commitlog.QueueName) (holds bool, err error) {
	err = r.Read(ctx, &Range{Queue: pending.Prepared, From: t.From, To: t.To}, func(held *commitlog.Record) bool {
		holds = Within(pending.EnvelopeOf(held).Queue, queue)
		return !holds
	})
	return holds, err
}
