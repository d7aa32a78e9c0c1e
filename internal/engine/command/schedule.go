package command

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

// resolve ends scheduled messages, and appends those that the command releases.
func (b *Batch) resolve(c *Command) error {
	live, err := b.Views.AllLive(pending.Scheduled, c.Resolves)
	if err != nil {
		return err
	}
	early := c.NotBefore != nil && b.now.Time().Before(*c.NotBefore)
	if !live || early {
		return ErrOutdated
	}
	if err := b.addAll(c); err != nil {
		return err
	}
	for i := range c.Records {
		if r := &c.Records[i]; r.Kind == commitlog.KindMessage {
			if err := b.noteReschedule(r.Queue); err != nil {
				return err
			}
		}
	}
	// Without the copy, the compiler would put all that any command points to on the heap.
	return b.kill(pending.Scheduled, append(compaction.Ranges(nil), c.Resolves...))
}

// Reschedule returns the record by which a command says that it ends scheduled messages of a queue.
func Reschedule(queue commitlog.QueueName) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Envelope: rescheduling}
}

// noteReschedule adds the stub from which inboxes learn that a queue's schedule has changed. A queue without a cursor
// is in none.
func (b *Batch) noteReschedule(queue commitlog.QueueName) error {
	if b.format1 || b.rescheduled[queue] == b.commands {
		return nil
	}
	put(&b.rescheduled, queue, b.commands)
	watched, err := b.Views.HasCursorOn(queue)
	if err != nil {
		return err
	}
	if !watched && len(b.joined[queue]) == 0 {
		return nil
	}
	changes := cursors.ScheduleChanges(b.Views.Hash, queue)
	next, err := b.nextOf(changes)
	if err != nil {
		return err
	}
	return b.addMark(commitlog.Record{Kind: commitlog.KindStub, Queue: changes, Offset: next + 1})
}
