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
	// ByQueue gives a topic's messages queue by queue, which costs nothing for those of other topics.
	ByQueue bool
	Filter

	after *pending.Entry
	done  bool
}

// Done reports whether nothing is left to read.
func (d *Due) Done() bool { return d.done }

// Due visits the pending records that have not ended. Unless it goes by queue, the earliest comes first.
func (r *Runner) Due(ctx context.Context, d *Due, visit Visit) error {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	for limit := 2; !d.done; limit = min(4*limit, pageEntries) {
		var queue commitlog.QueueName
		var entries []pending.Entry
		err := r.withAcknowledged(ctx, "", func(views *viewset.Set) (err error) {
			v := views.Schedule
			q := pending.Query{After: d.after, For: d.For, ByQueue: d.ByQueue}
			if d.Transactions {
				v = views.Deadlines
				q.For = ""
			}
			queue = v.Queue
			entries, err = views.FindPending(v, q, make([]pending.Entry, 0, limit))
			return err
		})
		if err != nil {
			return err
		}
		var more bool
		err = r.run(ctx, &below, func(s *session) (err error) {
			more, err = s.visitDue(d, queue, entries, visit)
			return err
		})
		if err != nil {
			return err
		}
		if !more {
			return nil
		}
		d.done = len(entries) < limit
	}
	return nil
}

// visitDue visits the records of some entries that are visible, and have not been cleaned away.
func (s *session) visitDue(
	d *Due, queue commitlog.QueueName, entries []pending.Entry, visit Visit,
) (more bool, _ error) {
	for i := range entries {
		d.after = &entries[i]
		var found []consumequeue.Entry
		err := s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
			q := consumequeue.Query{Queue: queue, From: d.after.Offset, To: d.after.Offset + 1, Below: s.below}
			found, err = views.Queues.Find(&q, s.entries[:0:1])
			return err
		})
		if err != nil {
			return false, err
		}
		if len(found) == 0 {
			continue
		}
		wanted, err := s.loadDue(d, queue, found[0])
		if err != nil {
			return false, err
		}
		if wanted && !visit(&s.record) {
			return false, nil
		}
	}
	return true, nil
}

// loadDue reads a pending record into s.record, and reports whether it is one that the reading wants.
func (s *session) loadDue(d *Due, queue commitlog.QueueName, entry consumequeue.Entry) (wanted bool, err error) {
	loaded, err := s.load(queue, entry)
	switch {
	case err != nil:
		return false, err
	case !loaded || !d.passes(&s.record) || s.HasExpired(&s.record):
		return false, nil
	case d.For != "" && d.Transactions:
		return s.hasRecordFor(s.ctx, new(pending.TransactionOf(&s.record)), d.For)
	case d.For != "" && !pending.EnvelopeOf(&s.record).Queue.Within(d.For):
		return false, nil
	}
	return true, s.expand()
}

// IsScheduled reports whether the scheduled message with an ID is still waiting.
func (r *Runner) IsScheduled(ctx context.Context, id ID) (found bool, err error) {
	scheduled := Range{Queue: pending.Scheduled, From: id.Offset, To: id.Offset + 1, Expect: 1, Raw: true}
	err = r.Read(ctx, &scheduled, func(stored *commitlog.Record) bool {
		found = stored.StoredAt == id.StoredAt && pending.EnvelopeOf(stored).Queue == id.Queue
		return false
	})
	return found, err
}

// Transaction returns the open transaction with a name, or nil.
func (r *Runner) Transaction(ctx context.Context, name string) (t *pending.Transaction, err error) {
	err = r.Lookup(ctx, &Lookup{Queue: pending.Transactions, Key: []byte(name)}, func(begin *commitlog.Record) bool {
		t = new(pending.TransactionOf(begin))
		return false
	})
	return t, err
}

// hasRecordFor reports whether a transaction holds a record for a queue or, if that is empty, for its topic.
func (r *Runner) hasRecordFor(
	ctx context.Context, t *pending.Transaction, queue commitlog.QueueName,
) (found bool, err error) {
	err = r.Read(ctx, &Range{Queue: pending.Prepared, From: t.From, To: t.To}, func(stored *commitlog.Record) bool {
		found = pending.EnvelopeOf(stored).Queue.Within(queue)
		return !found
	})
	return found, err
}
