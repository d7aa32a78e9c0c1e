package integration_test

import (
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestAHoldKeepsNoDedupeKeyFromAfterTheLeap(t *testing.T) {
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
