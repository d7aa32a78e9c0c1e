package integration_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// putPerishables writes one of each thing that time destroys, and returns what counts those that are left.
func (s *testStore) putPerishables() (left func() int) {
	t, ctx := s.t, s.t.Context()
	s.configure("expiring", "retention.hours", "1")
	s.put("expiring", "q", text("x"))
	s.configure("state", "cleanup.policy", "compact")
	s.put("state", "tombstone", braid.Message{Key: []byte("k")})
	s.compact()
	check(t, s.Configure(ctx, "young", map[string]string{"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000", "max.compaction.lag.ms": "3600000"}))
	s.putBatch("young", "q", keyed("k", "superseded"), keyed("k", "latest"))
	must(s.Queue("once", "q").Append(ctx, text("x"), braid.DedupeKey("k")))(t)
	var b braid.Batch
	check(t, b.Append("orders", "q", text("x")))
	check(t, s.Prepare(ctx, "open", &b, time.Hour))
	return func() int {
		n := len(readAll(t, s.Queue("expiring", "q"))) + len(readAll(t, s.Queue("state", "tombstone")))
		n += len(readAll(t, s.Queue("young", "q"))) - 1
		n += len(must(collect(s.Transactions(ctx, "")))(t))
		if must(s.Queue("once", "q").Append(ctx, text("x"), braid.DedupeKey("k")))(t).Duplicate {
			n++
		}
		return n
	}
}

const perishables = 5

// reopenAfter leaves the store closed for a while.
func (s *testStore) reopenAfter(d time.Duration) {
	check(s.t, s.Close())
	advance(d)
	s.reopen()
}

func TestNothingExpiresForTenMinutesAfterALeap(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		left := s.putPerishables()
		var logged strings.Builder
		s.opts.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		s.reopenAfter(5 * 365 * day)
		advance(4 * time.Minute)
		wantEqual(t, "left after four minutes", left(), perishables)
		wantEqual(t, "warnings", strings.Count(logged.String(), "the clock has leapt"), 1)

		s.reopenAfter(time.Hour)
		wantEqual(t, "the hold after a restart", s.stats().ExpiryHold, 6*time.Minute)
		advance(6*time.Minute - time.Second)
		wantEqual(t, "left just before its end", left(), perishables)
		advance(time.Second)
		wantEqual(t, "the hold at its end", s.stats().ExpiryHold, 0)
		wantEqual(t, "left at its end", left(), 0)
	})
}

func TestTheLastRecordTellsOfALeapWithoutTheClocksFile(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		left, backup := s.putPerishables(), t.TempDir()
		must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
		check(t, s.Close())
		s.dir = backup
		s.reopenAfter(30 * day)
		advance(time.Minute)
		wantEqual(t, "left", left(), perishables)
	})
}

func TestLessThanThirtyDaysIsNoLeap(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		advance(100 * day) // running, and so seen
		left := s.putPerishables()
		s.reopenAfter(29 * day)
		advance(time.Minute)
		wantEqual(t, "left", left(), 0)
	})
}

func TestCompactAndEraseEndAHold(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testStore){
		"Compact": (*testStore).compact,
		"Erase":   func(s *testStore) { check(s.t, s.Erase(s.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				left := s.putPerishables()
				s.reopenAfter(365 * day)
				end(s)
				advance(0)
				wantEqual(t, "left", left(), 0)
				s.reopen()
				wantEqual(t, "the hold after a restart", s.stats().ExpiryHold, 0)
			})
		})
	}
}
