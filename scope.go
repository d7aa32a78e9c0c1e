package braid

import (
	"bytes"
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// A Scope is a handle on all queues of one topic, or of all topics with a prefix, those that are yet
// to come included.
type Scope struct {
	engine *engine.Engine
	prefix commitlog.QueueName
	err    error // why the name is refused
}

// Topic returns the scope of one topic.
func (s *Store) Topic(topic string) *Scope {
	prefix, err := topicName(topic)
	return &Scope{s.engine(), prefix, err}
}

// TopicPrefix returns the scope of the topics whose names start with some text, such as one for each
// tenant. An empty prefix covers all topics. The prefix is plain text, so "tenant.1" covers "tenant.10" too.
func (s *Store) TopicPrefix(prefix string) *Scope {
	return &Scope{s.engine(), commitlog.QueueName(prefix), limits.Prefix(prefix)}
}

// Lookup is [Store.Lookup] in all of the scope's topics, and starts with a probe of each.
func (sc *Scope) Lookup(ctx context.Context, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	q := sc.asQueue()
	if sc.isTopic() {
		return q.Lookup(ctx, key, filters...)
	}
	l := q.lookupOf(ctx, bytes.Clone(key), filters)
	return func(yield func(Record, error) bool) {
		plan, err := l.plan()
		a := query.Across{Prefix: string(sc.prefix), Lookup: plan}
		s := stream{engine: sc.engine, yield: yield, left: l.limit}
		if s.check(err) {
			s.drain(ctx, func(visit query.Visit) (bool, error) {
				err := sc.engine.Across(ctx, &a, visit)
				return a.Done(), err
			})
		}
	}
}

// Latest is [Store.Latest] in all of the scope's topics. Across several topics, it looks each key up by itself, with a
// probe of each topic.
func (sc *Scope) Latest(ctx context.Context, keys ...[]byte) ([]*Record, error) {
	q := sc.asQueue()
	if sc.isTopic() {
		return q.Latest(ctx, keys...)
	}
	if err := q.checkKeys(keys...); err != nil {
		return nil, err
	}
	ctx = sc.engine.Once(ctx)
	latest := make([]*Record, len(keys))
	for i, key := range keys {
		found, err := sc.engine.LatestAcross(ctx, string(sc.prefix), key)
		if err != nil {
			return nil, err
		}
		if found != nil {
			latest[i] = new(Record)
			latest[i].borrow(found)
		}
	}
	return latest, nil
}

// DeleteKey is [Queue.DeleteKey] in all of the scope's queues, at once.
func (sc *Scope) DeleteKey(ctx context.Context, key []byte) (deleted int64, err error) {
	return sc.asQueue().DeleteKey(ctx, key)
}

// DeleteLookupKey is [Queue.DeleteLookupKey] in all of the scope's queues, at once.
func (sc *Scope) DeleteLookupKey(ctx context.Context, key []byte) (deleted int64, err error) {
	return sc.asQueue().DeleteLookupKey(ctx, key)
}

// isTopic reports whether the scope is one topic, and not a prefix.
func (sc *Scope) isTopic() bool { return sc.prefix.Topic() != string(sc.prefix) }

// asQueue returns a handle whose calls by key cover the scope.
func (sc *Scope) asQueue() *Queue { return &Queue{sc.engine, sc.prefix, sc.err} }
