package braid_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/braidlog/braid"
)

// A call is one method of the API, with arguments that are fine where the queue has a message.
type call struct {
	name   string
	writes bool
	do     func(context.Context) error
}

func errorOf[T any](_ T, err error) error { return err }

func queueCalls(q *braid.Queue) []call {
	key := []byte("k")
	return []call{
		{"Append", true, func(ctx context.Context) error { return errorOf(q.Append(ctx, text("x"))) }},
		{"After", false, func(ctx context.Context) error { return errorOf(q.After(ctx, braid.Start, 1)) }},
		{"Before", false, func(ctx context.Context) error { return errorOf(q.Before(ctx, braid.End, 1)) }},
		{"Read", false, func(ctx context.Context) error { return errorOf(collect(q.Read(ctx, 0, braid.Limit(2)))) }},
		{"Follow", false, func(ctx context.Context) error { return errorOf(collect(q.Follow(ctx, 0, braid.Limit(1)))) }},
		{"Scan", false, func(ctx context.Context) error { return q.Scan(ctx, 0, func(*braid.Record) bool { return false }) }},
		{"Info", false, func(ctx context.Context) error { return errorOf(q.Info(ctx)) }},
		{"Queue.Latest", false, func(ctx context.Context) error { return errorOf(q.Latest(ctx, key)) }},
		{"Queue.Lookup", false, func(ctx context.Context) error { return errorOf(collect(q.Lookup(ctx, key, braid.Limit(2)))) }},
		{"OffsetAt", false, func(ctx context.Context) error {
			_, _, err := q.OffsetAt(ctx, noon)
			return err
		}},
	}
}

func topicCalls(s *braid.Store, topic string) []call {
	key, setting := []byte("k"), map[string]string{"index.interval.bytes": "100"}
	return []call{
		{"Configure", true, func(ctx context.Context) error { return s.Configure(ctx, topic, setting) }},
		{"Compact", true, func(ctx context.Context) error { return s.Compact(ctx, topic) }},
		{"Settings", false, func(ctx context.Context) error { return errorOf(s.Settings(ctx, topic)) }},
		{"Queues", false, func(ctx context.Context) error { return errorOf(collect(s.Queues(ctx, topic))) }},
		{"Store.Latest", false, func(ctx context.Context) error { return errorOf(s.Latest(ctx, topic, key)) }},
		{"Store.Lookup", false, func(ctx context.Context) error {
			return errorOf(collect(s.Lookup(ctx, topic, key, braid.Limit(2))))
		}},
	}
}

// queueDeletions each delete a first message that has "k" for its key and lookup key.
func queueDeletions(q *braid.Queue) []call {
	key := []byte("k")
	return []call{
		{"DeleteAt", true, func(ctx context.Context) error { return errorOf(q.DeleteAt(ctx, 0)) }},
		{"DeleteBefore", true, func(ctx context.Context) error { return q.DeleteBefore(ctx, braid.End) }},
		{"Queue.DeleteKey", true, func(ctx context.Context) error { return errorOf(q.DeleteKey(ctx, key)) }},
		{"Queue.DeleteLookupKey", true, func(ctx context.Context) error { return errorOf(q.DeleteLookupKey(ctx, key)) }},
		{"Delete", true, q.Delete},
	}
}

func topicDeletions(s *braid.Store, topic string) []call {
	key := []byte("k")
	return []call{
		{"Store.DeleteKey", true, func(ctx context.Context) error { return errorOf(s.DeleteKey(ctx, topic, key)) }},
		{"Store.DeleteLookupKey", true, func(ctx context.Context) error { return errorOf(s.DeleteLookupKey(ctx, topic, key)) }},
		{"DeleteTopic", true, func(ctx context.Context) error { return s.DeleteTopic(ctx, topic) }},
	}
}

// allCalls returns every method but Close, aimed at the queue of a record. Those that delete are
// aimed at the topic "doomed" instead, which one more call appends to.
func allCalls(s *braid.Store, r braid.Record) []call {
	doomed := s.Queue("doomed", "q")
	return slices.Concat(queueCalls(s.Queue(r.Topic, r.Queue)), topicCalls(s, r.Topic), []call{
		{"Append to delete", true, func(ctx context.Context) error { return errorOf(doomed.Append(ctx, sentBy("k", "k"))) }},
	}, queueDeletions(doomed), topicDeletions(s, "doomed"), []call{
		{"Erase", true, s.Erase},
		{"Usage", false, func(ctx context.Context) error { return errorOf(s.Usage(ctx)) }},
		{"Get", false, func(ctx context.Context) error { return errorOf(s.Get(ctx, r.ID())) }},
		{"Stats", false, func(ctx context.Context) error { return errorOf(s.Stats(ctx)) }},
		{"Sync", true, s.Sync},
		{"Rebuild", true, s.Rebuild},
		{"Write", true, func(ctx context.Context) error {
			var b braid.Batch
			return errors.Join(b.Append(r.Topic, r.Queue, text("x")), errorOf(s.Write(ctx, &b)))
		}},
	})
}

// wantNothingStored checks that err matches target, and does not leave the outcome open.
func wantNothingStored(t *testing.T, what string, err, target error) {
	t.Helper()
	wantError(t, what, err, target)
	if errors.Is(err, braid.ErrOutcomeUnknown) {
		t.Errorf("%s: %v", what, err)
	}
}

func TestCallsAfterClose(t *testing.T) {
	writer := newStore(t, durable)
	r := writer.put("t", "q", keyed("k", "v"))
	for _, s := range []*testStore{openStore(t, writer.dir, readOnly), writer} {
		calls, unread := allCalls(s.Store, r), s.Queue("t", "q").Read(t.Context(), 0)
		check(t, s.Close())
		for _, c := range calls {
			wantNothingStored(t, c.name, c.do(t.Context()), braid.ErrClosed)
		}
		wantError(t, "an iterator from before Close", errorOf(collect(unread)), braid.ErrClosed)
		wantError(t, "Follow from End", errorOf(collect(s.Queue("t", "q").Follow(t.Context(), braid.End))), braid.ErrClosed)
	}
}

func TestClosingAgainLeavesTheNextWriterAlone(t *testing.T) {
	first := newStore(t, durable)
	check(t, first.Close())
	openStore(t, first.dir, durable)
	check(t, first.Close())
	wantError(t, "a third writer", tryOpen(first.dir, durable), braid.ErrLocked)
}

func TestCallsWithACancelledContext(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		r := s.put("t", "q", keyed("k", "v"))
		s.put("doomed", "q", sentBy("k", "k"))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		s.wantNoWrite(func() {
			for _, c := range allCalls(s.Store, r) {
				wantNothingStored(t, c.name, c.do(ctx), context.Canceled)
			}
		})
	})
}

func TestCallsOnAReadOnlyStore(t *testing.T) {
	writer := newStore(t, durable)
	r := writer.put("t", "q", keyed("k", "v"))
	check(t, writer.Close())
	before := survey(t, writer.dir)

	for _, opts := range []braid.Options{readOnly, {ReadOnly: true, Async: true}} {
		s := openStore(t, writer.dir, opts)
		for _, c := range allCalls(s.Store, r) {
			if err := c.do(t.Context()); c.writes {
				wantNothingStored(t, c.name, err, braid.ErrReadOnly)
			} else if err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
		check(t, s.Close())
	}
	wantEqual(t, "the files", survey(t, writer.dir), before)
}
