package integration_test

import (
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// restored restores into a new directory, and opens that.
func restored(t *testing.T, source string, until time.Time) *testStore {
	t.Helper()
	dir := newPath(t)
	must(braid.Restore(t.Context(), source, dir, until, durable))(t)
	must(braid.Verify(t.Context(), dir, durable))(t)
	return openStore(t, dir, async)
}

func TestRestoreKeepsEverythingAStoreKnows(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		wantOwnRecords := keepOwnRecords(s)
		s.configure("t", "cleanup.policy", "compact")
		token := must(s.Token(t.Context()))(t)
		r := s.put("full", "q", fullMessage("body"))
		s.putBatch("emptied", "q", numbered(3)...)
		check(t, s.Queue("emptied", "q").DeleteBefore(t.Context(), braid.End))
		s.compact()
		b := &backedUp{s, newPath(t)}
		b.backUp()
		check(t, s.Close())

		wantUntouched(t, b.dest, func() { *s = *restored(t, b.dest, time.Time{}) })
		t.Cleanup(func() { check(t, s.Close()) })
		wantOwnRecords("restored")
		wantEqual(t, "a message by its ID", must(s.Get(t.Context(), r.ID()))(t), r)
		wantRecords(t, "after a token", must(collect(messagesOf(s.Topic("full").Follow(t.Context(), token, braid.Limit(1)))))(t), []braid.Record{r})
		wantSetting(t, s.Store, "t", "cleanup.policy", "compact", braid.SourceTopic)
		wantEqual(t, "an emptied queue's next offset", s.put("emptied", "q", text("a")).Offset, 3)
	})
}

func TestRestoredStoreReleasesWhatFellDue(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.send("t", "q", text("due"), after(time.Hour))
		b := &backedUp{s, newPath(t)}
		b.backUp()
		advance(2 * time.Hour)
		wantBodies(t, "the restored queue", restored(t, b.dest, time.Time{}).Queue("t", "q"), "due")
		wantStore(t, "the backup", b.dest, nil)
	})
}

func TestRestoreOverwritesNoStore(t *testing.T) {
	t.Parallel()
	b, empty := newBackedUp(t, 1), newStore(t, async)
	refused := func(source, dir string) {
		t.Helper()
		wantError(t, dir, errorOf(braid.Restore(t.Context(), source, dir, time.Time{}, durable)), braid.ErrInvalid, "holds a store already")
	}
	refused(b.dest, b.dir) // which is open
	check(t, b.Close())
	check(t, empty.Close())
	for dir, source := range map[string]string{b.dir: b.dest, b.dest: b.dir, empty.dir: b.dest} {
		wantUntouched(t, dir, func() { refused(source, dir) })
	}
	check(t, os.Remove(segmentPaths(t, b.dir)[0]))
	wantUntouched(t, b.dir, func() { refused(b.dest, b.dir) })
}

func TestRestoreRefusesADamagedSource(t *testing.T) {
	t.Parallel()
	b, dir := newBackedUp(t, 4), newPath(t)
	segment := segmentPaths(t, b.dest)[0]
	flipBit(t, segment, 400*kib)
	for _, until := range []time.Time{{}, now()} {
		wantError(t, "Restore", errorOf(braid.Restore(t.Context(), b.dest, dir, until, durable)), braid.ErrDamaged, segment)
		wantError(t, "what it leaves", tryOpen(dir, readOnly), braid.ErrNotStore)
	}
}

func TestRestoreUntilAtEveryBoundary(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		var all []braid.Record
		for range 5 { // two batches to a segment
			advance(time.Second)
			all = append(all, s.putBatch("t", "q", versions(2, 2, 200*kib)...)...)
		}
		s.reopen() // so that the indexes are further on than each time
		wantUntil := func(until time.Time, want []braid.Record) {
			back := restored(t, s.dir, until)
			wantRecords(t, until.String(), readAll(t, back.Queue("t", "q")), want)
			wantEqual(t, "the next offset", back.put("t", "q", text("new")).Offset, braid.Offset(len(want)))
			check(t, back.Close())
		}
		for i := 0; i < len(all); i += 2 {
			wantUntil(all[i].StoredAt.Add(-time.Nanosecond), all[:i])
			wantUntil(all[i].StoredAt, all[:i+2])
		}
		for _, year := range []int{2, 1600, 1970, 1999} {
			wantUntil(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC), nil)
		}
		wantUntil(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), all)
	})
}

func TestRestoreUntilUndoesADeletionUnlessCleaningHasPassed(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		all := s.putBatch("t", "q", numbered(3)...)
		advance(time.Second)
		deleted := now()
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), 2))
		wantRecords(t, "before the deletion", readAll(t, restored(t, s.dir, all[0].StoredAt).Queue("t", "q")), all)

		advance(time.Second)
		s.compact()
		advance(time.Second)
		s.put("t", "q", text("later"))
		dir := newPath(t)
		for _, until := range []time.Time{all[0].StoredAt, deleted.Add(-time.Nanosecond)} {
			_, err := braid.Restore(t.Context(), s.dir, dir, until, durable)
			wantError(t, "after cleaning", err, braid.ErrInvalid, "may have been alive at", "can be restored is "+deleted.Format(time.RFC3339Nano))
		}
		wantError(t, "the directory", errorOf(os.Stat(dir)), fs.ErrNotExist)
		wantRecords(t, "at the time that it names", readAll(t, restored(t, s.dir, deleted).Queue("t", "q")), all[2:])
	})
}
