package cleaner

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// erasureFor returns the record that asks for an erasure, if a queue's topic has erase.on.delete.
func erasureFor(s *settings.View, queue commitlog.QueueName) []commitlog.Record {
	if s.For(queue, settings.EraseOnDelete) != settings.True {
		return nil
	}
	return []commitlog.Record{{Kind: commitlog.KindErase, Queue: compaction.StoreQueue}}
}

// Deleting calls write, which stores a deletion in a queue or a topic, and calls it again with the reserve if the disk
// is full. If the topic has erase.on.delete, write is given the record that asks for an erasure, and has to add it to
// its batch.
func (c *Cleaner) Deleting(scope commitlog.QueueName, write func(erasure []commitlog.Record) error) error {
	erasure := erasureFor(c.queries.Views.Load().Settings, scope)
	return c.store.WithReserve(func(bool) error { return write(erasure) })
}

// Trim deletes a queue's messages below an offset. In a compacted topic, it keeps the tombstones that hide a value.
func (c *Cleaner) Trim(ctx context.Context, queue commitlog.QueueName, before commitlog.Offset) error {
	if !policyOf(c.queries.Views.Load().Settings, queue).compacts {
		trim := commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: before}
		return c.Deleting(queue, func(erasure []commitlog.Record) error {
			return c.store.Mark(ctx, append([]commitlog.Record{trim}, erasure...), nil)
		})
	}
	_, err := c.runDeletion(ctx, queue, func(d *deletion) error { return d.addTrim(before) })
	return err
}

// addTrim trims a queue of a compacted topic, but not past the messages that it has read.
func (d *deletion) addTrim(before commitlog.Offset) error {
	next, err := d.queries.Next(d.ctx, d.scope)
	if err != nil {
		return err
	}
	before = min(before, next)
	kept, err := hidingTombstones(d.ctx, d.queries, query.Range{Queue: d.scope, To: before})
	if err != nil && !errors.Is(err, errs.Damaged) { // A corrupt message must not prevent its own deletion.
		return err
	}
	return d.queries.WithViews(d.ctx, func(views *viewset.Set) (err error) {
		d.records, err = trimAround(views, d.scope, before, kept)
		return err
	})
}

// DropQueue deletes a queue, with its cursors, its dead letters and all that is pending for it.
func (c *Cleaner) DropQueue(ctx context.Context, queue commitlog.QueueName) error {
	_, err := c.runDeletion(ctx, queue, func(d *deletion) error {
		if err := d.addAroundQueue(); err != nil {
			return err
		}
		if err := d.addCursors(cursors.OnQueue(queue, "", "")); err != nil {
			return err
		}
		d.records = append(d.records, command.Drop(queue))
		return nil
	})
	if err == nil {
		c.passOverDeleted(ctx, queue, cursors.OnQueue(queue, "", ""))
	}
	return err
}

// addAroundQueue kills what goes with a queue but lies in others: what is pending for it, and its dead letters.
func (d *deletion) addAroundQueue() error {
	if _, err := d.addPendingFor(); err != nil {
		return err
	}
	return d.addDeadLetterQueues()
}

// passOverDeleted lists the queues and the cursors that a deletion has left without any, so that the next listing need
// not step over their rows. That one meets and reports whatever fails here.
func (c *Cleaner) passOverDeleted(ctx context.Context, scope commitlog.QueueName, listing cursors.Listing) {
	_ = c.queries.WithViews(ctx, func(views *viewset.Set) error {
		_, err := views.SkipDeletedCursors(listing)
		if _, queue := scope.Split(); queue == "" && err == nil {
			_, err = views.SkipDeletedQueues(scope, scope)
		}
		return err
	})
}

// DropTopic deletes a topic's queues as DropQueue does, and then its dedupe keys and its settings.
func (c *Cleaner) DropTopic(ctx context.Context, topic string) error {
	scope := commitlog.JoinName(topic, "")
	_, err := c.runDeletion(ctx, scope, func(d *deletion) error {
		awaited, err := d.addPendingFor()
		if err != nil {
			return err
		}
		if err := d.addDeadLetterQueues(); err != nil {
			return err
		}
		if err := d.addCursors(cursors.OnQueues(d.scope, "")); err != nil {
			return err
		}
		if err := d.addQueues(awaited); err != nil {
			return err
		}
		if err := d.addDedupeKeys(); err != nil {
			return err
		}
		d.records = append(d.records, commitlog.Record{Kind: commitlog.KindDrop, Queue: command.DeadLetterFlag(topic)})
		d.records = append(d.records, command.DropHorizons(topic))
		d.records = append(d.records, settings.ResetAll(topic).Records()...)
		return nil
	})
	if err == nil {
		c.passOverDeleted(ctx, scope, cursors.OnQueues(scope, ""))
	}
	return err
}

// addQueues drops the topic's queues, and those that a release may bring into being before the batch is written.
func (d *deletion) addQueues(awaited map[commitlog.QueueName]bool) error {
	drop := func(queue commitlog.QueueName) error {
		delete(awaited, queue)
		return d.add(command.DropWithKeys(queue))
	}
	err := d.queries.WithViews(d.ctx, func(views *viewset.Set) error { return views.EachQueue(d.scope, drop) })
	if err != nil {
		return err
	}
	for _, queue := range slices.Sorted(maps.Keys(awaited)) {
		if err := drop(queue); err != nil {
			return err
		}
	}
	return nil
}

// addCursors deletes the cursors that a listing finds now. The drop of a queue deletes its cursors too, but this
// spreads a great many over several batches, and reaches those on queues that have never had a message.
func (d *deletion) addCursors(listing cursors.Listing) error {
	var failure error
	err := d.queries.Cursors(d.ctx, listing, func(c query.Cursor) bool {
		failure = d.add(command.Move(c.ID, cursors.Value{Offset: cursors.None}))
		return failure == nil
	})
	return errors.Join(err, failure)
}
