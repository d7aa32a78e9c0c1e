package command

import (
	"bytes"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

// A deletion is planned outside the append lock, so some of its records hold only if the store is still as
// the plan found it. The functions here make those records, and decide them.

// The Envelope of a mark says what to do besides adding it. The mark is stored without the Envelope.
var (
	// conditional makes the command outdated unless the mark's condition holds. A drop also deletes cursors.
	conditional = []byte{1}
	// withCursors makes a drop delete its queue's cursors.
	withCursors = []byte{2}
	// withKeys is withCursors for a drop that also forgets the dedupe keys of its messages.
	withKeys = []byte{3}
	// byPrefix makes a drop stand for those of all the horizons whose names start with its own.
	byPrefix = []byte{4}
	// ifIdle makes a drop, which also deletes cursors, do nothing unless its queue is still idle.
	ifIdle = []byte{5}
	// cancelling makes the command fail unless the scheduled message that the mark kills is alive.
	cancelling = []byte{6}
	// rescheduling makes a stub stand for the notice that its queue's schedule has changed.
	rescheduling = []byte{7}
)

// lateKill starts the Envelope of a record from KillLate.
const lateKill = 8

// cursorsPerPage is how many of a dropped queue's cursors are listed at a time.
const cursorsPerPage = 256

// KillIfAlive returns the marks that kill some records. The command is outdated if one of those has died, since the
// plan has counted it. A pending one may also have moved to a queue, where the plan has not seen it.
func KillIfAlive(queue commitlog.QueueName, offsets compaction.Ranges) []commitlog.Record {
	marks := offsets.Marks(commitlog.KindDead, queue)
	for i := range marks {
		marks[i].Envelope = conditional
	}
	return marks
}

// Drop returns the mark that drops a queue and deletes its cursors. Those are listed under the append lock, so
// a group that is running cannot make one that the drop misses.
func Drop(queue commitlog.QueueName) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDrop, Queue: queue, Envelope: withCursors}
}

// DropWithKeys is Drop for a queue whose topic is being deleted, so that none of its dedupe keys has to be kept.
func DropWithKeys(queue commitlog.QueueName) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDrop, Queue: queue, Envelope: withKeys}
}

// DropIfAt returns the mark that drops a queue and deletes its cursors. The command is outdated if the queue has
// another next offset.
func DropIfAt(queue commitlog.QueueName, next commitlog.Offset) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDrop, Queue: queue, Offset: next, Envelope: conditional}
}

// DropIfIdle returns the mark that drops a queue and deletes its cursors, unless the queue has another next offset, or
// a message is scheduled for it.
func DropIfIdle(queue commitlog.QueueName, next commitlog.Offset) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindDrop, Queue: queue, Offset: next, Envelope: ifIdle}
}

// ReplaceBegin returns the record that takes the place of a transaction's begin record. The command is
// outdated if the transaction has ended or changed. Once it is carried out, the transaction has another
// serial, so a commit that has read the deleted records is outdated in turn.
func ReplaceBegin(t *pending.Transaction) commitlog.Record {
	r := t.Record()
	r.Offset = t.Serial
	r.Time = t.PreparedAt.Time()
	r.OwnTime = true
	return r
}

// ReplaceReceipts returns a record for a queue of receipts that has the key and the window of another, and
// says something else. It is left out if the key has been used again. The caller kills the other.
func ReplaceReceipts(old *commitlog.Record, queue commitlog.QueueName, receipts []dedupe.Receipt) commitlog.Record {
	since := dedupe.Since(old)
	return commitlog.Record{
		Kind: old.Kind, Queue: queue, Offset: old.Offset, Time: since.Time(), OwnTime: true,
		Key: slices.Clone(old.Key), Envelope: slices.Clone(old.Envelope), Body: dedupe.Body(receipts, since),
	}
}

// amend decides a mark, or a record that replaces one of the store's own.
func (b *Batch) amend(r *commitlog.Record) error {
	switch {
	case r.Kind == commitlog.KindBegin:
		return b.replaceBegin(r)
	case r.Kind == commitlog.KindReceipt && !r.Queue.Internal():
		return b.keepKeys(r)
	case r.Kind == commitlog.KindReceipt, r.Kind == commitlog.KindCommit:
		return b.replaceReceipts(r)
	case len(r.Envelope) == 0:
		return b.addMark(*r)
	case bytes.Equal(r.Envelope, byPrefix):
		return b.dropHorizons(r.Queue)
	case bytes.Equal(r.Envelope, rescheduling):
		return b.noteReschedule(r.Queue)
	case isLateKill(r):
		return b.killLate(r)
	}
	if applies, err := b.applies(r); !applies || err != nil {
		return err
	}
	if r.Kind == commitlog.KindDrop {
		if err := b.deleteCursors(r.Queue); err != nil {
			return err
		}
	}
	mark := *r
	mark.Envelope = nil
	return b.addMark(mark)
}

// applies reports whether a mark is to be added, or returns why its condition refuses the command.
func (b *Batch) applies(mark *commitlog.Record) (bool, error) {
	var refusal error
	switch {
	case bytes.Equal(mark.Envelope, conditional):
		refusal = ErrOutdated
	case bytes.Equal(mark.Envelope, cancelling):
		refusal = errNotScheduled
	case bytes.Equal(mark.Envelope, ifIdle):
		if scheduled, err := b.Views.HasScheduled(mark.Queue); scheduled || err != nil {
			return false, err
		}
	default:
		return true, nil
	}
	met, err := b.conditionMet(mark)
	if err != nil || met {
		return met, err
	}
	return false, refusal
}

// deleteCursors deletes every cursor on a queue. The listing may include deleted cursors, depending on how far the
// view has been merged, but those add no record.
func (b *Batch) deleteCursors(queue commitlog.QueueName) error {
	for listing := cursors.OnQueue(queue, "", ""); !listing.Done(); {
		ids, rest, err := b.Views.Cursors.List(listing, cursorsPerPage)
		if err != nil {
			return err
		}
		if err := b.deleteEach(ids); err != nil {
			return err
		}
		listing = rest
	}
	return b.deleteEach(b.joined[queue])
}

func (b *Batch) deleteEach(ids []cursors.ID) error {
	for _, id := range ids {
		deletion := Move(id, cursors.Value{Offset: cursors.None})
		if err := b.move(&deletion, &noOptions); err != nil {
			return err
		}
	}
	return nil
}

// conditionMet reports whether the condition of a mark is true: that a dropped queue has some next offset, or that
// the records which it kills are alive.
func (b *Batch) conditionMet(mark *commitlog.Record) (bool, error) {
	if mark.Kind == commitlog.KindDrop {
		next, err := b.nextOf(mark.Queue)
		return next == mark.Offset || b.rehearses, err
	}
	// A trim reports no count, so it may as well have come second. Otherwise steady trimming would starve a deletion.
	var start commitlog.Offset
	if !mark.Queue.Internal() {
		state, err := b.Views.Marks.State(mark.Queue)
		if err != nil {
			return false, err
		}
		start = state.Start
	}
	var listed compaction.Ranges
	for r := range compaction.Listed(mark.Body) {
		if r.To > start {
			listed = append(listed, compaction.Range{From: max(r.From, start), To: r.To})
		}
	}
	return b.Views.AllLive(mark.Queue, listed)
}

// replaceBegin decides a record from ReplaceBegin: it adds the record, and kills the one that it replaces.
func (b *Batch) replaceBegin(r *commitlog.Record) error {
	old := compaction.Ranges{{From: r.Offset, To: r.Offset + 1}}
	open, err := b.Views.AllLive(pending.Transactions, old)
	if err != nil {
		return err
	}
	if !open {
		return ErrOutdated
	}
	if _, err := b.enqueue(r); err != nil {
		return err
	}
	return b.kill(pending.Transactions, old)
}

// replaceReceipts decides a record from ReplaceReceipts: it adds the record, unless its key has been used again,
// or has been ended by a horizon that would not cover the new record.
func (b *Batch) replaceReceipts(r *commitlog.Record) error {
	var key dedupe.Key
	copy(key[:], r.Key)
	var inForce bool
	err := b.newestReceipts(key, func(found *commitlog.Record, ended bool) {
		inForce = !ended && found.Offset == r.Offset && dedupe.Since(found) == dedupe.Since(r)
	})
	if err != nil || !inForce {
		return err
	}
	return b.enqueueReceipts(r)
}
