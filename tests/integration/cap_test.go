package integration_test

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

const storeCap = 4 * mib

func (s *testStore) capAt(bytes int, policy string) {
	s.t.Helper()
	check(s.t, s.Configure(s.t.Context(), "", map[string]string{"store.max.bytes": strconv.Itoa(bytes), "store.full.policy": policy}))
}

// storedBytes is what the cap bounds: the log and the views.
func (s *testStore) storedBytes() int64 {
	s.t.Helper()
	stats := s.stats()
	bytes := stats.LogBytes
	for _, v := range stats.Views {
		bytes += v.Bytes
	}
	return bytes
}

// fill appends messages of a size until the store is full, which has to be about at its cap.
func (m *model) fill(size int) {
	s, t := m.store, m.store.t
	t.Helper()
	for range 2 * storeCap / size {
		message := bulky(len(m.all), size)
		receipt, err := m.handle().Append(t.Context(), message)
		if err != nil {
			wantError(t, "Append", err, braid.ErrStoreFull, "store.max.bytes")
			wantNothingStored(t, "Append", err, braid.ErrNoSpace)
			break
		}
		m.add(recordOf(message, receipt))
	}
	if bytes := s.storedBytes(); bytes > storeCap || bytes < storeCap*9/10 {
		t.Fatalf("the store is full at %d bytes, with a cap of %d", bytes, storeCap)
	}
}

func TestFullStoreRefusesWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.capAt(storeCap, "")
		m := s.model("t", "q")
		m.fill(64 * kib)
		for _, restart := range []func(){s.reopen, s.reopenFromLog} {
			restart()
			wantError(t, "Append after a restart", errorOf(m.handle().Append(t.Context(), bulky(0, 128*kib))), braid.ErrStoreFull)
		}
		m.want("when full")

		check(t, m.handle().DeleteBefore(t.Context(), 20))
		m.trim(20)
		s.compact()
		m.put(versions(18, 18, 64*kib)...)
		m.fill(64 * kib)

		s.configure("", "store.max.bytes", "")
		m.put(bulky(0, mib))
		m.want("with the cap lifted")
		s.wantSound()
	})
}

func TestFullStoreReclaimsTheDeadByItself(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.capAt(storeCap, "refuse")
		m := s.model("t", "q")
		m.fill(64 * kib)
		check(t, m.handle().DeleteBefore(t.Context(), 20)) // a third of the active segment
		m.trim(20)
		wantError(t, "Append", errorOf(m.handle().Append(t.Context(), bulky(0, 128*kib))), braid.ErrStoreFull)
		advance(2 * time.Second)
		m.put(versions(18, 18, 64*kib)...)
		m.want("with room again")
	})
}

// All that the store holds is superseded, but lies in the active segment.
func TestFullStoreCompactsByItself(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.capAt(storeCap, "refuse")
		q, message := s.compacted("t", "q").handle(), bulky(0, 64*kib)
		for i := range 3 * storeCap / len(message.Body) {
			_, err := q.Append(t.Context(), message)
			if errors.Is(err, braid.ErrStoreFull) {
				advance(4 * backoff)
				_, err = q.Append(t.Context(), message)
			}
			if err != nil {
				t.Fatalf("update %d of one key, at a dirty ratio of %.2f: %v", i, s.usage("t").DirtyRatio, err)
			}
		}
	})
}

func TestDropOldestKeepsTheStoreNearItsCap(t *testing.T) {
	t.Parallel()
	for _, segmentBytes := range []string{"1048576", ""} {
		t.Run("segment.bytes="+segmentBytes, func(t *testing.T) {
			s := newStore(t, async)
			s.configure("", "segment.bytes", segmentBytes)
			s.capAt(storeCap, "drop.oldest")
			models := []*model{s.model("t", "q"), s.model("other", "q")}
			for i := range 2 * storeCap / (128 * kib) {
				models[i%2].put(bulky(i, 128*kib))
				if bytes := s.storedBytes(); bytes > storeCap || i > storeCap/(128*kib) && bytes < storeCap*3/4 {
					t.Fatalf("after %d messages the store holds %d bytes, with a cap of %d", i+1, bytes, storeCap)
				}
			}
			for _, m := range models {
				m.trim(must(m.handle().Info(t.Context()))(t).First)
				wantError(t, "a lagging reader", errorOf(m.handle().After(t.Context(), 2, 1)), braid.ErrTrimmed, fmt.Sprintf("3 to %d", m.contents().Start-1))
				m.want("after twice the cap")
			}
			if lead := models[0].contents().Start - models[1].contents().Start; lead != 0 && lead != 1 {
				t.Errorf("topics that were written in turn start at %d and %d", models[0].contents().Start, models[1].contents().Start)
			}
			s.wantSound()
			if bytes := s.closedBytes(); bytes > storeCap {
				t.Errorf("the directory takes %d bytes, with a cap of %d", bytes, storeCap)
			}
		})
	}
}

// Making room rewrites a segment, which here is the whole log, so it must not be needed for each write.
func TestDropOldestMakesRoomForManyWritesAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		batch  []braid.Message
		writes int
	}{
		"large messages":            {versions(1, 1, 8*kib), 300},
		"views as large as the log": {versions(500, 500, 8), 60},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, async)
			s.capAt(mib, "drop.oldest")
			for i := range c.writes {
				before := s.stats().ReclaimedBytes
				s.putBatch("t", "q", c.batch...)
				if freed := s.stats().ReclaimedBytes - before; freed > 0 && freed < mib/16 {
					t.Fatalf("write %d rewrote the log to free %d bytes", i, freed)
				}
			}
			if bytes := s.closedBytes(); bytes > mib || bytes < mib/2 {
				t.Errorf("the directory takes %d bytes, with a cap of %d", bytes, mib)
			}
		})
	}
}

func TestDropOldestTakesTheDeadFirst(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.capAt(storeCap, "drop.oldest")
	oldest, deleted := s.model("oldest", "q"), s.model("deleted", "q")
	oldest.put(versions(8, 8, 128*kib)...)
	deleted.put(versions(20, 20, 128*kib)...)
	check(t, s.DeleteTopic(t.Context(), "deleted"))
	oldest.put(versions(16, 16, 128*kib)...)
	oldest.want("with the deleted topic's space taken")
}

func TestDropOldestDropsNothingForAWriteThatCannotFit(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.capAt(storeCap, "drop.oldest")
	m := s.model("t", "q")
	m.put(numbered(3)...)
	wantNothingStored(t, "Append", errorOf(m.handle().Append(t.Context(), bulky(0, storeCap))), braid.ErrStoreFull)
	m.want("after the refusal")
}

func TestDropOldestRefusesNoneOfManyWriters(t *testing.T) {
	t.Parallel()
	const writers, each = 4, 16
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		s.capAt(storeCap, "drop.oldest")
		var running sync.WaitGroup
		for w := range writers {
			running.Go(func() {
				for i := range each {
					if _, err := s.Queue("t", strconv.Itoa(w)).Append(t.Context(), bulky(i, 128*kib)); err != nil {
						t.Errorf("writer %d, message %d: %v", w, i, err)
						return
					}
				}
			})
		}
		running.Wait()
		for _, info := range must(collect(s.Queues(t.Context(), "t")))(t) {
			wantEqual(t, "First + Messages", info.First+braid.Offset(info.Messages), each)
		}
		if bytes := s.storedBytes(); bytes > storeCap || bytes < storeCap/2 {
			t.Errorf("the store holds %d bytes, with a cap of %d", bytes, storeCap)
		}
		s.wantSound()
	})
}

func TestDropOldestTakesWhatIsSupersededFirst(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("t", "cleanup.policy", "compact")
	s.configure("", "store.max.bytes", "2000000")
	s.configure("", "store.full.policy", "drop.oldest")
	q := s.Queue("t", "q")
	must(q.Append(t.Context(), keyed("cold", "kept")))(t)
	for range 5000 {
		must(q.Append(t.Context(), braid.Message{Key: []byte("hot"), Body: make([]byte, 1000)}))(t)
	}
	if latest := must(q.Latest(t.Context(), []byte("cold")))(t); latest[0] == nil {
		t.Error("the oldest key was dropped while nearly all else was superseded")
	}
}

func newSheddingStore(t *testing.T) *testStore {
	s := newStore(t, async)
	s.configure("", "store.max.bytes", strconv.Itoa(2*mib))
	s.configure("", "store.full.policy", "drop.oldest")
	return s
}

func TestDropOldestUncoversNoOlderValue(t *testing.T) {
	t.Parallel()
	s := newSheddingStore(t)
	s.put("t", "eu", keyed("k", "old"))
	s.put("t", "us", braid.Message{Key: []byte("k")})
	for i := range 300 {
		s.put("t", "us", braid.Message{Body: noise(i, 10*kib)})
	}
	if r := must(s.Latest(t.Context(), "t", []byte("k")))(t)[0]; r != nil {
		t.Errorf("the deleted key has the value %q", r.Body)
	}
}

func TestDropOldestCountsWhatMessagesTakeInTheIndexes(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{10, 60} {
		q := newSheddingStore(t).Queue("t", "q")
		var info braid.QueueInfo
		for i := 0; info.First == 0; i++ {
			m := text("hello")
			for k := range keys {
				m.LookupKeys = append(m.LookupKeys, fmt.Appendf(nil, "%x", i+977*k))
			}
			must(q.Append(t.Context(), m))(t)
			info = must(q.Info(t.Context()))(t)
		}
		if info.First > info.Next/5 {
			t.Errorf("with %d lookup keys each, %d of %d messages are dropped at once", keys, info.First, info.Next)
		}
		must(q.Append(t.Context(), braid.Message{Body: noise(1, 1600*kib)}))(t)
	}
}

func TestDropOldestDropsNothingForAWriteThatJustFailsToFit(t *testing.T) {
	t.Parallel()
	const messages = 13_000
	s := newSheddingStore(t)
	s.send("t", "q", braid.Message{Body: noise(1, mib)}, after(time.Hour))
	s.putTexts("x", messages)
	_, err := s.Queue("t", "q").Append(t.Context(), braid.Message{Body: noise(1, 1080*kib)})
	wantError(t, "Append", err, braid.ErrStoreFull)
	wantEqual(t, "messages", must(s.Queue("t", "q").Info(t.Context()))(t).Messages, messages)
}

func TestDropOldestComesDownToAMuchLowerCap(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for i := range 100 {
		s.put("t", "q", braid.Message{Body: noise(i, 100*kib)})
	}
	s.configure("", "store.full.policy", "drop.oldest")
	s.configure("", "store.max.bytes", strconv.Itoa(2*mib))
	s.put("t", "q", text("fits"))
	if left := must(s.Queue("t", "q").Info(t.Context()))(t).Messages; left < 15 || left > 21 {
		t.Errorf("%d messages of 100 KiB are left under a cap of 2 MiB", left)
	}
}

func TestDropOldestKeepsWhatAMuchLowerCapHolds(t *testing.T) {
	t.Parallel()
	s, body := newStore(t, async), noise(1, 400)
	for range 200_000 {
		s.put("t", "q", braid.Message{Body: body})
	}
	s.configure("", "store.full.policy", "drop.oldest")
	s.configure("", "store.max.bytes", strconv.Itoa(mib))
	s.put("t", "q", text("fits"))
	if left := must(s.Queue("t", "q").Info(t.Context()))(t).Messages; left < 1800 || left > 2400 {
		t.Errorf("%d messages of 400 bytes are left under a cap of 1 MiB", left)
	}
}

func TestDropOldestComesDownToAMuchLowerCapBesideScheduledMessages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		scheduled, written int
		want               error
		leastLeft          int64
	}{
		{scheduled: 900 * kib, written: 10, leastLeft: 1},
		{scheduled: 500 * kib, written: 400 * kib, leastLeft: 1},
		// This write only just fails to fit, and the messages that the cap would hold stay.
		{scheduled: 500 * kib, written: 600 * kib, want: braid.ErrStoreFull, leastLeft: 10},
		{scheduled: 2 * mib, written: 10, want: braid.ErrStoreFull, leastLeft: 100},
	} {
		s := newStore(t, async)
		s.send("t", "later", braid.Message{Body: noise(1, c.scheduled)}, after(time.Hour))
		for i := range 100 {
			s.put("t", "q", braid.Message{Body: noise(i, 100*kib)})
		}
		s.configure("", "store.full.policy", "drop.oldest")
		s.configure("", "store.max.bytes", strconv.Itoa(mib))
		q := s.Queue("t", "q")
		_, err := q.Append(t.Context(), braid.Message{Body: noise(1, c.written)})
		if left := must(q.Info(t.Context()))(t).Messages; !errors.Is(err, c.want) || left < c.leastLeft {
			t.Errorf("%+v: the append returns %v, and leaves %d messages", c, err, left)
		}
	}
}
