package viewset_test

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

var (
	internalQueues = []commitlog.QueueName{cursors.Queue, pending.Scheduled, pending.Transactions}
	groups         = []string{"g", "g2"}
)

// appendInternal appends a cursor or a pending record for a queue, and now and then ends a pending one.
func (w *world) appendInternal(name commitlog.QueueName) {
	envelope := pending.Envelope{Due: w.anyTime(), Queue: name}.Encode()
	r := pick(w,
		cursors.Record(cursors.ID{Group: pick(w, groups...), Queue: name}, cursors.Value{Offset: pick(w, cursors.None, 0, 7, 8)}, cursors.Join{}),
		commitlog.Record{Kind: commitlog.KindScheduled, Queue: pending.Scheduled, Envelope: envelope},
		commitlog.Record{Kind: commitlog.KindBegin, Queue: pending.Transactions, Envelope: envelope},
	)
	q := w.queues[r.Queue]
	r.Offset, q.next = q.next, q.next+1
	w.append(r)
	if ended := commitlog.Offset(w.random.Int64N(2 * int64(q.next))); ended < q.next && r.Queue != cursors.Queue {
		q.dead[ended] = true
		w.append(compaction.RangesOf([]commitlog.Offset{ended}).Marks(commitlog.KindDead, r.Queue)...)
	}
}

func askCursors(w *world, name commitlog.QueueName) (err error) {
	var listed []cursors.ID
	for _, group := range groups {
		id, want := cursors.ID{Group: group, Queue: name}, cursors.Row{Offset: cursors.None}
		for _, r := range w.records {
			if r.Kind == commitlog.KindCursor && string(r.Key) == id.Key() {
				want, listed = cursors.RowOf(&r), slices.Compact(append(listed, id))
			}
		}
		got, failure := w.set.Cursor(id)
		err = errors.Join(err, differ(id, got, want, failure))
	}
	got, _, failure := w.set.Cursors.List(cursors.OnQueue(name, "", ""), len(groups))
	return errors.Join(err, differ(name, got, listed, failure))
}

// askPending takes all entries, since a constant hash lets those of every queue through.
func askPending(w *world, v *pending.View) error {
	var got, want []pending.Entry
	for _, r := range w.records {
		if r.Kind.Queued() && r.Queue == v.Queue && !w.queues[r.Queue].isDead(r.Offset) {
			want = append(want, v.EntryOf(&r))
		}
	}
	slices.SortStableFunc(want, func(a, b pending.Entry) int { return a.Due.Compare(b.Due) })
	for q := (pending.Query{}); ; {
		page, err := w.set.FindPending(v, q, make([]pending.Entry, 0, 1+w.random.IntN(9)))
		if len(page) == 0 || err != nil || len(got) > len(want) {
			return differ(v.Queue, got, want, err)
		}
		got, q.After = append(got, page...), &page[len(page)-1]
	}
}
