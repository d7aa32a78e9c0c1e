package integration_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// closedBytes returns the size of the store's directory while it is closed, less the fixed reserve that
// it holds back for a full disk.
func (s *testStore) closedBytes() int64 {
	s.t.Helper()
	check(s.t, s.Close())
	_, bytes := diskUsage(s.t, s.dir)
	bytes -= survey(s.t, s.dir)[string(filepath.Separator)+"RESERVE"].Size
	s.reopen()
	return bytes
}

func wantAtMost(t *testing.T, what string, got, most int64) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %d, want at most %d", what, got, most)
	}
}

func TestCompactionShrinksTheDirectoryAndItsViews(t *testing.T) {
	t.Parallel()
	const messages = 10_000
	for each, percentLeft := range map[int]int64{10: 15, 2: 55} {
		t.Run(fmt.Sprint(each, " versions"), func(t *testing.T) {
			s := newStore(t, async)
			s.useSmallSegments()
			m, updates := s.compacted("t", "q"), versions(messages, messages/each, kib)
			seeded(1).Shuffle(messages, func(i, j int) { updates[i], updates[j] = updates[j], updates[i] })
			m.put(updates...)
			directory, log := s.closedBytes(), s.stats().LogBytes
			views := s.storedBytes() - log

			s.compact()
			after := s.stats()
			if freed := log - after.LogBytes; after.ReclaimedBytes < freed || after.ReclaimedBytes > freed+freed/100 {
				t.Errorf("ReclaimedBytes is %d, and the log shrank by %d", after.ReclaimedBytes, freed)
			}
			wantAtMost(t, "bytes of views", s.storedBytes()-after.LogBytes, views*(percentLeft+25)/100)
			wantAtMost(t, "bytes in the directory", s.closedBytes(), directory*percentLeft/100)
			m.compact()
			m.want("once compacted")
			s.wantSound()
		})
	}
}

func TestExpiredTopicGivesWayBesideAKeptOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.useSmallSegments()
		s.configure("expired", "retention.ms", ms(time.Hour))
		expired, kept := s.model("expired", "q"), s.model("kept", "q")
		for i := range 400 {
			expired.put(versions(19, 19, kib)...)
			kept.put(bulky(i, kib))
		}
		before := s.closedBytes()
		advance(time.Hour + backoff)
		wantAtMost(t, "segments", int64(s.stats().Segments), 2)
		wantAtMost(t, "bytes in the directory", s.closedBytes(), before/4)
		expired.trim(braid.End)
		s.wantForGood(expired, kept)
	})
}

func TestReclaimableBytes(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.model("t", "q")
	m.put(versions(10, 10, kib)...)
	size := s.usage("t").Bytes / 10
	check(t, m.handle().DeleteBefore(t.Context(), 3))
	must(m.handle().DeleteAt(t.Context(), 5))(t)
	want := braid.Usage{Topic: "t", Queues: 1, Messages: 6, Bytes: 6 * size, ReclaimableBytes: 4 * size}
	usage := func(t *testing.T, s *braid.Store) {
		wantEqual(t, "Usage", must(s.Usage(t.Context()))(t), []braid.Usage{want})
	}
	s.inEveryState(usage)
	s.compact()
	want.ReclaimableBytes = 0
	s.inEveryState(usage)
}

func TestRepeatedCleaningStaysLevel(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	table, log := s.compacted("table", "q"), s.model("log", "q")
	s.configure("table", "delete.retention.ms", "0")
	cycles := func(n int) int64 {
		for i := range n {
			s.configure("log", "index.interval.bytes", strconv.Itoa(i))
			table.put(append(versions(20, 10, 10), tombstone(strconv.Itoa(len(table.all))))...)
			log.put(numbered(10)...)
			must(log.handle().DeleteAt(t.Context(), log.next()-1))(t)
			check(t, log.handle().DeleteBefore(t.Context(), log.next()-5))
			check(t, s.Erase(t.Context()))
		}
		return s.closedBytes()
	}
	early := cycles(5)
	wantAtMost(t, "bytes in the directory", cycles(25), early*5/4)
	wantAtMost(t, "segments", int64(s.stats().Segments), 4)
	s.wantSound()
}

func TestOldSettingsRecordsGoWithAnErasure(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("t", "cleanup.policy", "compact")
	for i := range 2000 {
		s.configure("t", "retention.ms", strconv.Itoa(i))
	}
	s.compacted("t", "q").put(keyed("k", "old"), keyed("k", "new"))
	before := s.stats().LogBytes
	check(t, s.Erase(t.Context()))
	wantAtMost(t, "bytes of log", s.stats().LogBytes, before/10)
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		wantSetting(t, s, "t", "cleanup.policy", "compact", braid.SourceTopic)
		wantSetting(t, s, "t", "retention.ms", "1999", braid.SourceTopic)
	})
}

func TestBackgroundAloneHoldsUpdatesLevel(t *testing.T) {
	t.Parallel()
	const keys, size = 500, kib
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.useSmallSegments()
		m, updates := s.compacted("t", "q"), versions(keys, keys, size)
		for range 40 {
			m.put(updates...)
			advance(backoff + time.Second)
			wantAtMost(t, "bytes stored", s.storedBytes(), 4*keys*size+mib)
		}
		wantAtMost(t, "segments", int64(s.stats().Segments), 5)
		s.wantSound()
	})
}

// throttledStore has four segments that are each two thirds dead, and copies 100 KiB a second.
func throttledStore(t *testing.T) (s *testStore, kept *model) {
	s = newStore(t, async)
	s.useSmallSegments()
	s.configure("", "log.cleaner.io.max.bytes.per.second", strconv.Itoa(100*kib))
	kept = s.model("kept", "q")
	for i := range 4 * 33 {
		kept.put(bulky(i, 10*kib))
		s.put("doomed", "q", bulky(i, 20*kib))
	}
	s.seal()
	check(t, s.DeleteTopic(t.Context(), "doomed"))
	advance(backoff + time.Second)
	wantEqual(t, "bytes reclaimed a second into the round", s.stats().ReclaimedBytes, 0)
	return s, kept
}

func TestThrottleSlowsTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, kept := throttledStore(t) // with 1,320 KiB to copy
		advance(9 * time.Second)
		if s.usage("doomed").ReclaimableBytes == 0 {
			t.Error("all was copied within ten seconds")
		}
		kept.put(text("appends go on"))
		kept.want("during the copying")
		advance(4 * time.Second)
		wantEqual(t, "reclaimable bytes after fourteen seconds", s.usage("doomed").ReclaimableBytes, 0)
		s.wantSound()
	})
}

func TestNothingWaitsForTheThrottle(t *testing.T) {
	t.Parallel()
	for name, hurry := range map[string]func(*testStore){
		"Close":   (*testStore).reopen,
		"Compact": (*testStore).compact,
		"Erase":   func(s *testStore) { check(s.t, s.Erase(s.t.Context())) },
		"Rebuild": func(s *testStore) { check(s.t, s.Rebuild(s.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, kept := throttledStore(t)
				start := time.Now()
				hurry(s)
				wantAtMost(t, "milliseconds waited", time.Since(start).Milliseconds(), 100)
				advance(time.Minute)
				wantEqual(t, "reclaimable bytes in the end", s.usage("doomed").ReclaimableBytes, 0)
				kept.want("in the end")
				s.wantSound()
			})
		})
	}
}

func TestFailedCleaningIsReportedAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.useSmallSegments()
		damaged, sound := s.compacted("t", "a"), s.compacted("t", "b")
		damaged.put(keyed("k", "old"), keyed("k", "old"), keyed("k", "FRAGILE value"))
		s.seal()
		sound.put(versions(20, 2, 100*kib)...)
		s.seal()
		mend := damageAfter(t, s.dir, "FRAGILE")

		advance(backoff + time.Second)
		wantError(t, "Health", s.stats().Health, braid.ErrDamaged, filepath.Base(segmentPaths(t, s.dir)[0]))
		sound.compact()
		sound.want("beside a damaged queue")
		if reclaimed := s.stats().ReclaimedBytes; reclaimed < mib {
			t.Errorf("%d bytes were reclaimed beside a damaged queue", reclaimed)
		}

		mend()
		advance(backoff)
		damaged.compact()
		damaged.want("after the retry")
		s.wantSound()
	})
}

func TestDamagedSegmentDoesNotKeepItsNeighboursFromShrinking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.useSmallSegments()
		kept := s.model("kept", "q")
		for i := range 6 {
			s.put("doomed", "q", bulky(i, 900*kib))
			kept.put(keyed("k", fmt.Sprintf("FRAGILE %d.", i)))
		}
		s.seal()
		mend := damageAfter(t, s.dir, "FRAGILE 2")
		check(t, s.DeleteTopic(t.Context(), "doomed"))

		advance(4 * backoff)
		wantError(t, "Health", s.stats().Health, braid.ErrDamaged)
		wantAtMost(t, "reclaimable bytes", s.usage("doomed").ReclaimableBytes, mib)

		mend()
		advance(backoff)
		wantEqual(t, "reclaimable bytes after the retry", s.usage("doomed").ReclaimableBytes, 0)
		kept.want("after the retry")
		s.wantSound()
	})
}
