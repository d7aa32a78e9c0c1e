package braid

import (
	"bytes"
	"cmp"
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// Get returns the message with an ID, which may be the one that it had while it was scheduled. It fails
// with [ErrNotFound] if no queue has it, and with [ErrInvalid] if the text is not an ID at all.
func (s *Store) Get(ctx context.Context, id ID) (Record, error) {
	parsed, err := query.ParseID(string(id))
	if err != nil {
		return Record{}, err
	}
	var r Record
	err = s.engine().Get(ctx, parsed, func(found *commitlog.Record) { r = owned(found) })
	return r, err
}

// Lookup yields the messages of a topic that have this key or lookup key, last appended first,
// tombstones included. To page, give [Limit], and then [OlderThan] with a page's last ID.
func (s *Store) Lookup(ctx context.Context, topic string, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	key = bytes.Clone(key) // which the caller may reuse
	// This stays small enough to be inlined, so that the caller's loop need not move to the heap.
	return func(yield func(Record, error) bool) {
		q := Queue{engine: s.engine()}
		q.name, q.err = topicName(topic)
		l := q.lookupOf(ctx, key, filters)
		l.run(yield)
	}
}

// Latest returns the current value of each key in a topic: the message appended last with that
// key, in whichever queue. See [Queue.Latest]. In a compacted topic, a tombstone stays for as long as
// another queue holds an older value of its key, so a deleted key stays deleted. Only deleting the tombstone
// itself, its key in that queue or its queue uncovers that value.
func (s *Store) Latest(ctx context.Context, topic string, keys ...[]byte) ([]*Record, error) {
	return s.wholeTopic(topic).Latest(ctx, keys...)
}

// wholeTopic returns a handle whose lookups cover all of a topic's queues.
func (s *Store) wholeTopic(topic string) *Queue {
	name, err := topicName(topic)
	return &Queue{s.engine(), name, err}
}

// Lookup is [Store.Lookup] in this queue alone.
func (q *Queue) Lookup(ctx context.Context, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	key = bytes.Clone(key)
	return func(yield func(Record, error) bool) {
		l := q.lookupOf(ctx, key, filters)
		l.run(yield)
	}
}

// A lookup is a call of Lookup, whose loop runs later, and may be run several times.
type lookup struct {
	Queue
	ctx      context.Context
	key      []byte
	moreKeys [][]byte // that have to match too
	group    string   // whose inbox it is limited to, if any
	selection
}

// lookupOf checks the arguments of a lookup, and keeps the first error for its loop. The key must not change later.
func (q *Queue) lookupOf(ctx context.Context, key []byte, filters []Filter) lookup {
	l := lookup{Queue: *q, ctx: ctx, key: key}
	l.err = q.checkKeys(key)
	if l.err != nil {
		return l
	}
	l.selection, l.err = selectionOf(filters, messageFilters|olderThanFilter)
	return l
}

// run yields the lookup's results.
func (l *lookup) run(yield func(Record, error) bool) {
	plan, err := l.plan()
	s := stream{engine: l.engine, yield: yield, left: l.limit}
	if !s.check(err) {
		return
	}
	s.drain(l.ctx, func(visit query.Visit) (bool, error) {
		err := l.engine.Lookup(l.ctx, &plan, visit)
		return plan.Done(), err
	})
}

// plan returns the engine's query for the lookup, placed after the message that OlderThan names.
func (l *lookup) plan() (query.Lookup, error) {
	if l.err != nil {
		return query.Lookup{}, l.err
	}
	plan := query.Lookup{
		Queue: l.name, Key: l.key, MoreKeys: l.moreKeys, LookupKeys: true, Group: l.group, Filter: l.Filter,
	}
	if l.olderThan == "" {
		return plan, nil
	}
	id, err := query.ParseID(string(l.olderThan))
	if err != nil {
		return query.Lookup{}, err
	}
	err = l.engine.ResumeAfter(l.ctx, &plan, id)
	return plan, err
}

// checkKeys fails if the queue's name or one of some keys is invalid.
func (q *Queue) checkKeys(keys ...[]byte) error {
	if q.err != nil {
		return q.err
	}
	for _, key := range keys {
		if err := limits.Key(key); err != nil {
			return err
		}
	}
	return nil
}

// Latest returns the current value of each key in the queue, all as of one moment: the message
// appended last with that key. The result has an element for each key, which is nil if the key has
// no message or its last is a tombstone. Lookup keys play no part.
func (q *Queue) Latest(ctx context.Context, keys ...[]byte) ([]*Record, error) {
	if err := q.checkKeys(keys...); err != nil {
		return nil, err
	}
	latest := make([]*Record, len(keys))
	err := q.engine.Latest(ctx, q.name, keys, func(i int, found *commitlog.Record) {
		latest[i] = nil // the engine may start over
		if found != nil {
			latest[i] = new(owned(found))
		}
	})
	if err != nil {
		return nil, err
	}
	return latest, nil
}

// Keys yields the queue's keyed state: for each key that has a value, the message that [Queue.Latest] would return, in
// the order of the keys' bytes. It takes [Prefix], [AfterKey] and [Limit], and a page costs the same however many keys
// there are.
//
// It fails with [ErrInvalid] unless the topic is compacted. If the queue has messages from before it was, the first
// call makes the indexes again, as [Store.Rebuild] does.
func (q *Queue) Keys(ctx context.Context, filters ...Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		sel, err := selectionOf(filters, 1<<byPrefix|afterKeyFilter|limitFilter)
		l := query.KeyListing{Queue: q.name, Prefix: []byte(sel.prefix), Expect: min(sel.limit, maxPageRecords)}
		if sel.afterKey != nil {
			l.From = []byte(*sel.afterKey + "\x00")
		}
		s := stream{engine: q.engine, yield: yield, left: sel.limit, firstPage: l.Expect}
		if !s.check(cmp.Or(q.err, err)) {
			return
		}
		ctx := q.engine.Once(ctx)
		s.drain(ctx, func(visit query.Visit) (bool, error) {
			err := q.engine.Keys(ctx, &l, visit)
			return l.Done(), err
		})
	}
}
