package integration_test

import (
	"fmt"
	"iter"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// afterAWrongClock fills a store while the clock is a century ahead, and opens it again once the
// clock has been put right. Every bubble starts at the same instant.
func afterAWrongClock(t *testing.T, fill func(*testStore) *model, then func(*testStore, *model)) {
	dir := t.TempDir()
	var m *model
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(36500 * day)
		m = fill(openStore(t, dir, async))
	})
	synctest.Test(t, func(t *testing.T) {
		m.store = openStore(t, dir, async)
		then(m.store, m)
	})
}

func TestRetentionGoesByStoredTimeAlone(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("t", "log.retention.hours", "2")
		m, kept := s.model("t", "q"), s.model("kept", "q")
		for i, modified := range []time.Time{time.Unix(1, 0), time.Now().Add(36500 * day)} {
			for _, at := range []time.Time{lastInstant, time.Unix(0, 0), time.Unix(-1e9, 0)} {
				m.put(braid.Message{Body: []byte("expires"), Time: at})
				kept.put(braid.Message{Body: []byte("stays"), Time: at})
			}
			s.seal()
			check(t, s.Close())
			for _, path := range segmentPaths(t, s.dir) {
				check(t, os.Chtimes(path, modified, modified))
			}
			s.reopen()
			advance(time.Hour - time.Duration(i))
		}
		s.compact()
		m.want("just under retention.ms")
		advance(1)
		s.compact()
		m.trim(3)
		m.want("at retention.ms")
		advance(time.Hour + backoff)
		m.trim(6)
		m.want("in the background, on an idle store")
		s.wantForGood(m, kept)
	})
}

func TestChangedRetentionAppliesToWhatIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		s.configure("", "retention.ms", ms(time.Hour))
		shortened, lengthened, exempt, usual := s.model("shortened", "q"), s.model("lengthened", "q"), s.model("exempt", "q"), s.model("usual", "q")
		models := []*model{shortened, lengthened, exempt, usual}
		for _, m := range models {
			m.put(text("x"))
		}
		advance(30 * time.Minute)
		s.configure("shortened", "retention.ms", ms(time.Minute))
		s.configure("lengthened", "retention.ms", ms(2*time.Hour))
		s.configure("exempt", "retention.ms", "-1")
		for _, step := range []struct {
			wait    time.Duration
			expires *model
		}{{backoff, shortened}, {30 * time.Minute, usual}, {time.Hour, lengthened}} {
			advance(step.wait)
			step.expires.trim(1)
			for _, m := range models {
				m.want("once " + step.expires.topic + " is due")
			}
		}
		s.configure("", "retention.ms", "")
		s.wantForGood(models...)
	})
}

func TestMessageStoredUnderAWrongClockPinsNothing(t *testing.T) {
	afterAWrongClock(t, func(s *testStore) *model {
		s.configure("t", "retention.ms", ms(time.Hour))
		m := s.model("t", "q")
		m.put(text("from the future"))
		return m
	}, func(s *testStore, m *model) {
		m.put(text("behind it"))
		advance(30 * time.Minute)
		s.reopenFromLog()
		advance(30*time.Minute - 1)
		m.want("within retention.ms of the clock's correction")
		advance(2 * backoff)
		m.trim(2)
		s.wantForGood(m)
	})
}

// As in Kafka, the oldest goes only if the rest still come to the limit.
func TestRetentionBytesIsForEachQueue(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		long, short := s.model("t", "a"), s.model("t", "b")
		long.put(versions(20, 20, kib)...)
		short.put(versions(5, 5, kib)...)
		size := s.usage("t").Bytes / 25
		for _, c := range []struct {
			limit int64
			kept  braid.Offset
		}{{20 * size, 20}, {10*size + 1, 11}, {10 * size, 10}, {1, 1}, {0, 0}} {
			s.configure("t", "retention.bytes", fmt.Sprint(c.limit))
			advance(backoff)
			for _, m := range []*model{long, short} {
				m.trim(m.next() - c.kept)
				m.want(fmt.Sprintf("with a limit of %d messages and %d bytes", c.limit/size, c.limit%size))
			}
		}
		s.wantForGood(long, short)
		wantEqual(t, "Usage", s.usage("t"), braid.Usage{Topic: "t", Queues: 2})
	})
}

func TestRetentionUnderEachCleanupPolicy(t *testing.T) {
	t.Parallel()
	for _, limit := range [][2]string{{"retention.ms", ms(time.Hour)}, {"retention.bytes", "2500"}} {
		for policy, dead := range map[string][]braid.Offset{"delete": {0}, "compact": {1}, "compact,delete": {0, 1}} {
			t.Run(policy+"/"+limit[0], func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newStore(t, async)
					m := s.model("t", "q")
					m.put(keyed("old", "its key's only value"))
					advance(time.Hour)
					m.put(bulky(1, kib), bulky(2, kib), bulky(1, kib))
					check(t, s.Configure(t.Context(), "t", map[string]string{"cleanup.policy": policy, limit[0]: limit[1]}))
					s.compact()
					m.remove(atOffsets(dead...))
					wantRecords(t, "Read", readAll(t, m.handle()), m.live())
				})
			})
		}
	}
}

func TestReaderOfATrimmedOffsetIsTold(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := s.putBatch("t", "q", numbered(10)...)
	check(t, s.Queue("t", "q").DeleteBefore(t.Context(), 6))
	states := func(t *testing.T, s *braid.Store) {
		ctx, q := t.Context(), s.Queue("t", "q")
		for name, read := range map[string]func(braid.Offset, ...braid.Filter) ([]braid.Record, error){
			"Read": func(from braid.Offset, f ...braid.Filter) ([]braid.Record, error) {
				return collect(q.Read(ctx, from, f...))
			},
			"Scan": func(from braid.Offset, f ...braid.Filter) ([]braid.Record, error) {
				return collect(scanned(ctx, q, from, f...))
			},
			"After": func(from braid.Offset, f ...braid.Filter) ([]braid.Record, error) {
				return q.After(ctx, max(from-1, braid.Start), 4, f...)
			},
			"Follow": func(from braid.Offset, f ...braid.Filter) ([]braid.Record, error) {
				return collect(q.Follow(ctx, from, append(f, braid.Limit(4))...))
			},
		} {
			for _, filter := range []braid.Filter{{}, braid.WithTag(""), braid.Since(time.Unix(0, 0)), braid.Until(lastInstant)} {
				wantError(t, name+" from 2", errorOf(read(2, filter)), braid.ErrTrimmed, "2 to 5", `"q"`, `"t"`)
				wantError(t, name+" from 5", errorOf(read(5, filter)), braid.ErrTrimmed)
				wantRecords(t, name+" from 6", must(read(6, filter))(t), all[6:])
				wantRecords(t, name+" from Start", must(read(braid.Start, filter))(t), all[6:])
			}
		}
		wantRecords(t, "Before 8", must(q.Before(ctx, 8, 9))(t), all[6:8])
		wantRecords(t, "Before 3", must(q.Before(ctx, 3, 9))(t), nil)
	}
	t.Run("marked", func(t *testing.T) { states(t, s.Store) })
	s.compact()
	s.inEveryState(states)
}

func TestLoopThatATrimOvertakesIsTold(t *testing.T) {
	t.Parallel()
	type records = iter.Seq2[braid.Record, error]
	readings := map[string]func(*braid.Queue) records{
		"Read":   func(q *braid.Queue) records { return q.Read(t.Context(), braid.Start) },
		"Scan":   func(q *braid.Queue) records { return scanned(t.Context(), q, braid.Start) },
		"Follow": func(q *braid.Queue) records { return q.Follow(t.Context(), braid.Start, braid.Limit(1000)) },
	}
	for name, reading := range readings {
		for _, before := range []braid.Offset{900, 1000} {
			s := newStore(t, async)
			all, q := s.putBatch("t", "q", numbered(1000)...), s.Queue("t", "q")
			var got []braid.Record
			var failure error
			for r, err := range reading(q) {
				if failure = err; err == nil {
					got = append(got, r)
				}
				if len(got) == 1 && err == nil {
					check(t, q.DeleteBefore(t.Context(), before))
					s.compact()
				}
			}
			wantRecords(t, name, got, all[:len(got)])
			wantError(t, name, failure, braid.ErrTrimmed, fmt.Sprintf("%d to %d", len(got), before-1))
		}
	}
}

func TestFollowerThatKeepsUpOutlastsRetention(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("t", "retention.ms", "1000")
		m := s.model("t", "q")
		f := startFollower(m.handle().Follow(t.Context(), braid.Start))
		for i := range 3 {
			m.put(text("x"))
			f.wantNext(t, "Follow", m.all[i])
			advance(2 * backoff)
			m.trim(braid.End)
			m.want("after retention")
		}
	})
}

func TestEmptiedQueueKeepsItsNumbering(t *testing.T) {
	t.Parallel()
	for name, empty := range map[string]func(*testing.T, *model){
		"retention":    func(_ *testing.T, m *model) { m.store.configure("t", "retention.bytes", "0") },
		"DeleteBefore": func(t *testing.T, m *model) { check(t, m.handle().DeleteBefore(t.Context(), braid.End)) },
		"Delete":       func(t *testing.T, m *model) { check(t, m.handle().Delete(t.Context())) },
		"DeleteTopic":  func(t *testing.T, m *model) { check(t, m.store.DeleteTopic(t.Context(), "t")) },
		"DeleteKey":    func(t *testing.T, m *model) { must(m.handle().DeleteKey(t.Context(), []byte("k")))(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, async)
			m := s.model("t", "q")
			for range 2 {
				m.put(numbered(5)...)
				empty(t, m)
				check(t, s.Erase(t.Context()))
				for _, restart := range []func(){s.reopen, s.reopenFromLog} {
					restart()
					wantEqual(t, "Info", must(m.handle().Info(t.Context()))(t), braid.QueueInfo{Topic: "t", Queue: "q", First: m.next(), Next: m.next()})
				}
			}
			m.put(text("numbered on"))
			s.wantSound()
		})
	}
}
