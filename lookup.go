package braid

import (
	"bytes"
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/query"
)

// Get returns the message with an ID. It fails with [ErrNotFound] if the store has none, and with
// [ErrInvalid] if the text is not an ID at all.
func (s *Store) Get(ctx context.Context, id ID) (Record, error) {
	var r Record
	parsed, err := query.ParseID(string(id))
	if err == nil {
		err = s.engine.Get(ctx, parsed, func(found *commitlog.Record) { r = new(arena).own(found) })
	}
	return r, err
}

// Lookup yields the messages of a topic that have this key or lookup key, last appended first,
// tombstones included. To page, give [Limit], and then [OlderThan] with a page's last ID.
func (s *Store) Lookup(ctx context.Context, topic string, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	return s.wholeTopic(topic).Lookup(ctx, key, filters...)
}

// Latest returns the current value of each key in a topic: the message appended last with that
// key, in whichever queue. See [Queue.Latest]. Compaction works within each queue, so keep a key to
// one: a tombstone hides a value in another queue only until the tombstone itself is removed.
func (s *Store) Latest(ctx context.Context, topic string, keys ...[]byte) ([]*Record, error) {
	return s.wholeTopic(topic).Latest(ctx, keys...)
}

// wholeTopic returns a handle whose lookups cover all of a topic's queues.
func (s *Store) wholeTopic(topic string) *Queue {
	name, err := topicName(topic)
	return &Queue{s.engine, name, err}
}

// Lookup is [Store.Lookup] in this queue alone.
func (q *Queue) Lookup(ctx context.Context, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	key = bytes.Clone(key) // the loop runs later, and may reuse the caller's
	return func(yield func(Record, error) bool) {
		l, limit, err := q.planLookup(ctx, key, filters)
		s := stream{ctx: ctx, yield: yield, left: limit}
		if s.check(err) {
			s.drain(func(visit query.Visit) (bool, error) {
				err := q.engine.Lookup(ctx, &l, visit)
				return l.Done(), err
			})
		}
	}
}

func (q *Queue) planLookup(ctx context.Context, key []byte, filters []Filter) (l query.Lookup, limit int, err error) {
	if err := q.checkKeys(key); err != nil {
		return l, 0, err
	}
	s, err := selectionOf(filters, messageFilters|olderThanFilter)
	l = query.Lookup{Queue: q.name, Key: key, LookupKeys: true, Filter: s.Filter}
	if err != nil || s.olderThan == "" {
		return l, s.limit, err
	}
	id, err := query.ParseID(string(s.olderThan))
	if err == nil {
		err = q.engine.ResumeAfter(ctx, &l, id)
	}
	return l, s.limit, err
}

func (q *Queue) checkKeys(keys ...[]byte) error {
	err := q.err
	for i := 0; i < len(keys) && err == nil; i++ {
		err = limits.Key(keys[i])
	}
	return err
}

// Latest returns the current value of each key in the queue, all as of one moment: the message
// appended last with that key. The result has an element for each key, which is nil if the key has
// no message or its last is a tombstone. Lookup keys play no part.
func (q *Queue) Latest(ctx context.Context, keys ...[]byte) ([]*Record, error) {
	if err := q.checkKeys(keys...); err != nil {
		return nil, err
	}
	latest := make([]*Record, len(keys))
	var a arena
	err := q.engine.Latest(ctx, q.name, keys, func(i int, found *commitlog.Record) {
		if latest[i] = nil; found != nil {
			latest[i] = new(a.own(found))
		}
	})
	if err != nil {
		return nil, err
	}
	return latest, nil
}
