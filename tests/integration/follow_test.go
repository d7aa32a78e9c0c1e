package integration_test

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestFollowHasNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	const history, writers, each = 300, 4, 250
	const total = history + writers*each
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		s.useSmallSegments()
		want := slices.Grow(s.putBatch("t", "q", numbered(history)...), total)[:total]
		q := s.Queue("t", "q")

		var running sync.WaitGroup
		var mu sync.Mutex
		followed := map[braid.Offset][]braid.Record{} // by where each follower began
		follow := func(from braid.Offset) {
			got, err := collect(q.Follow(ctx, from, braid.Limit(total-int(from))))
			if err != nil {
				t.Errorf("Follow(%d): %v", from, err)
			}
			mu.Lock()
			defer mu.Unlock()
			followed[from] = got
		}
		for _, from := range []braid.Offset{0, history - 1, history, total - 1} {
			running.Go(func() { follow(from) })
		}
		for w := range writers {
			running.Go(func() {
				for i := range each {
					m := braid.Message{Key: []byte(strconv.Itoa(w)), Body: noise(w*each+i, 3*kib)}
					receipt, err := q.Append(ctx, m)
					if err != nil {
						t.Errorf("Append: %v", err)
						_ = s.Close() // or the followers would wait for ever
						return
					}
					if want[receipt.Offset] = recordOf(m, receipt); i%100 == 50 { // join at the moving end
						running.Go(func() { follow(receipt.Offset) })
					}
				}
			})
		}
		running.Wait()
		for from, got := range followed {
			wantRecords(t, "from "+strconv.Itoa(int(from)), got, want[from:])
		}
	})
}

// A follower ranges over an iterator in a goroutine of a synctest bubble.
type follower struct {
	mu    sync.Mutex
	got   []braid.Record
	err   error
	ended bool
}

func startFollower(records iter.Seq2[braid.Record, error]) *follower {
	f := new(follower)
	go func() {
		for r, err := range records {
			f.mu.Lock()
			if f.err = err; err == nil {
				f.got = append(f.got, r)
			}
			f.mu.Unlock()
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ended = true
	}()
	synctest.Wait()
	return f
}

// wantNext checks what has arrived since the last call. It lets no time pass, so it would find
// nothing from a follower that polls.
func (f *follower) wantNext(t *testing.T, what string, want ...braid.Record) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	wantRecords(t, what, f.got, want)
	f.got = nil
}

func (f *follower) wantEnded(t *testing.T, what string, want error) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		t.Errorf("%s: the loop has not ended", what)
	}
	wantError(t, what, f.err, want)
}

func TestFollowWakesWithNoTimePassing(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		start := time.Now()
		history := s.put("t", "q", text("history"))
		f := startFollower(s.Queue("t", "q").Follow(t.Context(), braid.Start))
		unborn := startFollower(s.Queue("t", "new").Follow(t.Context(), braid.Start))
		f.wantNext(t, "history", history)

		f.wantNext(t, "an append", s.put("t", "q", text("live")))
		f.wantNext(t, "a batch", s.putBatch("t", "q", numbered(600)...)...)
		unborn.wantNext(t, "a new queue's first message", s.put("t", "new", text("first")))
		f.wantNext(t, "another queue's message")
		check(t, s.Rebuild(t.Context()))
		f.wantNext(t, "an append after a rebuild", s.put("t", "q", text("rebuilt")))
		wantEqual(t, "the bubble's time that passed", time.Since(start), 0)
	})
}

func TestFollowFromEndBeginsAtTheCall(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("history"))
		records := s.Queue("t", "q").Follow(t.Context(), braid.End)
		early := s.put("t", "q", text("between the call and the loop"))
		f := startFollower(records)
		f.wantNext(t, "from End", early, s.put("t", "q", text("live")))
	})
}

func TestFollowFromAnOffsetStillToCome(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		f := startFollower(s.Queue("t", "q").Follow(t.Context(), 3))
		s.putBatch("t", "q", numbered(2)...)
		f.wantNext(t, "below the offset")
		f.wantNext(t, "across the offset", s.putBatch("t", "q", numbered(3)...)[1:]...)
	})
}

func TestFollowWithFilters(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		put := func(tag string, at int) braid.Record {
			return s.put("t", "q", braid.Message{Tag: tag, Time: minute(at)})
		}
		put("blue", 9)
		old := put("red", 1)
		q := s.Queue("t", "q")
		red := startFollower(q.Follow(t.Context(), 0, braid.WithTag("red"), braid.Limit(3)))
		timed := startFollower(q.Follow(t.Context(), 0, braid.Since(minute(3)), braid.Until(minute(6))))
		red.wantNext(t, "history", old)

		late := put("red", 6)
		red.wantNext(t, "live", late)
		timed.wantNext(t, "nothing in range")
		inRange := put("blue", 3)
		red.wantNext(t, "another tag")
		timed.wantNext(t, "in range, after a later time", inRange)

		last := put("red", 2)
		put("red", 2)
		red.wantNext(t, "up to the limit", last)
		red.wantEnded(t, "at the limit", nil)
		timed.wantNext(t, "too early")
	})
}

func TestFollowEnds(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		q := s.Queue("t", "q")
		cancelled, cancel := context.WithCancel(t.Context())
		timed, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		first, second, third := startFollower(q.Follow(cancelled, 0)), startFollower(q.Follow(timed, 0)), startFollower(q.Follow(t.Context(), 0))

		cancel()
		first.wantEnded(t, "on cancel", context.Canceled)
		time.Sleep(time.Hour)
		second.wantEnded(t, "at its deadline", context.DeadlineExceeded)
		third.wantNext(t, "the follower that is left", s.put("t", "q", text("x")))
		check(t, s.Close())
		third.wantEnded(t, "on Close", braid.ErrClosed)
	})
}

func TestStalledFollowerHoldsUpNobody(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		want := s.putBatch("t", "q", numbered(2)...)
		next, stop := iter.Pull2(s.Queue("t", "q").Follow(t.Context(), 0))
		defer stop()
		pull := func() braid.Record {
			r, err, _ := next()
			return must(r, err)(t)
		}
		got := []braid.Record{pull()}

		for i := range 8 {
			want = append(want, s.put("t", "q", braid.Message{Body: noise(i, 400*kib)}))
			time.Sleep(time.Minute) // a checkpoint each, and merges
		}
		check(t, s.Rebuild(t.Context()))
		for len(got) < len(want) {
			got = append(got, pull())
		}
		wantRecords(t, "once it goes on", got, want)
	})
}

func TestReadOnlyFollowerLooksEvery50ms(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("history"))
		reader := openStore(t, s.dir, readOnly)
		f := startFollower(reader.Queue("t", "q").Follow(t.Context(), braid.End))
		for range 3 {
			want := s.put("t", "q", text("live"))
			time.Sleep(50 * time.Millisecond)
			f.wantNext(t, "after 50 ms", want)
			s.reopen()
		}
		check(t, reader.Close())
		f.wantEnded(t, "on Close", braid.ErrClosed)
	})
}
