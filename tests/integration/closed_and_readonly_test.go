package integration_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// A call is one method of the API, with arguments that are fine where the queue has a message.
type call struct {
	name   string
	writes bool
	do     func(context.Context) error
}

func errorOf[T any](_ T, err error) error { return err }

// apartFrom drops an error that is the right answer to a call.
func apartFrom(answer, err error) error {
	if errors.Is(err, answer) {
		return nil
	}
	return err
}

var namesGiven atomic.Int64

// freshName lets a call that uses up a group or a transaction be made again.
func freshName() string { return "name-" + strconv.FormatInt(namesGiven.Add(1), 10) }

func cursorCalls(c *braid.Cursor) []call {
	return []call{
		{"Cursor.Commit", true, func(ctx context.Context) error { return c.Commit(ctx, braid.Start) }},
		{"Cursor.Advance", true, func(ctx context.Context) error { return c.Advance(ctx, braid.End) }},
		{"Cursor.CommitTime", true, func(ctx context.Context) error { return c.CommitTime(ctx, noon) }},
		{"Cursor.Info", false, func(ctx context.Context) error { return errorOf(c.Info(ctx)) }},
		{"Cursor.Delete", true, c.Delete},
	}
}

// consumeOne runs a new group until it is given a message.
func consumeOne(ctx context.Context, sc *braid.Scope) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	err := sc.Consume(running, freshName(), braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
		stop()
		return nil
	})
	if ctx.Err() != nil {
		return err
	}
	return apartFrom(context.Canceled, err)
}

func scopeCalls(sc *braid.Scope) []call {
	return []call{
		{"Scope.Consume", true, func(ctx context.Context) error { return consumeOne(ctx, sc) }},
		{"Scope.Follow", false, func(ctx context.Context) error { return errorOf(collect(sc.Follow(ctx, "", braid.Limit(1)))) }},
		{"Scope.Lookup", false, func(ctx context.Context) error {
			return errorOf(collect(sc.Lookup(ctx, []byte("k"), braid.Limit(2))))
		}},
		{"Scope.Changes", false, func(ctx context.Context) error { return errorOf(sc.Changes(ctx, "", 1)) }},
		{"Scope.Latest", false, func(ctx context.Context) error { return errorOf(sc.Latest(ctx, []byte("k"))) }},
		{"Scope.DeleteKey", true, func(ctx context.Context) error { return errorOf(sc.DeleteKey(ctx, []byte("none"))) }},
		{"Scope.DeleteLookupKey", true, func(ctx context.Context) error { return errorOf(sc.DeleteLookupKey(ctx, []byte("none"))) }},
	}
}

func inboxCalls(in *braid.Inbox) []call {
	return []call{
		{"Inbox.List", false, func(ctx context.Context) error { return errorOf(collect(in.List(ctx, braid.Limit(2)))) }},
		{"Inbox.Changes", false, func(ctx context.Context) error { return errorOf(in.Changes(ctx, "", 2)) }},
		{"Inbox.Follow", false, func(ctx context.Context) error { return errorOf(collect(in.Follow(ctx, "", braid.Limit(0)))) }},
		{"Inbox.MarkRead", true, func(ctx context.Context) error { return apartFrom(braid.ErrNotFound, in.MarkRead(ctx, "q", 0)) }},
		{"Inbox.Lookup", false, func(ctx context.Context) error {
			return errorOf(collect(in.Lookup(ctx, [][]byte{[]byte("k")}, braid.Limit(2))))
		}},
	}
}

// transactionCalls ask for a new name each time.
func transactionCalls(s *braid.Store, name func() string) []call {
	return []call{
		{"Prepare", true, func(ctx context.Context) error { return s.Prepare(ctx, name(), new(braid.Batch), time.Hour) }},
		{"Commit", true, func(ctx context.Context) error { return apartFrom(braid.ErrNotFound, errorOf(s.Commit(ctx, name()))) }},
		{"Abort", true, func(ctx context.Context) error { return apartFrom(braid.ErrNotFound, s.Abort(ctx, name())) }},
	}
}

func queueCalls(q *braid.Queue) []call {
	key := []byte("k")
	return append(cursorCalls(q.Cursor("g")), []call{
		{"Cursor.Follow", true, func(ctx context.Context) error {
			return errorOf(collect(q.Cursor(freshName()).Follow(ctx, braid.Limit(1))))
		}},
		{"Count", false, func(ctx context.Context) error { return errorOf(q.Count(ctx, braid.Start)) }},
		{"Queue.Cursors", false, func(ctx context.Context) error { return errorOf(collect(q.Cursors(ctx, braid.Limit(2)))) }},
		{"Queue.Scheduled", false, func(ctx context.Context) error { return errorOf(collect(q.Scheduled(ctx))) }},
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
	}...)
}

func topicCalls(s *braid.Store, topic string) []call {
	key, setting := []byte("k"), map[string]string{"index.interval.bytes": "100"}
	return slices.Concat(scopeCalls(s.Topic(topic)), inboxCalls(s.Topic(topic).Inbox("g")), []call{
		{"Store.Cursors", false, func(ctx context.Context) error { return errorOf(collect(s.Cursors(ctx, "g", topic))) }},
		{"Store.Scheduled", false, func(ctx context.Context) error { return errorOf(collect(s.Scheduled(ctx, topic))) }},
		{"Transactions", false, func(ctx context.Context) error { return errorOf(collect(s.Transactions(ctx, topic, braid.Limit(2)))) }},
		{"Configure", true, func(ctx context.Context) error { return s.Configure(ctx, topic, setting) }},
		{"Compact", true, func(ctx context.Context) error { return s.Compact(ctx, topic) }},
		{"Settings", false, func(ctx context.Context) error { return errorOf(s.Settings(ctx, topic)) }},
		{"Queues", false, func(ctx context.Context) error { return errorOf(collect(s.Queues(ctx, topic))) }},
		{"Store.Latest", false, func(ctx context.Context) error { return errorOf(s.Latest(ctx, topic, key)) }},
		{"Store.Lookup", false, func(ctx context.Context) error {
			return errorOf(collect(s.Lookup(ctx, topic, key, braid.Limit(2))))
		}},
	})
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
		{"Write with a deletion", true, func(ctx context.Context) error {
			var b braid.Batch
			return errors.Join(b.DeleteKeyIn(s.Topic(topic), key), errorOf(s.Write(ctx, &b)))
		}},
		{"DeleteTopic", true, func(ctx context.Context) error { return s.DeleteTopic(ctx, topic) }},
	}
}

// allCalls returns every method but Close, aimed at the queue of a record. Those that delete are
// aimed at the topic "doomed" instead, which one more call appends to.
func allCalls(s *braid.Store, r braid.Record) []call {
	doomed := s.Queue("doomed", "q")
	return slices.Concat(queueCalls(s.Queue(r.Topic, r.Queue)), topicCalls(s, r.Topic), []call{
		{"Append to delete", true, func(ctx context.Context) error { return errorOf(doomed.Append(ctx, sentBy("k", "k"))) }},
	}, queueDeletions(doomed), topicDeletions(s, "doomed"), scopeCalls(s.TopicPrefix(r.Topic)), transactionCalls(s, freshName), []call{
		{"Cancel", true, func(ctx context.Context) error { return apartFrom(braid.ErrInvalid, s.CancelScheduled(ctx, r.ID())) }},
		{"Token", false, func(ctx context.Context) error { return errorOf(s.Token(ctx)) }},
		{"Topics", false, func(ctx context.Context) error { return errorOf(collect(s.Topics(ctx))) }},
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
	t.Parallel()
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
	t.Parallel()
	first := newStore(t, durable)
	check(t, first.Close())
	openStore(t, first.dir, durable)
	check(t, first.Close())
	wantError(t, "a third writer", tryOpen(first.dir, durable), braid.ErrLocked)
}

func TestCallsWithACancelledContext(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
