package repair

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

func (a *assessment) noteTransactions(r *commitlog.Record) {
	if r.Kind == commitlog.KindBegin {
		t := pending.TransactionOf(r)
		a.prepared = append(a.prepared, compaction.Range{From: t.From, To: t.To})
	}
}

// assessCursors returns records, as yet without offsets, for the cursors whose last one is lost. It
// notes those that stand past their queue's end, since they show offsets that were given out.
func (a *assessment) assessCursors() (moves []commitlog.Record, err error) {
	const pageCursors = 256
	a.passed = map[commitlog.QueueName]commitlog.Offset{}
	for l := cursors.OnQueues("", ""); !l.Done(); {
		var ids []cursors.ID
		if ids, l, err = a.views.Cursors.List(l, pageCursors); err != nil {
			return nil, err
		}
		for _, id := range ids {
			row, err := a.views.Cursor(id)
			if err != nil {
				return nil, err
			}
			if row.Position != 0 && a.lost(row.Position) {
				moves = append(moves, cursors.Record(id, cursors.Value{Offset: row.Offset}, row.Joined))
			}
			next, err := a.views.Queues.Next(id.Queue, consumequeue.Unbounded)
			if err != nil {
				return nil, err
			}
			if row.Offset > next {
				a.passed[id.Queue] = max(a.passed[id.Queue], row.Offset)
			}
		}
	}
	return moves, nil
}

// completeMessaging adds to a repair's records the moves of cursors, the ends of queues that only a
// cursor knows of, and the deaths of prepared records whose transactions are lost.
func (a *assessment) completeMessaging(records, moves []commitlog.Record) ([]commitlog.Record, error) {
	for _, queue := range slices.Sorted(maps.Keys(a.passed)) {
		records = append(records, commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Offset: a.passed[queue]})
	}
	next, err := a.nextAfter(records, cursors.Queue)
	if err != nil {
		return nil, err
	}
	for i := range moves {
		moves[i].Offset = next + commitlog.Offset(i)
	}
	// A deletion writes a begin record anew, so they need not be in the order of their records.
	slices.SortFunc(a.prepared, func(x, y compaction.Range) int { return cmp.Compare(x.From, y.From) })
	var owned, orphans compaction.Ranges
	for _, r := range a.prepared {
		owned = owned.Add(r)
	}
	err = a.views.EachLive(viewset.Everything(pending.Prepared, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		for len(owned) > 0 && owned[0].To <= e.Offset {
			owned = owned[1:]
		}
		if len(owned) == 0 || e.Offset < owned[0].From {
			orphans = orphans.Add(compaction.Range{From: e.Offset, To: e.Offset + 1})
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	// An open transaction's records may be lost off the queue's end, and must not be numbered again.
	next, err = a.nextAfter(records, pending.Prepared)
	if err != nil {
		return nil, err
	}
	if len(orphans) > 0 || len(owned) > 0 {
		for _, r := range owned {
			next = max(next, r.To)
		}
		records = append(records, orphans.Marks(commitlog.KindDead, pending.Prepared)...)
		records = append(records, commitlog.Record{Kind: commitlog.KindStub, Queue: pending.Prepared, Offset: next})
	}
	return append(records, moves...), nil
}

// nextAfter returns a queue's next offset once a repair's records have been applied.
func (a *assessment) nextAfter(records []commitlog.Record, queue commitlog.QueueName) (commitlog.Offset, error) {
	next, err := a.views.Queues.Next(queue, consumequeue.Unbounded)
	for i := range records {
		if r := &records[i]; r.Kind == commitlog.KindStub && r.Queue == queue {
			next = max(next, r.Offset)
		}
	}
	return next, err
}
