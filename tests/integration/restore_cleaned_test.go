package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// moment returns a time between two writes.
func moment() time.Time {
	advance(time.Second)
	defer advance(time.Second)
	return now()
}

func cursorOf(t *testing.T, s *braid.Store, group string) braid.Offset {
	return must(s.Queue("t", "q").Cursor(group).Info(t.Context()))(t).Offset
}

func TestRestoreUntilIsRefusedOnlyForMessagesThatWereAlive(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, q := t.Context(), s.Queue("t", "q")
		want := s.putTexts("kept", 3)
		allowed := []time.Time{moment()}
		var refused []time.Time
		for range 3 {
			check(t, q.Cursor("g").Commit(ctx, braid.End))
			doomed := s.put("t", "q", text("doomed"))
			refused = append(refused, moment())
			must(q.DeleteAt(ctx, doomed.Offset))(t)
			allowed = append(allowed, moment())
		}
		s.configure("t", "retention.hours", "100")
		allowed = append(allowed, moment())
		s.configure("t", "retention.hours", "200")
		later := s.put("t", "q", text("later"))
		s.compact()
		s.putTexts("latest", 1)
		must(q.DeleteAt(ctx, later.Offset+1))(t)
		advance(time.Second)
		s.compact() // which packs the packed segment again

		for _, until := range refused {
			wantError(t, "while a message was alive", errorOf(braid.Restore(ctx, s.dir, newPath(t), until, durable)), braid.ErrInvalid)
		}
		for i, until := range allowed {
			dir := newPath(t)
			must(braid.Restore(ctx, s.dir, dir, until, durable))(t)
			must(braid.Verify(ctx, dir, durable))(t)
			back := openStore(t, dir, durable)
			wantRecords(t, "the messages", readAll(t, back.Queue("t", "q")), want)
			given := braid.Offset(len(want) + min(i, 3))
			if cursor := cursorOf(t, back.Store, "g"); cursor >= given {
				t.Errorf("the cursor stands at %d, past where it stood", cursor)
			}
			if next := back.put("t", "q", text("new")).Offset; next < given {
				t.Errorf("offset %d is given again", next)
			}
		}
	})
}

func TestRestoreUntilNeverMovesACursorForward(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, q := t.Context(), s.Queue("t", "q")
		s.useSmallSegments()
		s.putTexts("kept", 10)
		for _, group := range []string{"rewound", "left", "idle"} {
			check(t, q.Cursor(group).Commit(ctx, 9))
		}
		s.put("bulk", "q", bulky(0, 900*kib)) // which keeps the background cleaner from those commits
		s.put("bulk", "q", bulky(0, 900*kib))
		s.put("doomed", "q", bulky(0, 900*kib))
		check(t, s.DeleteTopic(ctx, "doomed"))
		check(t, q.Cursor("rewound").Commit(ctx, 2))
		check(t, q.Cursor("left").Delete(ctx))
		until := moment()
		for offset := range braid.Offset(10) {
			check(t, q.Cursor("rewound").Commit(ctx, offset))
		}
		s.put("bulk", "q", bulky(0, 900*kib))
		advance(time.Minute)
		if s.stats().ReclaimedBytes == 0 {
			t.Fatal("the cleaner has not run")
		}

		back := restored(t, s.dir, until)
		wantEqual(t, "the cursor that was moved back", cursorOf(t, back.Store, "rewound"), 0)
		wantEqual(t, "the cursor that was deleted", cursorOf(t, back.Store, "left"), braid.Start)
		wantEqual(t, "the cursor that was left alone", cursorOf(t, back.Store, "idle"), 9)
	})
}

func TestRestoreUntilKeepsTheOffsetsOfQueuesErasedSince(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		want := s.putTexts("kept", 2)
		s.putBatch("t", "gone", numbered(3)...)
		advance(time.Second)
		check(t, s.Queue("t", "gone").Delete(t.Context()))
		until := moment()
		check(t, s.Erase(t.Context()))

		back := restored(t, s.dir, until)
		wantRecords(t, "the other queue", readAll(t, back.Queue("t", "q")), want)
		wantEqual(t, "the next offset", back.put("t", "gone", text("again")).Offset, 3)
	})
}

func TestRestoreUntilPassesOverWholeSegmentsThatCameAndWent(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		want := s.putTexts("kept", 2)
		before := moment()
		for range 4 {
			s.put("junk", "q", bulky(0, 900*kib))
		}
		during := moment()
		check(t, s.DeleteTopic(t.Context(), "junk"))
		after := moment()
		s.compact()
		for _, until := range []time.Time{before, after} {
			wantRecords(t, "the messages", readAll(t, restored(t, s.dir, until).Queue("t", "q")), want)
		}
		wantError(t, "while they were there", errorOf(braid.Restore(t.Context(), s.dir, newPath(t), during, durable)), braid.ErrInvalid)
	})
}

func TestRestoreUntilFindsTheTimesWhenAWorkQueueWasEmpty(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		want := s.putTexts("kept", 2)
		var busy, empty []time.Time
		for range 12 { // which fill segments of their own
			s.put("jobs", "q", bulky(0, 300*kib))
			busy = append(busy, moment())
			check(t, s.Queue("jobs", "q").DeleteBefore(t.Context(), braid.End))
			empty = append(empty, moment())
		}
		s.compact()
		for i := range busy {
			wantRestoreRefused(t, s.dir, busy[i], "may have been alive")
			back := restored(t, s.dir, empty[i])
			wantRecords(t, "the other queue", readAll(t, back.Queue("t", "q")), want)
			wantRecords(t, "the jobs", readAll(t, back.Queue("jobs", "q")), nil)
			check(t, back.Close())
		}
	})
}

func TestRestoredStoreKnowsNothingOfMessagesThatCameAndWentLater(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		want := s.putTexts("kept", 2)
		until := moment()
		advance(time.Minute)
		doomed := s.put("t", "q", text("doomed"))
		alive := moment()
		must(s.Queue("t", "q").DeleteAt(t.Context(), doomed.Offset))(t)
		s.compact()

		back := restored(t, s.dir, until)
		back.putTexts("later", 1)
		wantRecords(t, "a restore of the restored store", readAll(t, restored(t, back.dir, alive).Queue("t", "q")), want)
	})
}

func openRestored(t *testing.T, s *testStore, until time.Time) *testStore {
	dir := newPath(t)
	must(braid.Restore(t.Context(), s.dir, dir, until, async))(t)
	return openStore(t, dir, async)
}

// The cursors' records from before the cut are reclaimed, and the marks that killed them stay in another file.
func TestARestoredStoreKeepsNewCursorCommits(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		commit := func(group string) { check(t, s.Queue("t", "q").Cursor(group).Commit(t.Context(), braid.End)) }
		chat := func(first int) {
			for n := range 1000 {
				s.put("t", "q", braid.Message{Body: noise(first+n, 2000)})
				for user := range 10 {
					commit(fmt.Sprint("user", user))
				}
			}
			advance(time.Minute)
		}
		chat(0)
		chat(1000)
		until := moment()
		chat(2000)
		for user := range 2000 {
			commit(fmt.Sprint("later", user))
		}
		advance(8 * day)
		for range 5 { // Each write brings a round of the cleaner.
			s.put("t", "q", text("later"))
			advance(time.Hour)
		}
		back := openRestored(t, s, until)
		check(t, back.Queue("t", "q").Cursor("new").Commit(t.Context(), 7))
		wantEqual(t, "the new cursor", cursorOf(t, back.Store, "new"), 7)
		back.wantSound()
	})
}

func TestARestoredStoreKeepsNewDedupeKeys(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		for n := range 4000 {
			if n == 2000 {
				advance(12 * time.Hour)
			}
			s.send("t", "q", text("x"), braid.DedupeKey(fmt.Sprint("key ", n)))
		}
		s.chat(0, 1)
		advance(13 * time.Hour)
		s.put("t", "q", text("before"))
		until := moment()
		for range 20 {
			advance(time.Hour)
			s.put("t", "q", text("later"))
		}
		back := openRestored(t, s, until)
		back.send("t", "q", text("once"), braid.DedupeKey("new"))
		wantEqual(t, "whether a retry is a duplicate", back.send("t", "q", text("once"), braid.DedupeKey("new")).Duplicate, true)
		back.wantSound()
	})
}

// Only the mark that lists the deleted cursor's tombstone is left from before the cut.
func TestARestoredStoreTakesNoNewCursorForAnOldTombstone(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("hello"))
		gone := s.Queue("t", "q").Cursor("gone")
		check(t, gone.Commit(t.Context(), 1))
		check(t, gone.Delete(t.Context()))
		s.compact() // This lists the tombstone, and a compaction kills it a month later.
		until := moment()
		advance(31 * 24 * time.Hour)
		s.compact()
		back := openRestored(t, s, until)
		groups := []string{"a", "b", "c"}
		for _, group := range groups {
			check(t, back.Queue("t", "q").Cursor(group).Commit(t.Context(), 1))
		}
		back.compact()
		for _, group := range groups {
			wantEqual(t, "the cursor of "+group, cursorOf(t, back.Store, group), 1)
		}
		back.wantSound()
	})
}
