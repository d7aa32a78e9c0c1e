package main

import (
	"context"
	"iter"

	"github.com/braidlog/braid"
)

// A keyScope is where keys are looked for: a queue, or a whole topic.
type keyScope interface {
	Lookup(ctx context.Context, key []byte, filters ...braid.Filter) iter.Seq2[braid.Record, error]
	Latest(ctx context.Context, keys ...[]byte) ([]*braid.Record, error)
	DeleteKey(ctx context.Context, key []byte) (int64, error)
	DeleteLookupKey(ctx context.Context, key []byte) (int64, error)
}

type wholeTopic struct {
	store *braid.Store
	topic string
}

func (t wholeTopic) Lookup(ctx context.Context, key []byte, filters ...braid.Filter) iter.Seq2[braid.Record, error] {
	return t.store.Lookup(ctx, t.topic, key, filters...)
}

func (t wholeTopic) Latest(ctx context.Context, keys ...[]byte) ([]*braid.Record, error) {
	return t.store.Latest(ctx, t.topic, keys...)
}

func (t wholeTopic) DeleteKey(ctx context.Context, key []byte) (int64, error) {
	return t.store.DeleteKey(ctx, t.topic, key)
}

func (t wholeTopic) DeleteLookupKey(ctx context.Context, key []byte) (int64, error) {
	return t.store.DeleteLookupKey(ctx, t.topic, key)
}

func scopeOf(s *braid.Store, topic, queue string) keyScope {
	if queue == "" {
		return wholeTopic{s, topic}
	}
	return s.Queue(topic, queue)
}
