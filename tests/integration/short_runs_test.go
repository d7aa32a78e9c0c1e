package integration_test

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestAHoldKeepsNoDedupeKeyFromAfterTheLeap(t *testing.T) {
	t.Parallel()
	for _, interval := range []time.Duration{8 * day, 31 * day} {
		inBubble(t, func(t *testing.T, s *testStore) {
			s.put("t", "q", text("x"))
			s.reopenAfter(31 * day)
			for range 5 {
				must(s.Queue("reports", "q").Append(t.Context(), text("report"), braid.DedupeKey("regular")))(t)
				advance(time.Second)
				s.reopenAfter(interval)
			}
			wantEqual(t, "reports", len(readAll(t, s.Queue("reports", "q"))), 5)
		})
	}
}

func TestAHoldKeepsOnlyWhatWasStoredBeforeTheLeap(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		left := s.putPerishables()
		s.reopenAfter(31 * day)

		s.configure("later", "retention.ms", "1000")
		s.put("later", "q", text("x"))
		check(t, s.Configure(ctx, "later state", map[string]string{
			"cleanup.policy": "compact", "max.compaction.lag.ms": "1", "delete.retention.ms": "1000",
		}))
		s.put("later state", "q", tombstone("k"))
		var b braid.Batch
		check(t, b.Append("orders", "q", text("x")))
		check(t, s.Prepare(ctx, "later", &b, 3*time.Minute))

		advance(4 * time.Minute)
		wantBodies(t, "messages from after the leap", s.Queue("later", "q"))
		wantBodies(t, "tombstones from after the leap", s.Queue("later state", "q"))
		wantError(t, "a transaction from after the leap", errorOf(s.Commit(ctx, "later")), braid.ErrConflict)
		wantEqual(t, "left from before the leap", left(), perishables)
	})
}

func TestABriefRunExpiresWhatIsDueAndLetsAMistypedRetentionBeCorrected(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		// left closes the store, and returns how many messages a topic then has.
		left := func(topic string) int {
			check(t, s.Close())
			n := len(readAll(t, openStore(t, s.dir, readOnly).Queue(topic, "q")))
			s.reopen()
			return n
		}
		s.configure("aged", "retention.ms", ms(day))
		s.configure("sized", "retention.bytes", "1")
		s.put("aged", "q", text("old"))
		s.put("mistyped", "q", text("old"))
		s.reopenAfter(2 * day)
		s.configure("mistyped", "retention.ms", "7")
		wantEqual(t, "messages after the mistake", left("mistyped"), 1)
		s.configure("mistyped", "retention.ms", ms(7*day))
		wantEqual(t, "messages of another topic, whose retention may be next", left("aged"), 1)
		wantEqual(t, "messages past retention.ms", left("aged"), 0)
		s.putBatch("sized", "q", numbered(3)...)
		wantEqual(t, "messages past retention.bytes", left("sized"), 1)
		wantEqual(t, "messages after the correction", left("mistyped"), 1)
		s.reopenAfter(6 * day)
		wantEqual(t, "messages past the corrected retention", left("mistyped"), 0)
	})
}

func TestMessagesExpireWithinTwoSecondsOfTheirTime(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("t", "retention.ms", ms(time.Hour))
		const messages, apart = 12, 2700 * time.Millisecond
		for i := range messages {
			s.put("t", strconv.Itoa(i%3), text("x"))
			advance(apart)
		}
		s.reopen()
		advance(time.Hour - messages*apart - time.Millisecond)
		for i := range messages {
			q := s.Queue("t", strconv.Itoa(i%3))
			before := len(readAll(t, q))
			advance(2 * time.Second)
			wantEqual(t, "messages just before and 2 s after", []int{before, len(readAll(t, q))}, []int{4 - i/3, 3 - i/3})
			advance(apart - 2*time.Second)
		}
	})
}

func TestRestoreWarnsOfWhatIsPastItsRetention(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("t", "retention.ms", ms(day))
		s.putBatch("t", "q", numbered(3)...)
		s.put("kept", "q", text("x"))
		check(t, s.Close())
		advance(40 * day)
		var logged strings.Builder
		dir, opts := t.TempDir(), braid.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))}
		wantEqual(t, "Overdue", must(braid.Restore(t.Context(), s.dir, dir, time.Time{}, opts))(t).Overdue, 3)
		if !strings.Contains(logged.String(), "topic=t messages=3") {
			t.Errorf("the log says %s", &logged)
		}
		wantEqual(t, "messages in the new store", len(readAll(t, openStore(t, dir, readOnly).Queue("t", "q"))), 3)
	})
}
