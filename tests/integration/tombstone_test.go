package integration_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestTombstoneStaysFromTheCompactionThatFirstKeepsIt(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		m := s.compacted("t", "q")
		m.put(lettered("BCDEFGH")...) // which keep the queue under its dirty ratio
		m.put(
			braid.Message{Key: []byte("A"), Body: []byte("future-dated"), Time: lastInstant},
			braid.Message{Key: []byte("A"), Time: time.Unix(0, 0)},
		)
		advance(3 * day)
		s.compact()
		s.compact()
		m.compact()
		m.want("after two compactions")

		advance(day / 2) // neither another compaction nor a rebuild starts its time again
		m.put(lettered("B")...)
		s.compact()
		m.compact()
		s.reopenFromLog()
		advance(day/2 - 1)
		s.compact()
		m.want("just under delete.retention.ms")

		advance(1)
		s.compact()
		m.remove(hasKey("A"))
		s.wantForGood(m)
	})
}

func TestTombstonesLeaveAnIdleTopicEachAtItsTime(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		m := s.compacted("t", "q")
		s.configure("t", "delete.retention.ms", ms(2*time.Hour))
		for _, key := range []string{"A", "B"} {
			m.put(keyed(key, "a value that outweighs the tombstones"), tombstone(key))
			s.compact()
			advance(30 * time.Minute)
		}
		m.compact()
		s.reopen()
		advance(time.Hour - 1)
		m.want("just before the first is due")
		advance(1 + backoff)
		m.remove(hasKey("A"))
		m.want("after the first is due")
		advance(30 * time.Minute)
		m.remove(hasKey("B"))
		s.wantForGood(m)
		m.put(keyed("A", "numbered on"))
	})
}

func TestTombstoneWithNoRetentionTakesTwoCompactions(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	m := s.compacted("t", "q")
	s.configure("t", "delete.retention.ms", "0")
	m.put(keyed("A", "v"), keyed("B", "v"), tombstone("A"), tombstone("never had a value"))
	s.compact()
	m.compact()
	m.want("after one")
	s.compact()
	m.remove(atOffsets(2, 3))
	s.wantForGood(m)
}

func TestValueAfterATombstoneOutlivesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		m.put(keyed("A", "old"), tombstone("A"))
		s.compact()
		m.put(keyed("A", "new"))
		advance(day + backoff)
		m.compact()
		s.wantForGood(m)
	})
}

// The value's segment is nearly all alive, so the background leaves it, and rewrites those that hold
// the tombstone and the marks.
func TestDeletedKeyStaysDeletedWhileItsValueIsStillOnDisk(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.useSmallSegments()
		s.configure("scratch", "retention.ms", "1")
		m := s.compacted("t", "q")
		s.configure("t", "max.compaction.lag.ms", "1")
		m.put(keyed("A", "the deleted value"))
		s.put("ballast", "q", bulky(0, 900*kib))
		scratch := s.model("scratch", "q")
		scratch.put(versions(10, 1, 128*kib)...)
		m.put(tombstone("A"))
		for range 4 {
			scratch.put(versions(10, 1, 128*kib)...)
			advance(day)
		}
		if len(filesWith(t, s.dir, "the deleted value")) == 0 || s.stats().LogBytes > 3*mib {
			t.Fatalf("the wrong segments were rewritten, leaving %d bytes", s.stats().LogBytes)
		}
		m.remove(hasKey("A"))
		s.wantForGood(m)
	})
}

func TestTombstoneKeptUnderAWrongClockStillGoes(t *testing.T) {
	afterAWrongClock(t, func(s *testStore) *model {
		m := s.compacted("t", "q")
		m.put(keyed("A", "v"), tombstone("A"))
		s.compact()
		m.compact()
		return m
	}, func(s *testStore, m *model) {
		advance(day)
		m.want("within delete.retention.ms of the clock's correction")
		advance(2 * backoff)
		m.remove(hasKey("A"))
		s.wantForGood(m)
	})
}

func wantDeleted(t *testing.T, when string, s *testStore, key string) {
	t.Helper()
	if r := must(s.Latest(t.Context(), "t", []byte(key)))(t)[0]; r != nil {
		t.Errorf("%s: the deleted key has the value %q", when, r.Body)
	}
}

func TestTombstoneStaysWhileAnotherQueueHoldsAnOlderValue(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("t", "cleanup.policy", "compact")
		s.put("t", "eu", keyed("k", "old"))
		s.put("another topic", "eu", keyed("j", "old"))
		s.putBatch("t", "us", tombstone("k"), tombstone("j"))
		s.put("t", "eu", keyed("j", "newer"))
		s.compact()
		advance(3 * day)
		s.afterEachRestart(func(when string) {
			wantDeleted(t, when, s, "k")
			wantBodies(t, "eu "+when, s.Queue("t", "eu"), "old", "newer")
			wantEqual(t, "tombstones "+when, len(readAll(t, s.Queue("t", "us"))), 1)
		})
		must(s.Queue("t", "eu").DeleteAt(t.Context(), 0))(t)
		advance(2 * backoff)
		wantBodies(t, "us once nothing is hidden", s.Queue("t", "us"))
	})
}

func TestRetentionPassesOverATombstoneThatHidesAValue(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.configure("t", "cleanup.policy", "compact,delete")
		s.configure("t", "retention.bytes", "1000")
		s.put("t", "eu", keyed("k", "old"))
		s.putBatch("t", "us", keyed("a", "x"), tombstone("k"), bulky(1, 1000), tombstone("j"), bulky(2, 1000))
		s.compact()
		offsets := func() []braid.Offset {
			return each(readAll(t, s.Queue("t", "us")), func(r braid.Record) braid.Offset { return r.Offset })
		}
		s.afterEachRestart(func(when string) {
			wantDeleted(t, when, s, "k")
			wantEqual(t, "the offsets "+when, offsets(), []braid.Offset{1, 4})
		})
		must(s.Queue("t", "eu").DeleteAt(ctx, 0))(t)
		s.compact()
		wantEqual(t, "the offsets once nothing is hidden", offsets(), []braid.Offset{4})
	})
}

func TestTombstoneExpiresInOneRoundWithTheValueThatItHides(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("", "log.cleaner.backoff.ms", ms(day))
		s.configure("t", "cleanup.policy", "compact,delete")
		s.configure("t", "retention.ms", "1000")
		s.put("t", "us", keyed("k", "old"))
		s.putBatch("t", "eu", tombstone("k"), keyed("j", "x"))
		advance(time.Second)
		s.compact()
		wantBodies(t, "the tombstone's queue", s.Queue("t", "eu"))
		wantError(t, "a read after the tombstone", errorOf(collect(s.Queue("t", "eu").Read(t.Context(), 1))), braid.ErrTrimmed)
	})
}

func TestATombstoneThatHidesNothingAnyMoreKeepsToALagThatWasRaisedMeanwhile(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("t", "cleanup.policy", "compact")
	s.put("t", "eu", keyed("k", "old"))
	want := s.putBatch("t", "us", braid.Message{Key: []byte("k")}, keyed("k", "new"))
	s.compact()
	s.configure("t", "min.compaction.lag.ms", "3600000")
	must(s.Queue("t", "eu").DeleteAt(t.Context(), 0))(t)
	s.compact()
	wantRecords(t, "within the lag", readAll(t, s.Queue("t", "us")), want)
	s.configure("t", "min.compaction.lag.ms", "0")
	s.compact()
	wantRecords(t, "after the lag", readAll(t, s.Queue("t", "us")), want[1:])
}
