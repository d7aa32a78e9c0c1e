package integration_test

import (
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestAPageOfChangesDoesNotRepeatTheLastMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.join("bob", "a")
		start := must(s.Token(t.Context()))(t)
		s.say("a", "ann", "a0")
		s.say("a", "ann", "a1")
		s.say("a", "ann", "a2")
		wantChanges(t, "the messages", s.Store, start, "a: a0", "a: a1", "a: a2")
	})
}

func TestAnErasureResetsNoInboxThatHasBeenToldOfTheLeave(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.join("bob", "a", "b")
		start := must(s.Token(t.Context()))(t)
		s.leave("bob", "a")
		s.say("b", "ann", "b0")
		page := must(bobsInbox(s.Store).Changes(t.Context(), start, 1))(t)
		wantEqual(t, "the first page", each(page.List, describeChange), []string{"a left"})
		check(t, s.Erase(t.Context()))
		wantChanges(t, "the rest", s.Store, page.Next, "b: b0")
	})
}

func TestLatestOnlyHoldsOnEveryPageOfALookup(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("chat", "a", keyed("k", "superseded"))
		other := s.put("chat", "b", keyed("k", "other"))
		last := s.put("chat", "a", keyed("k", "last"))
		all := must(collect(s.Lookup(ctx, "chat", []byte("k"), braid.LatestOnly())))(t)
		wantRecords(t, "the whole lookup", all, []braid.Record{last, other})
		rest := must(collect(s.Lookup(ctx, "chat", []byte("k"), braid.LatestOnly(), braid.OlderThan(last.ID()))))(t)
		wantRecords(t, "its second page", rest, []braid.Record{other})
	})
}

func TestStartFollowsTheDeletionOfItsQueueInABatch(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.say("a", "ann", "a0")
		s.say("a", "ann", "a1")
		cursor := s.Queue("chat", "a").Cursor("bob")
		var b braid.Batch
		check(t, b.DeleteQueue("chat", "a"))
		check(t, b.Append("chat", "a", text("anew")))
		check(t, b.CommitCursor(cursor, braid.Start))
		must(s.Write(t.Context(), &b))(t)
		wantEqual(t, "the cursor", must(cursor.Info(t.Context()))(t).Offset, 2)
	})
}

func TestASupersededTombstoneGoesWithAnExpiredVersionOnceItHidesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("chat", "cleanup.policy", "compact")
		s.configure("", "log.cleaner.backoff.ms", "86400000") // so that nothing is marked meanwhile
		advance(time.Minute)
		value := s.put("chat", "b", keyed("k", "hidden"))
		tombstone := s.put("chat", "a", braid.Message{Key: []byte("k")})
		s.put("chat", "a", expiring("k", "expires", time.Second))
		advance(time.Second)
		wantRecords(t, "while it hides a value", readAll(t, s.Queue("chat", "a")), []braid.Record{tombstone})
		must(s.Queue("chat", "b").DeleteAt(t.Context(), value.Offset))(t)
		wantRecords(t, "afterwards", readAll(t, s.Queue("chat", "a")), nil)
	})
}
