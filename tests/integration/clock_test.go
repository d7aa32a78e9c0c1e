package integration_test

import (
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

const day = 24 * time.Hour

// inBubbles runs a test on a new store in each mode, under the clock of a synctest bubble.
func inBubbles(t *testing.T, test func(t *testing.T, s *testStore)) {
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		synctest.Test(t, func(t *testing.T) { test(t, newStore(t, opts)) })
	})
}

// advance moves the bubble's clock, and waits for the background work that falls due.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *testStore) wantSegments(when string, want int) {
	s.t.Helper()
	synctest.Wait()
	wantEqual(s.t, "segments "+when, s.stats().Segments, want)
}

func TestStoredTimesFollowTheClock(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		var want []braid.Record
		for _, pause := range []time.Duration{0, time.Nanosecond, time.Hour, 400 * day} {
			advance(pause)
			for _, r := range append(s.putBatch("t", "q", text("default time"), braid.Message{Time: noon}), s.put("t", "q", text("x"))) {
				wantEqual(t, "StoredAt", r.StoredAt, time.Now().UTC())
				want = append(want, r)
			}
		}
		wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
		wantEqual(t, "the default time", want[9].Time, time.Now().UTC())
	})
}

func TestIdleSegmentRollsByAge(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		advance(100 * day)
		s.wantSegments("while the first is empty", 1)

		want := []braid.Record{s.put("t", "q", braid.Message{Time: lastInstant})} // its own time plays no part
		advance(7*day - 1)
		want = append(want, s.put("t", "q", text("just in time")))
		s.wantSegments("just under segment.ms after the first record", 1)
		advance(1)
		s.wantSegments("at segment.ms", 2)

		advance(100 * day)
		s.wantSegments("while the second is empty", 2)
		s.reopen()
		advance(100 * day)
		s.wantSegments("while the second is empty, after reopening", 2)

		want = append(want, s.put("t", "q", text("begins the second")))
		advance(7*day - 1)
		s.wantSegments("just under segment.ms after the second's first record", 2)
		advance(1)
		s.wantSegments("at segment.ms again", 3)

		s.reopenFromLog()
		wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
	})
}

// Each append comes at the very instant that its segment ages, or before the background looks.
func TestAppendRollsAnAgedSegment(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("", "segment.ms", "10")
		var want []braid.Record
		for i := range 5 {
			time.Sleep(10 * time.Millisecond)
			want = append(want, s.put("t", "q", text("first")), s.put("t", "q", text("second")))
			wantEqual(t, "segments", s.stats().Segments, i+2)
		}
		s.reopen()
		wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
	})
}

func TestSegmentAgeCountsAcrossReopen(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("", "log.roll.hours", "2")
		advance(time.Hour)
		s.reopen()
		advance(time.Hour - 1)
		s.wantSegments("just under two hours", 1)
		advance(1)
		s.wantSegments("at two hours", 2)

		s.put("t", "q", text("x"))
		check(t, s.Close())
		advance(day)
		s.reopen()
		s.wantSegments("after ageing while closed", 3)
	})
}

func TestChangedSegmentAgeAppliesAtOnce(t *testing.T) {
	inBubbles(t, func(_ *testing.T, s *testStore) {
		s.put("t", "q", text("x"))
		advance(time.Minute)
		s.configure("", "segment.ms", "90000")
		advance(30 * time.Second)
		s.wantSegments("after it was lowered", 2)

		s.put("t", "q", text("x"))
		advance(time.Minute)
		s.configure("", "segment.ms", "9223372036854775807")
		advance(30 * day)
		s.wantSegments("after it was raised", 2)
	})
}

func TestAsyncWriteIsDurableAfter200ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		for _, pause := range []time.Duration{0, 0, 70 * time.Millisecond, 330 * time.Millisecond, time.Hour} {
			advance(pause)
			s.put("t", "q", text("x"))
			synctest.Wait()
			before := s.stats()
			if before.Durable >= before.Written {
				t.Errorf("after a pause of %v, an async append was synced at once", pause)
			}
			advance(200 * time.Millisecond)
			if got := s.stats().Durable; got < before.Written {
				t.Errorf("after a pause of %v, the log is durable to %d of %d", pause, got, before.Written)
			}
		}
	})
}

func TestCheckpointIsTakenAfter30s(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		for range 3 {
			s.put("t", "q", text("x"))
			before := s.stats()
			advance(29 * time.Second)
			s.put("t", "q", text("does not put it off"))
			wantEqual(t, "Checkpointed after 29 s", s.stats().Checkpointed, before.Checkpointed)
			advance(time.Second)
			after := s.stats()
			wantEqual(t, "Checkpointed after 30 s", after.Checkpointed, after.Written)
		}
	})
}

// wakeUps estimates how often any goroutine has been scheduled. The runtime samples one in eight.
func wakeUps() (n uint64) {
	sample := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample)
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		n += 8 * count
	}
	return n
}

func TestIdleStoreCostsNothing(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("x"))
		f := startFollower(s.Queue("t", "q").Follow(t.Context(), braid.End))
		advance(8 * day) // past the last sync, checkpoint and roll
		stats := s.stats()
		synctest.Wait() // for the clock's state, which that call has made due
		files, woken := survey(t, s.dir), wakeUps()

		advance(3650 * day)
		if n := wakeUps() - woken; n > 1000 { // even a daily timer would come to more
			t.Errorf("goroutines woke about %d times", n)
		}
		wantEqual(t, "the files", survey(t, s.dir), files)
		wantEqual(t, "Stats", s.stats(), stats)
		f.wantNext(t, "ten years on", s.put("t", "q", text("awake")))
	})
}

// bubbleGoroutines returns the stacks of the goroutines that are in a synctest bubble.
func bubbleGoroutines() (stacks []string) {
	synctest.Wait()
	dump := make([]byte, mib)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if title, _, _ := strings.Cut(stack, "\n"); strings.Contains(title, "synctest bubble") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := len(bubbleGoroutines())
		s := newStore(t, async)
		if len(bubbleGoroutines()) == before {
			t.Fatal("the store's goroutines cannot be told from others")
		}
		r := s.put("t", "q", keyed("k", "v"))
		for _, c := range allCalls(s.Store, r) {
			check(t, c.do(t.Context()))
		}
		wantError(t, "a second writer", tryOpen(s.dir, async), braid.ErrLocked)

		// The log outgrows what the reader has mapped, which starts the reader's cache.
		reader := openStore(t, s.dir, readOnly)
		readAll(t, reader.Queue("t", "q"))
		s.put("t", "q", braid.Message{Body: make([]byte, mib)})
		readAll(t, reader.Queue("t", "q"))

		check(t, reader.Close())
		check(t, s.Close())
		if after := bubbleGoroutines(); len(after) != before {
			t.Errorf("%d goroutines became:\n\n%s", before, strings.Join(after, "\n\n"))
		}
	})
}
