package cleaner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// recordsPerDrop is how many queues and cursors one batch deletes.
const recordsPerDrop = 1 << 16

// Deletions only append marks, so they do not wait for the running job. A mark lists offsets and
// never a key, which is among what an erasure has to remove.
//
// A message moves from a transaction to the schedule, from either to its queue, and from there to a
// dead-letter topic. A deletion looks in that order, so a message that moves while it looks is found further
// on. If a pending message moves after it has been found, the deletion's batch is outdated, and it looks again.

// delete writes the marks of a deletion in a queue or a topic as one batch.
func (c *Cleaner) delete(ctx context.Context, scope commitlog.QueueName, marks []commitlog.Record) error {
	if len(marks) == 0 {
		return c.queries.CheckOpen(ctx)
	}
	return c.Deleting(scope, func(erasure []commitlog.Record) error {
		return c.store.Mark(ctx, append(marks, erasure...), nil)
	})
}

// Deleting calls write, which stores a deletion in a queue or a topic, and calls it again with the reserve if the disk
// is full. If the topic has erase.on.delete, write is given the record that asks for an erasure, and has to add it to
// its batch.
func (c *Cleaner) Deleting(scope commitlog.QueueName, write func(erasure []commitlog.Record) error) error {
	var erasure []commitlog.Record
	if c.queries.Views.Load().Settings.Get(scope.Topic(), settings.EraseOnDelete) == settings.True {
		erasure = []commitlog.Record{{Kind: commitlog.KindErase, Queue: compaction.StoreQueue}}
	}
	return c.store.WithReserve(func(bool) error { return write(erasure) })
}

// Trim deletes a queue's messages below an offset. In a compacted topic, it keeps the tombstones that hide a value.
func (c *Cleaner) Trim(ctx context.Context, queue commitlog.QueueName, before commitlog.Offset) error {
	if !policyOf(c.queries.Views.Load().Settings, queue).compacts {
		return c.delete(ctx, queue, []commitlog.Record{{Kind: commitlog.KindTrim, Queue: queue, Offset: before}})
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

// A deletion is one attempt at an explicit deletion. It gathers the records that carry it out.
type deletion struct {
	*Cleaner
	ctx   context.Context
	scope commitlog.QueueName // a queue, or a topic
	// horizon is the end of the prepared records when the call began. Later ones are not its concern, so
	// a stream of short transactions cannot keep it from finishing.
	horizon commitlog.Offset

	records  []commitlog.Record
	lookups  []query.Lookup      // by which it has found its messages
	searches []deadletter.Search // for the dead letters of what it deletes
	drops    bool                // it also drops the queues of dead letters that it leaves empty
	count    int64               // of the messages that it deletes in its scope
}

// offsetsByQueue is messages that are to die.
type offsetsByQueue map[commitlog.QueueName][]commitlog.Offset

func (o offsetsByQueue) add(queue commitlog.QueueName, offsets ...commitlog.Offset) {
	o[queue] = append(o[queue], offsets...)
}

// marks returns the marks that kill the messages.
func (o offsetsByQueue) marks() (marks []commitlog.Record) {
	for _, queue := range slices.Sorted(maps.Keys(o)) {
		marks = append(marks, compaction.RangesOf(o[queue]).Marks(commitlog.KindDead, queue)...)
	}
	return marks
}

// runDeletion plans a deletion and writes it, and starts again whenever the store has changed in between. It returns
// how many messages it has deleted.
func (c *Cleaner) runDeletion(
	ctx context.Context, scope commitlog.QueueName, plan func(*deletion) error,
) (int64, error) {
	// In a cluster, the plan needs one read barrier. The conditions of its marks cover what happens later.
	ctx = query.BarrierOnce(ctx)
	horizon, err := c.queries.Next(ctx, pending.Prepared)
	if err != nil {
		return 0, err
	}
	for {
		d := deletion{Cleaner: c, ctx: ctx, scope: scope, horizon: horizon}
		err := d.attempt(plan)
		if err == nil {
			return d.count, nil
		}
		if !errors.Is(err, command.ErrOutdated) {
			return 0, err
		}
		if err := c.queries.WaitVisible(ctx); err != nil {
			return 0, err
		}
	}
}

// attempt plans the deletion and writes it. It then deletes the dead letters that groups have made in between.
func (d *deletion) attempt(plan func(*deletion) error) error {
	if err := plan(d); err != nil {
		return err
	}
	changes := len(d.records) > 0
	if err := d.write(); err != nil {
		return err
	}
	if !changes {
		return nil
	}
	// The deletion is acknowledged, so neither the caller's context nor the store's closing makes it fail.
	d.ctx = context.WithoutCancel(d.ctx)
	if err := d.deleteLateDeadLetters(); err != nil && !errors.Is(err, errs.Closed) {
		return fmt.Errorf("%w: look for dead letters after a deletion: %w", errs.OutcomeUnknown, err)
	}
	return nil
}

// write stores the records so far as one batch.
func (d *deletion) write() error {
	records := d.records
	d.records = nil
	return d.delete(d.ctx, d.scope, records)
}

// add adds records of a deletion that need not be atomic, and first writes those that fill a batch.
func (d *deletion) add(records ...commitlog.Record) error {
	if len(d.records) >= recordsPerDrop {
		if err := d.write(); err != nil {
			return err
		}
	}
	d.records = append(d.records, records...)
	return nil
}

// DropQueue deletes a queue, with its cursors, its dead letters and all that is pending for it.
func (c *Cleaner) DropQueue(ctx context.Context, queue commitlog.QueueName) error {
	_, err := c.runDeletion(ctx, queue, func(d *deletion) error {
		if _, err := d.addPendingFor(); err != nil {
			return err
		}
		if err := d.addDeadLetterQueues(); err != nil {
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

// counted runs a deletion that reports how many messages it has deleted. It holds c.deleting throughout, so that two
// deletions on one node cannot both count one message.
func (c *Cleaner) counted(ctx context.Context, scope commitlog.QueueName, plan func(*deletion) error) (int64, error) {
	select {
	case c.deleting <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	defer func() { <-c.deleting }()
	return c.runDeletion(ctx, scope, plan)
}

// compacts reports whether the deletion is in a compacted topic.
func (d *deletion) compacts() bool {
	return policyOf(d.queries.Views.Load().Settings, d.scope).compacts
}

// DeleteAt deletes the message at an offset and its dead letters, and returns how many messages it has deleted. In a
// compacted topic, the versions that the message has superseded go with it. Otherwise the key would fall back to one of
// them or not, depending on when compaction last ran.
func (c *Cleaner) DeleteAt(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) (int64, error) {
	return c.counted(ctx, queue, func(d *deletion) error {
		d.searches = append(d.searches, deadletter.Of(deadletter.Origin{Queue: queue, Offset: offset}))
		dead := offsetsByQueue{}
		if d.compacts() {
			if err := d.findVersions(dead, queue, offset); err != nil {
				return err
			}
			return d.addMessages(dead)
		}
		alive, err := d.alive(ctx, queue, offset)
		if err != nil {
			return err
		}
		if alive {
			dead.add(queue, offset)
		}
		return d.addMessages(dead)
	})
}

// alive reports whether a queue has a live record at an offset.
func (c *Cleaner) alive(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) (bool, error) {
	var alive bool
	below, err := c.queries.Snapshot(ctx)
	if err != nil {
		return false, err
	}
	err = c.queries.WithViews(ctx, func(views *viewset.Set) error {
		var buf [1]consumequeue.Entry
		q := consumequeue.Query{Queue: queue, From: offset, To: offset + 1, Below: below}
		found, _, err := views.FindLive(q, buf[:0])
		alive = len(found) > 0
		return err
	})
	return alive, err
}

// findVersions adds to dead a message and the versions that it has superseded, except for a tombstone that hides a
// value. Their dead letters go too, whether or not compaction has removed the versions themselves.
func (d *deletion) findVersions(dead offsetsByQueue, queue commitlog.QueueName, offset commitlog.Offset) error {
	versions, lookup, err := withOlderVersions(d.ctx, d.queries, queue, offset)
	if err != nil {
		return err
	}
	key := lookup.Key
	d.lookups = append(d.lookups, lookup)
	hiding := noOffset
	if len(versions) > 1 {
		hiding, err = hidingTombstone(d.ctx, d.queries, queue, key)
		if err != nil {
			return err
		}
	}
	for _, version := range versions {
		if version == offset || version != hiding {
			dead.add(queue, version)
		}
	}
	if key != nil {
		upToOffset := func(o deadletter.Origin) bool { return o.Offset <= offset }
		d.searches = append(d.searches, deadletter.WithKey(queue, key).Where(upToOffset))
	}
	return nil
}

// keyAt returns the key and the position of the live record at an offset. The position is zero if there is none.
func keyAt(
	ctx context.Context, queries *query.Runner, queue commitlog.QueueName, offset commitlog.Offset,
) (key []byte, position commitlog.Position, err error) {
	r := query.Range{Queue: queue, From: offset, To: offset + 1, Expect: 1, Raw: true}
	err = queries.Read(ctx, &r, func(m *commitlog.Record) bool {
		key = bytes.Clone(m.Key)
		position = m.Position
		return false
	})
	return key, position, err
}

// withOlderVersions returns the given offset followed by those of the older live records that have the same key,
// and the lookup of that key that has found them. It returns nothing if the record at the offset is dead.
func withOlderVersions(
	ctx context.Context, queries *query.Runner, queue commitlog.QueueName, offset commitlog.Offset,
) (offsets []commitlog.Offset, older query.Lookup, err error) {
	key, position, err := keyAt(ctx, queries, queue, offset)
	if position == 0 || err != nil {
		return nil, older, err
	}
	offsets = []commitlog.Offset{offset}
	older = query.Lookup{Queue: queue, Key: key, Below: position, Raw: true}
	err = queries.Lookup(ctx, &older, func(m *commitlog.Record) bool {
		if m.Queue == queue { // The store's own queue of receipts has the name that stands for all of them.
			offsets = append(offsets, m.Offset)
		}
		return true
	})
	return offsets, older, err
}

// DeleteKey deletes every message with a key, with the pending ones and the dead letters. The scope is a queue or, if
// the queue's name is empty, a topic. It returns how many it has deleted, without the dead letters.
func (c *Cleaner) DeleteKey(ctx context.Context, scope commitlog.QueueName, key []byte) (int64, error) {
	return c.counted(ctx, scope, func(d *deletion) error {
		lookup := query.Lookup{Queue: scope, Key: key, Raw: true}
		if err := d.addPendingWith(lookup, func(*commitlog.Record) bool { return true }); err != nil {
			return err
		}
		dead := offsetsByQueue{}
		err := d.queries.Lookup(ctx, &lookup, func(m *commitlog.Record) bool {
			dead.add(m.Queue, m.Offset)
			return true
		})
		if err != nil {
			return err
		}
		d.lookups = append(d.lookups, lookup)
		d.searches = append(d.searches, deadletter.WithKey(scope, key))
		return d.addMessages(dead)
	})
}

// DeleteLookupKey deletes every message that carries a lookup key, with the pending ones and the dead letters. The
// scope is a queue or a topic. In a compacted topic, the versions that those messages have superseded go too.
func (c *Cleaner) DeleteLookupKey(ctx context.Context, scope commitlog.QueueName, key []byte) (int64, error) {
	carries := func(m *commitlog.Record) bool {
		return slices.ContainsFunc(m.LookupKeys, func(k []byte) bool { return bytes.Equal(k, key) })
	}
	type identity struct {
		queue commitlog.QueueName
		key   string
	}
	return c.counted(ctx, scope, func(d *deletion) error {
		lookup := query.Lookup{Queue: scope, Key: key, LookupKeys: true, Raw: true}
		if err := d.addPendingWith(lookup, carries); err != nil {
			return err
		}
		dead, compacts := offsetsByQueue{}, d.compacts()
		seen := map[identity]bool{}
		var newest []deadletter.Origin // of each key
		err := d.queries.Lookup(ctx, &lookup, func(m *commitlog.Record) bool {
			if !carries(m) {
				return true
			}
			dead.add(m.Queue, m.Offset)
			if id := (identity{m.Queue, string(m.Key)}); compacts && m.Key != nil && !seen[id] {
				seen[id] = true
				newest = append(newest, deadletter.Origin{Queue: m.Queue, Offset: m.Offset})
			}
			return true
		})
		if err != nil {
			return err
		}
		for _, m := range newest {
			if err := d.findVersions(dead, m.Queue, m.Offset); err != nil {
				return err
			}
		}
		d.lookups = append(d.lookups, lookup)
		d.searches = append(d.searches, deadletter.WithLookupKey(scope, key))
		return d.addMessages(dead)
	})
}

// addMessages kills messages, and the dead letters that the deletion's searches find. If another node of a cluster
// deletes one of the messages first, the deletion starts again, so the two never both count it.
func (d *deletion) addMessages(dead offsetsByQueue) error {
	letters, err := d.findDeadLetters(d.ctx, d.searches)
	if err != nil {
		return err
	}
	for _, queue := range slices.Sorted(maps.Keys(dead)) {
		ranges := compaction.RangesOf(dead[queue]) // which sorts them
		for _, r := range ranges {
			d.count += int64(r.To - r.From)
		}
		if d.store.Replicated() {
			d.records = append(d.records, command.KillIfAlive(queue, ranges)...)
		} else {
			d.records = append(d.records, ranges.Marks(commitlog.KindDead, queue)...)
		}
	}
	for i := range d.lookups {
		marks, err := deadKeyMarks(d.ctx, d.queries, &d.lookups[i], dead)
		if err != nil {
			return err
		}
		d.records = append(d.records, marks...)
	}
	return d.addDeadLetters(letters)
}
