package integration_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// sentBy returns a message with a key and one lookup key.
func sentBy(user, key string) braid.Message {
	return braid.Message{Key: []byte(key), LookupKeys: [][]byte{[]byte(user)}, Body: []byte("from " + user)}
}

// threeQueues fills two queues of topic t, and one of a topic whose name starts alike, with the same
// messages.
func threeQueues(s *testStore, messages ...braid.Message) (q, sibling, other *model) {
	q, sibling, other = s.model("t", "q"), s.model("t", "q2"), s.model("t2", "q")
	for _, message := range messages {
		for _, m := range []*model{q, sibling, other} {
			m.put(message)
		}
	}
	return q, sibling, other
}

func wantQueues(t *testing.T, s *braid.Store, models ...*model) {
	t.Helper()
	var want []braid.QueueInfo
	for _, m := range models {
		want = append(want, m.info())
	}
	wantEqual(t, "Queues", must(collect(s.Queues(t.Context(), "")))(t), want)
}

func TestDeleteQueue(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		q, sibling, other := threeQueues(s, numbered(3)...)
		check(t, sibling.handle().DeleteBefore(t.Context(), braid.End)) // which leaves it on the list
		sibling.trim(braid.End)
		check(t, q.handle().Delete(t.Context()))
		q.trim(braid.End)
		s.wantForGood(q, sibling, other)
		s.inEveryState(func(t *testing.T, s *braid.Store) { wantQueues(t, s, sibling, other) })

		q.put(text("back on the list"))
		check(t, sibling.handle().Delete(t.Context()))
		s.compact()
		s.inEveryState(func(t *testing.T, s *braid.Store) { wantQueues(t, s, q, other) })
	})
}

func TestDeleteTopic(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.configure("", "retention.ms", ms(day))
	s.configure("t", "retention.ms", ms(2*day))
	s.configure("t", "cleanup.policy", "compact")
	s.configure("t2", "retention.ms", ms(3*day))
	q, sibling, other := threeQueues(s, numbered(3)...)
	check(t, s.DeleteTopic(t.Context(), "t"))
	q.trim(braid.End)
	sibling.trim(braid.End)
	s.wantForGood(q, sibling, other)
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		wantQueues(t, s, other)
		wantSetting(t, s, "t", "retention.ms", ms(day), braid.SourceStore)
		wantSetting(t, s, "t", "cleanup.policy", "delete", braid.SourceDefault)
		wantSetting(t, s, "t2", "retention.ms", ms(3*day), braid.SourceTopic)
	})
	wantEqual(t, "Usage", s.usage("t"), braid.Usage{})
	q.put(text("needs no key now"))
}

func TestDeleteTopicWithMoreQueuesThanABatchTakes(t *testing.T) {
	t.Parallel()
	effort.NeedFull(t, "it makes 66,000 queues")
	s := newStore(t, async)
	var b braid.Batch
	for i := range 66_000 {
		check(t, b.Append("t", strconv.Itoa(i), text("x")))
	}
	must(s.Write(t.Context(), &b))(t)
	check(t, s.DeleteTopic(t.Context(), "t"))
	wantQueues(t, s.Store)
}

func TestDeleteBefore(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	q, sibling, other := threeQueues(s, numbered(6)...)
	for _, before := range []braid.Offset{braid.Start, 0, 3, 2, 100} {
		check(t, q.handle().DeleteBefore(t.Context(), before))
		q.trim(before)
		q.want(fmt.Sprint("after DeleteBefore ", before))
	}
	q.put(text("below 100, but later"))
	s.wantForGood(q, sibling, other)
}

func TestDeleteAt(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	q, sibling, other := threeQueues(s, numbered(6)...)
	for _, offset := range []braid.Offset{2, 2, 0, 5, 6, braid.End - 1} {
		wantEqual(t, fmt.Sprint("DeleteAt ", offset), must(q.handle().DeleteAt(t.Context(), offset))(t), q.remove(atOffsets(offset)))
	}
	s.wantForGood(q, sibling, other) // where the key has fallen back to offset 4
	q.put(text("at an offset that was deleted in advance"))
	q.want("after an append")
}

func TestDeleteKey(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	q, sibling, other := threeQueues(s, keyed("k", "1"), sentBy("k", "j"), text("no key"), keyed("", "empty"), keyed("k", "2"), tombstone("k"))
	wantEqual(t, "in the queue", must(q.handle().DeleteKey(t.Context(), []byte("k")))(t), q.remove(hasKey("k")))
	sibling.want("after its sibling's deletion")
	wantEqual(t, "in the topic", must(s.DeleteKey(t.Context(), "t", []byte("k")))(t), sibling.remove(hasKey("k")))
	wantEqual(t, "the empty key", must(s.DeleteKey(t.Context(), "t", []byte{}))(t), q.remove(hasKey(""))+sibling.remove(hasKey("")))
	s.wantForGood(q, sibling, other)
}

func TestDeleteLookupKey(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	twice := braid.Message{LookupKeys: [][]byte{[]byte("alice"), []byte("bob"), []byte("alice")}, Body: []byte("x")}
	q, sibling, other := threeQueues(s, sentBy("bob", "1"), sentBy("alice", "1"), keyed("alice", "a key, and no lookup key"), twice)
	alice := []byte("alice")
	wantEqual(t, "in the queue", must(q.handle().DeleteLookupKey(t.Context(), alice))(t), q.remove(hasLookupKey("alice")))
	sibling.want("after its sibling's deletion")
	wantEqual(t, "in the topic", must(s.DeleteLookupKey(t.Context(), "t", alice))(t), sibling.remove(hasLookupKey("alice")))
	s.wantForGood(q, sibling, other)
}

// Otherwise a key would fall back to an old value, or not, depending on when compaction last ran.
func TestDeletionInACompactedTopicTakesSupersededVersions(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.compacted("t", "q")
	m.put(keyed("A", "1"), keyed("A", "2"), keyed("A", "3"),
		keyed("B", "1"), tombstone("B"),
		sentBy("bob", "C"), sentBy("alice", "C"),
		sentBy("alice", "D"), sentBy("bob", "D"))
	wantEqual(t, "DeleteAt a middle version", must(m.handle().DeleteAt(t.Context(), 1))(t), m.remove(atOffsets(0, 1)))
	wantEqual(t, "DeleteAt a tombstone", must(m.handle().DeleteAt(t.Context(), 4))(t), m.remove(atOffsets(3, 4)))
	wantEqual(t, "DeleteLookupKey", must(s.DeleteLookupKey(t.Context(), "t", []byte("alice")))(t), m.remove(atOffsets(5, 6, 7)))
	s.wantForGood(m)
}

func TestDeletionOfNothingWritesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.putBatch("t", "q", numbered(3)...)
	check(t, s.Queue("t", "q").Delete(t.Context()))
	s.wantNoWrite(func() {
		for _, topic := range []string{"t", "never used"} {
			for _, c := range slices.Concat(queueDeletions(s.Queue(topic, "q")), topicDeletions(s.Store, topic)) {
				check(t, c.do(t.Context()))
			}
		}
		wantQueues(t, s.Store)
	})
}

func TestDeletionsRefuseBadArguments(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	m := s.model("t", "q")
	m.put(text("no key"), keyed("", "an empty key"), sentBy("", "an empty lookup key"))
	s.wantNoWrite(func() {
		ctx, q, long := t.Context(), m.handle(), make([]byte, 32*kib+1)
		for _, offset := range []braid.Offset{braid.Start, -2, braid.End} {
			wantRefusal(t, fmt.Sprint("DeleteAt ", offset), errorOf(q.DeleteAt(ctx, offset)), braid.ErrInvalid)
		}
		wantRefusal(t, "DeleteKey", errorOf(q.DeleteKey(ctx, long)), braid.ErrTooLarge)
		wantRefusal(t, "DeleteLookupKey", errorOf(q.DeleteLookupKey(ctx, long)), braid.ErrTooLarge)
		for _, c := range topicDeletions(s.Store, "") { // where an empty name does not mean all
			wantRefusal(t, c.name, c.do(ctx), braid.ErrInvalid)
		}
		wantEqual(t, "DeleteKey of nil", must(q.DeleteKey(ctx, nil))(t), 0)
		wantEqual(t, "DeleteLookupKey of nil", must(q.DeleteLookupKey(ctx, nil))(t), 0)
	})
	m.want("afterwards")
}

func TestConcurrentDeletionsCountEachMessageOnce(t *testing.T) {
	t.Parallel()
	const messages = 20_000
	s := newStore(t, async)
	s.putBatch("t", "q", numbered(messages)...)
	var running sync.WaitGroup
	var total atomic.Int64
	for range 4 {
		running.Go(func() {
			n, err := s.DeleteKey(t.Context(), "t", []byte("k"))
			if total.Add(n); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	wantEqual(t, "messages deleted", total.Load(), messages)
}

func TestDeletionIsAcknowledgedAsAnAppendIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, durable)
		for _, c := range slices.Concat(queueDeletions(s.Queue("t", "q")), topicDeletions(s.Store, "t")) {
			s.put("t", "q", sentBy("k", "k"))
			before := s.stats()
			check(t, c.do(t.Context()))
			if after := s.stats(); after.Written == before.Written || after.Durable != after.Written {
				t.Errorf("%s took the log from %d to %d, and it is durable to %d", c.name, before.Written, after.Written, after.Durable)
			}
			check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
		}
	})
}

func TestOffsetAtPassesOverADeletedFarFutureMessage(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.model("t", "q")
	messages := versions(2000, 2000, 100)
	for i := range messages {
		messages[i].Time = minute(i)
	}
	messages[3].Time = lastInstant
	m.put(messages...)
	wantOffsetAt(t, m.handle(), minute(1500), 3)
	s.reopen()
	wantEqual(t, "DeleteAt", must(m.handle().DeleteAt(t.Context(), 3))(t), m.remove(atOffsets(3)))
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		wantOffsetAt(t, s.Queue("t", "q"), minute(3), 4)
		wantOffsetAt(t, s.Queue("t", "q"), minute(1500), 1500)
		wantOffsetAt(t, s.Queue("t", "q"), minute(2000), -1)
	})
	s.wantForGood(m)
}

func TestOlderThanPagesAcrossADeletedMessage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		queues []string
		pause  time.Duration
		lost   bool // once it is reclaimed, nothing orders the deleted message among other queues' of the same instant
	}{
		"one queue at one instant":    {[]string{"q"}, 0, false},
		"three queues in turn":        {[]string{"b", "c", "a"}, time.Millisecond, false},
		"three queues at one instant": {[]string{"b", "c", "a"}, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t, async)
				var all []braid.Record
				for i := range 9 {
					advance(c.pause)
					all = append(all, s.put("t", c.queues[i%len(c.queues)], sentBy("alice", strconv.Itoa(i))))
				}
				last := all[4]
				must(s.Queue("t", last.Queue).DeleteAt(t.Context(), last.Offset))(t)
				for _, state := range []struct {
					name  string
					enter func()
				}{{"marked", func() {}}, {"reclaimed", s.compact}, {"rebuilt", s.reopenFromLog}} {
					state.enter()
					page, err := collect(s.Lookup(t.Context(), "t", []byte("alice"), braid.OlderThan(last.ID())))
					if c.lost && state.name != "marked" {
						wantError(t, "the next page, "+state.name, err, braid.ErrNotFound, "the message before it")
						wantRecords(t, "what comes before the error", page, nil)
						page, err = collect(s.Lookup(t.Context(), "t", []byte("alice"), braid.OlderThan(all[5].ID())))
					}
					check(t, err)
					wantRecords(t, "the next page, "+state.name, page, reversed(all[:4]))
				}
			})
		})
	}
}
