package cleaner

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/pending"
	"github.com/braidlog/braid/internal/query"
	"github.com/braidlog/braid/internal/settings"
	"github.com/braidlog/braid/internal/viewset"
)

// recordsPerDrop is how many queues and cursors one batch deletes.
const recordsPerDrop = 1 << 16

// Deletions only append marks, so they do not wait for the cleaner's turn. A mark lists offsets and
// never a key, which is among what an erasure has to remove.

func (c *Cleaner) delete(ctx context.Context, scope commitlog.QueueName, marks []commitlog.Record) error {
	if len(marks) == 0 {
		return c.queries.Admit(ctx)
	}
	return c.Deleting(scope, func(erasure []commitlog.Record) error {
		return c.store.Mark(ctx, append(marks, erasure...), nil)
	})
}

// Deleting runs the write of a deletion in a queue or a topic. It gives it the record that asks for an
// erasure, to add to its batch, if the topic's settings call for one.
func (c *Cleaner) Deleting(scope commitlog.QueueName, write func(erasure []commitlog.Record) error) error {
	var erasure []commitlog.Record
	if c.queries.Views.Load().Settings.Get(scope.Topic(), settings.EraseOnDelete) == settings.True {
		erasure = []commitlog.Record{{Kind: commitlog.KindErase, Queue: compaction.StoreQueue}}
	}
	return c.store.WithReserve(func(bool) error { return write(erasure) })
}

// Trim deletes a queue's messages below an offset.
func (c *Cleaner) Trim(ctx context.Context, queue commitlog.QueueName, before commitlog.Offset) error {
	return c.delete(ctx, queue, []commitlog.Record{{Kind: commitlog.KindTrim, Queue: queue, Offset: before}})
}

// DropQueue deletes a queue, with its cursors and the messages that are scheduled for it.
func (c *Cleaner) DropQueue(ctx context.Context, queue commitlog.QueueName) error {
	d := drop{Cleaner: c, ctx: ctx, scope: queue}
	if err := d.addState(cursors.OnQueue(queue, "", "")); err != nil {
		return err
	}
	return c.delete(ctx, queue, append(d.records, commitlog.Record{Kind: commitlog.KindDrop, Queue: queue}))
}

// DropTopic deletes a topic's queues as DropQueue does, and then its settings.
func (c *Cleaner) DropTopic(ctx context.Context, topic string) error {
	prefix := commitlog.JoinName(topic, "")
	d := drop{Cleaner: c, ctx: ctx, scope: prefix}
	if err := d.addState(cursors.OnQueues(prefix, "")); err != nil {
		return err
	}
	err := c.queries.WithViews(ctx, func(views *viewset.Set) error {
		return views.EachQueue(prefix, func(queue commitlog.QueueName) error {
			return d.add(commitlog.Record{Kind: commitlog.KindDrop, Queue: queue})
		})
	})
	if err != nil {
		return err
	}
	return c.delete(ctx, prefix, append(d.records, settings.ResetAll(topic).Records()...))
}

// A drop gathers the records that delete queues, and writes them when they fill a batch.
type drop struct {
	*Cleaner
	ctx     context.Context
	scope   commitlog.QueueName // a queue, or a topic
	records []commitlog.Record
}

func (d *drop) add(records ...commitlog.Record) (err error) {
	if len(d.records) >= recordsPerDrop {
		d.records, err = nil, d.delete(d.ctx, d.scope, d.records)
	}
	d.records = append(d.records, records...)
	return err
}

// addState adds the ends of some cursors, and of the messages that are scheduled for the scope.
func (d *drop) addState(listing cursors.Listing) (failure error) {
	var scheduled []commitlog.Offset
	err := d.queries.Due(d.ctx, &query.Due{For: d.scope}, func(held *commitlog.Record) bool {
		scheduled = append(scheduled, held.Offset)
		return true
	})
	if err != nil {
		return err
	}
	d.records = compaction.RangesOf(scheduled).Marks(commitlog.KindDead, pending.Scheduled)
	err = d.queries.Cursors(d.ctx, listing, func(c query.Cursor) bool {
		failure = d.add(command.Move(c.ID, cursors.Value{Offset: cursors.None}))
		return failure == nil
	})
	return errors.Join(err, failure)
}

// beginCounting keeps deletions that count their messages apart, so that none is counted twice.
func (c *Cleaner) beginCounting(ctx context.Context) error {
	select {
	case c.deleting <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cleaner) endCounting() { <-c.deleting }

func (c *Cleaner) compacts(queue commitlog.QueueName) bool {
	return policyOf(c.queries.Views.Load().Settings, queue).compacts
}

// DeleteAt deletes the message at an offset, and returns how many that came to. On a compacted
// topic, the versions that a message has superseded go with it, or its key would fall back to one
// of them or not depending on when compaction last ran.
func (c *Cleaner) DeleteAt(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) (int64, error) {
	if err := c.beginCounting(ctx); err != nil {
		return 0, err
	}
	defer c.endCounting()
	dead, err := withOlderVersions(ctx, c.queries, queue, offset)
	if err != nil {
		return 0, err
	}
	if !c.compacts(queue) {
		dead = dead[:min(len(dead), 1)]
	}
	return c.deleteAll(ctx, queue, map[commitlog.QueueName][]commitlog.Offset{queue: dead})
}

// withOlderVersions returns an offset, if its message is alive, and then the live ones before it
// that have the same key.
func withOlderVersions(ctx context.Context, queries *query.Runner, queue commitlog.QueueName, offset commitlog.Offset) (offsets []commitlog.Offset, err error) {
	older := query.Lookup{Queue: queue, Raw: true}
	err = queries.Read(ctx, &query.Range{Queue: queue, From: offset, To: offset + 1, Expect: 1, Raw: true}, func(m *commitlog.Record) bool {
		offsets, older.Key, older.Below = append(offsets, m.Offset), bytes.Clone(m.Key), m.Position
		return false
	})
	if err != nil || older.Key == nil {
		return offsets, err
	}
	err = queries.Lookup(ctx, &older, func(m *commitlog.Record) bool {
		offsets = append(offsets, m.Offset)
		return true
	})
	return offsets, err
}

// DeleteKey deletes every message with a key, in a queue or, if that is empty, in its topic.
func (c *Cleaner) DeleteKey(ctx context.Context, queue commitlog.QueueName, key []byte) (int64, error) {
	if err := c.beginCounting(ctx); err != nil {
		return 0, err
	}
	defer c.endCounting()
	dead := map[commitlog.QueueName][]commitlog.Offset{}
	err := c.eachCarrier(ctx, query.Lookup{Queue: queue, Key: key, Raw: true}, func(m *commitlog.Record) {
		dead[m.Queue] = append(dead[m.Queue], m.Offset)
	})
	if err != nil {
		return 0, err
	}
	return c.deleteAll(ctx, queue, dead)
}

// DeleteLookupKey is DeleteKey for a lookup key. See DeleteAt on compacted topics.
func (c *Cleaner) DeleteLookupKey(ctx context.Context, queue commitlog.QueueName, key []byte) (int64, error) {
	if err := c.beginCounting(ctx); err != nil {
		return 0, err
	}
	defer c.endCounting()
	type identity struct {
		queue commitlog.QueueName
		key   string
	}
	dead, newest := map[commitlog.QueueName][]commitlog.Offset{}, map[identity]commitlog.Offset{}
	compacts := c.compacts(queue)
	err := c.eachCarrier(ctx, query.Lookup{Queue: queue, Key: key, LookupKeys: true, Raw: true}, func(m *commitlog.Record) {
		if slices.ContainsFunc(m.LookupKeys, func(k []byte) bool { return bytes.Equal(k, key) }) {
			dead[m.Queue] = append(dead[m.Queue], m.Offset)
			if compacts && m.Key != nil && m.Kind == commitlog.KindMessage {
				id := identity{m.Queue, string(m.Key)}
				newest[id] = max(newest[id], m.Offset)
			}
		}
	})
	for id, offset := range newest {
		if err == nil {
			var versions []commitlog.Offset
			versions, err = withOlderVersions(ctx, c.queries, id.queue, offset)
			dead[id.queue] = append(dead[id.queue], versions...)
		}
	}
	if err != nil {
		return 0, err
	}
	return c.deleteAll(ctx, queue, dead)
}

// eachCarrier visits what a lookup finds, and the scheduled messages that it would find once released.
// Those come first, so that one that is released meanwhile is found in its queue.
func (c *Cleaner) eachCarrier(ctx context.Context, l query.Lookup, visit func(*commitlog.Record)) error {
	scheduled := l
	scheduled.Queue = pending.Scheduled
	err := c.queries.Lookup(ctx, &scheduled, func(held *commitlog.Record) bool {
		if query.Within(pending.EnvelopeOf(held).Queue, l.Queue) {
			visit(held)
		}
		return true
	})
	if err != nil {
		return err
	}
	return c.queries.Lookup(ctx, &l, func(m *commitlog.Record) bool {
		visit(m)
		return true
	})
}

// deleteAll kills offsets in one batch, and returns how many.
func (c *Cleaner) deleteAll(ctx context.Context, scope commitlog.QueueName, dead map[commitlog.QueueName][]commitlog.Offset) (n int64, err error) {
	var marks []commitlog.Record
	for _, queue := range slices.Sorted(maps.Keys(dead)) {
		ranges := compaction.RangesOf(dead[queue])
		for _, r := range ranges {
			n += int64(r.To - r.From)
		}
		marks = append(marks, ranges.Marks(commitlog.KindDead, queue)...)
	}
	if err := c.delete(ctx, scope, marks); err != nil {
		return 0, err
	}
	return n, nil
}
