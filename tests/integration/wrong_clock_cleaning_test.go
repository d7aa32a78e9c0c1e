package integration_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestTheCapTakesWhatAHoldHasKeptBeforeAnythingElse(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("", "store.max.bytes", "16777216")
		s.configure("", "store.full.policy", "drop.oldest")
		s.configure("logs", "retention.hours", "24")
		for i := range 15 {
			topic := "logs"
			if i < 5 {
				topic = "kept"
			}
			s.put(topic, "q", braid.Message{Body: noise(i, mib-1000)})
		}
		s.reopenAfter(31 * day)
		for i := range 3 {
			s.put("kept", "q", braid.Message{Body: noise(i, mib-1000)})
		}
		wantEqual(t, "messages without retention", len(readAll(t, s.Queue("kept", "q"))), 8)
		if held := len(readAll(t, s.Queue("logs", "q"))); held < 4 {
			t.Errorf("%d of 10 held messages are left, though the room of a few was enough", held)
		}
	})
}

func TestRemovedMessagesWithFutureTimesHaveTrueLifetimes(t *testing.T) {
	for name, diesEarly := range map[string]bool{"stored in the future": false, "deleted in the future": true} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				s := openStore(t, dir, async)
				s.put("kept", "q", text("x"))
				if diesEarly {
					s.put("t", "q", text("x"))
				}
				s.reopenAfter(5 * 365 * day)
				s.put("t", "q", text("x"))
				if diesEarly {
					check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
				}
			})
			synctest.Test(t, func(t *testing.T) {
				advance(day)
				s := openStore(t, dir, async)
				restore := func(until time.Time) error {
					return errorOf(braid.Restore(t.Context(), dir, filepath.Join(t.TempDir(), "copy"), until, durable))
				}
				s.put("kept", "q", text("x"))
				alive := now()
				advance(time.Hour)
				check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
				s.compact()
				advance(day)
				if !diesEarly {
					wantError(t, "a restore to when the message was alive", restore(alive), braid.ErrInvalid, "cleaning")
				}
				check(t, restore(now()))
			})
		})
	}
}
