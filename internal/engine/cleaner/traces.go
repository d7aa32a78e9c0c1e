package cleaner

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/viewset"
)

// deleteTraces is the first step of an erasure. It kills the live records that still hold something of a
// deleted queue, so that the erasure removes them with all else that is dead.
func (j *job) deleteTraces() error {
	if err := j.skipCorruption(j.deleteOrphanedDeadLetters()); err != nil {
		return err
	}
	return j.withViews(func(views *viewset.Set) error {
		return views.EachQueue(dedupe.Queues, func(queue commitlog.QueueName) error {
			return j.skipCorruption(j.eraseNamesInReceipts(views, queue))
		})
	})
}

// deleteOrphanedDeadLetters kills the dead letters of dropped queues, and drops the queues that this
// empties. A deletion takes them itself, unless it was made in format 1 or a group has raced with it.
func (j *job) deleteOrphanedDeadLetters() error {
	_, err := j.cleaner.runDeletion(j.ctx, compaction.StoreQueue, func(d *deletion) error {
		letters, err := j.cleaner.findDeadLettersIf(j.ctx, []deadletter.Search{deadletter.All()}, j.wasDropped)
		if err != nil {
			return err
		}
		d.drops = true
		return d.addDeadLetters(letters)
	})
	return err
}

// wasDropped reports whether a message's queue has been deleted since it was stored.
func (j *job) wasDropped(o deadletter.Origin) (dropped bool, err error) {
	err = j.withViews(func(views *viewset.Set) error {
		state, err := views.Marks.State(o.Queue)
		dropped = o.Offset < state.Dropped
		return err
	})
	return dropped, err
}

// write stores records as one batch, with the reserve if the disk is full.
func (j *job) write(records []commitlog.Record) error {
	return j.store.WithReserve(func(bool) error { return j.store.Mark(j.ctx, records, nil) })
}
