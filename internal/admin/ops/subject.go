package ops

import (
	"context"
	"fmt"
	"iter"

	"github.com/braidlog/braid"
)

// A Subject is what an operation is about: a queue or, if that is empty, a whole topic.
type Subject struct{ Topic, Queue string }

// String names the subject in a sentence.
func (p Subject) String() string {
	if p.Queue == "" {
		return fmt.Sprintf("topic %q", p.Topic)
	}
	return fmt.Sprintf("queue %q of topic %q", p.Queue, p.Topic)
}

// Queues yields those of the subject's queues that the store lists.
func (p Subject) Queues(ctx context.Context, s *braid.Store) iter.Seq2[braid.QueueInfo, error] {
	if p.Queue == "" {
		return s.Queues(ctx, p.Topic)
	}
	return func(yield func(braid.QueueInfo, error) bool) {
		if info, listed, err := p.find(ctx, s); listed || err != nil {
			yield(info, err)
		}
	}
}

// find describes a queue, and reports whether its topic lists it. Only the list separates a queue that
// has been emptied from one that has been deleted.
func (p Subject) find(ctx context.Context, s *braid.Store) (_ braid.QueueInfo, listed bool, _ error) {
	info, err := s.Queue(p.Topic, p.Queue).Info(ctx)
	if err != nil || info.Messages > 0 || info.Next == 0 {
		return info, info.Messages > 0, err
	}
	for first, err := range s.Queues(ctx, p.Topic, braid.Prefix(p.Queue), braid.Limit(1)) {
		return info, first.Queue == p.Queue, err
	}
	return info, false, nil
}

func (p Subject) scheduled(ctx context.Context, s *braid.Store) iter.Seq2[braid.ScheduledMessage, error] {
	if p.Queue == "" {
		return s.Scheduled(ctx, p.Topic)
	}
	return s.Queue(p.Topic, p.Queue).Scheduled(ctx)
}

func (p Subject) count(ctx context.Context, s *braid.Store) (queues, messages int64, _ error) {
	for info, err := range p.Queues(ctx, s) {
		if err != nil {
			return 0, 0, err
		}
		queues++
		messages += info.Messages
	}
	return queues, messages, nil
}

// A KeyScope is where keys are looked for: a queue, or a whole topic.
type KeyScope interface {
	Lookup(ctx context.Context, key []byte, filters ...braid.Filter) iter.Seq2[braid.Record, error]
	Latest(ctx context.Context, keys ...[]byte) ([]*braid.Record, error)
	DeleteKey(ctx context.Context, key []byte) (int64, error)
	DeleteLookupKey(ctx context.Context, key []byte) (int64, error)
}

// Keys returns the subject's keys in a store.
func (p Subject) Keys(s *braid.Store) KeyScope {
	if p.Queue == "" {
		return wholeTopic{s, p.Topic}
	}
	return s.Queue(p.Topic, p.Queue)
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

// Unreserved describes a queue without its reserved offsets, so that Next is the end of what it has had. Whoever reads
// up to there passes no offset that an import may still fill.
func Unreserved(info braid.QueueInfo) braid.QueueInfo {
	info.Next -= braid.Offset(info.Reserved)
	info.First = min(info.First, info.Next)
	info.Reserved = 0
	return info
}
