package command

import (
	"bytes"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A live message that has KeyIsDedupeKey set stands for its own receipt. A dead one does not, since one replica may
// have reclaimed it and another not. So before a mark kills such a message within its window, its receipt is written,
// in the mark's batch or an earlier one. The functions here ask for those receipts, and decide them.
//
// A damaged message gets none, since nothing else holds its key. The plan leaves it out of the request, so that all
// replicas lose that key alike. A decision must not pass over damage, which another replica may not have.

// KeysEndangered returns the offsets of a user's queue whose messages a record kills, if it is a mark that has to leave
// their dedupe keys in force.
func KeysEndangered(mark *commitlog.Record) compaction.Ranges {
	switch {
	case mark.Queue.Internal():
	case mark.Kind == commitlog.KindDead:
		return slices.Collect(compaction.Listed(mark.Body))
	case mark.Kind == commitlog.KindTrim:
		return compaction.Ranges{}.Add(compaction.Range{To: mark.Offset})
	case mark.Kind == commitlog.KindDrop && !bytes.Equal(mark.Envelope, withKeys):
		return compaction.Ranges{{To: commitlog.EndOffset}}
	}
	return nil
}

// KeepKeys returns the records that ask for the receipts of the messages at some offsets that stand for their own. The
// messages are read under the append lock, so there must be few.
func KeepKeys(queue commitlog.QueueName, offsets compaction.Ranges) []commitlog.Record {
	return offsets.Marks(commitlog.KindReceipt, queue)
}

// KeptBytes returns about how much log some records from KeepKeys come to, which is nothing for the receipts that the
// store has already. Like a rehearsal, it may run beside anything.
func KeptBytes(s Store, requests []commitlog.Record, clock Clock) (total int64) {
	b := Batch{rehearses: true}
	_ = b.Decide(s, &Command{Records: requests}, clock, new(Rehearsal)) // The real decision meets any error.
	for i := range b.Records {
		total += int64(b.Records[i].EncodedBytes())
	}
	return total
}

// keepKeys decides a record from KeepKeys.
func (b *Batch) keepKeys(request *commitlog.Record) error {
	var entries []consumequeue.Entry
	q := viewset.Everything(request.Queue, consumequeue.Unbounded)
	for listed := range compaction.Listed(request.Body) {
		q.From = listed.From
		q.To = listed.To
		err := b.Views.EachLive(q, func(e consumequeue.Entry) bool {
			if e.KeyIsDedupeKey {
				entries = append(entries, e)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	var reader commitlog.Reader
	var m commitlog.Record
	reader.Expect(request.Queue)
	horizons := Horizons{Views: b.Views, Topic: request.Queue.Topic()}
	return reader.Use(b.Log, func() error {
		for _, e := range entries {
			if err := reader.Read(e.Location, &m); err != nil {
				return err
			}
			if err := b.keepKey(&m, &horizons); err != nil {
				return err
			}
		}
		return nil
	})
}

// keepKey adds the receipt of a message, unless its window has passed, or the store has this receipt or a later one.
func (b *Batch) keepKey(m *commitlog.Record, horizons *Horizons) error {
	topic := m.Queue.Topic()
	if !b.withinWindow(topic, m.StoredAt) {
		return nil
	}
	expired, err := horizons.Cover(m)
	if err != nil || expired {
		return err
	}
	key := dedupe.InQueue(m.Queue, string(m.Key))
	var kept bool
	err = b.newestReceipts(key, func(found *commitlog.Record, ended bool) {
		kept = !ended && dedupe.Since(found) >= m.StoredAt
	})
	if err != nil || kept {
		return err
	}
	return b.enqueueReceipts(&commitlog.Record{
		Kind: commitlog.KindReceipt, Queue: dedupe.QueueFor(topic), Time: m.StoredAt.Time(), OwnTime: true, Key: key[:],
		Body: dedupe.Body([]dedupe.Receipt{{Offset: m.Offset, StoredAt: m.StoredAt}}, m.StoredAt),
	})
}
