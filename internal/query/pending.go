package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/pending"
	"github.com/braidlog/braid/internal/viewset"
)

// A Due is a reading of the scheduled messages or the open transactions, by when they are due.
// Runner.Due moves it past each record that it has tried, so a second call goes on where the first
// stopped, or failed.
type Due struct {
	Transactions bool
	// For keeps the messages for one queue or, if that is empty, for its topic.
	For commitlog.QueueName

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
		err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
			v := views.Schedule
			if d.Transactions {
				v = views.Deadlines
			}
			queue = v.Queue
			entries, err = views.FindPending(v, pending.Query{After: d.after, For: d.For}, make([]pending.Entry, 0, limit))
			return err
		})
		for i := 0; i < len(entries) && err == nil && more; i++ {
			d.after = &entries[i]
			err = r.Read(ctx, &Range{Queue: queue, From: d.after.Offset, To: d.after.Offset + 1, Expect: 1, Below: below}, func(held *commitlog.Record) bool {
				more = d.For != "" && !Within(pending.EnvelopeOf(held).Queue, d.For) || visit(held)
				return false
			})
		}
		d.done = err == nil && more && len(entries) < limit
	}
	return err
}

// Transaction returns the open transaction with a name, or nil.
func (r *Runner) Transaction(ctx context.Context, name string) (t *pending.Transaction, err error) {
	err = r.Lookup(ctx, &Lookup{Queue: pending.Transactions, Key: []byte(name)}, func(begin *commitlog.Record) bool {
		t = new(pending.TransactionOf(begin))
		return false
	})
	return t, err
}

// HoldsFor reports whether a transaction holds a record for a queue or, if that is empty, for its topic.
func (r *Runner) HoldsFor(ctx context.Context, t *pending.Transaction, queue commitlog.QueueName) (holds bool, err error) {
	err = r.Read(ctx, &Range{Queue: pending.Prepared, From: t.From, To: t.To}, func(held *commitlog.Record) bool {
		holds = Within(pending.EnvelopeOf(held).Queue, queue)
		return !holds
	})
	return holds, err
}
