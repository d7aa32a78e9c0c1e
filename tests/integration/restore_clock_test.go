package integration_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// runWithClock opens the store in dir in a bubble of its own, whose clock is so far past the usual start.
func runWithClock(t *testing.T, dir string, d time.Duration, run func(t *testing.T, s *testStore)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(d)
		run(t, openStore(t, dir, durable))
	})
}

// writtenUnderALeap returns a store with five messages, and then one that was stored with the clock ahead.
func writtenUnderALeap(t *testing.T, ahead time.Duration) (dir string, start time.Time) {
	dir = t.TempDir()
	runWithClock(t, dir, 0, func(_ *testing.T, s *testStore) { start = s.putTexts("old", 5)[0].StoredAt })
	runWithClock(t, dir, ahead, func(_ *testing.T, s *testStore) { s.putTexts("odd", 1) })
	return dir, start
}

func wantRestoredCount(t *testing.T, dir string, until time.Time, want int) {
	t.Helper()
	wantEqual(t, "messages restored", len(readAll(t, restored(t, dir, until).Queue("t", "q"))), want)
}

func wantRestoreRefused(t *testing.T, dir string, until time.Time, mentions ...string) {
	t.Helper()
	_, err := braid.Restore(t.Context(), dir, newPath(t), until, durable)
	wantError(t, "Restore", err, braid.ErrInvalid, mentions...)
}

func TestRestoreUntilSeesPastAClockThatWasAhead(t *testing.T) {
	dir, _ := writtenUnderALeap(t, 5*365*day)
	runWithClock(t, dir, time.Hour, func(t *testing.T, s *testStore) {
		s.putTexts("right", 2)
		until := moment()
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
		wantRestoredCount(t, dir, until, 8)

		s.compact()
		advance(60 * day)
		s.putTexts("new", 50)
		until = moment()
		s.putTexts("mistake", 1)
		wantRestoredCount(t, dir, until, 50)
	})
}

func TestRestoreUntilRefusesATimeThatAWrongClockLeavesOpen(t *testing.T) {
	dir, start := writtenUnderALeap(t, 5*365*day)
	runWithClock(t, dir, time.Hour, func(t *testing.T, s *testStore) {
		for range 2 { // first only the present shows that the clock was ahead, and then a write does
			wantRestoreRefused(t, dir, start.Add(time.Minute), "set back", start.Format(time.RFC3339Nano))
			wantRestoredCount(t, dir, start, 5)
			s.putTexts("right", 1)
		}
	})

	dir, start = writtenUnderALeap(t, 10*time.Minute)
	runWithClock(t, dir, time.Minute, func(t *testing.T, s *testStore) {
		right := s.put("t", "q", text("right"))
		wantRestoreRefused(t, dir, moment(), "set back")
		wantRestoredCount(t, dir, right.StoredAt, 7)
		wantRestoredCount(t, dir, start, 5)
	})
}

func TestRestoreUntilMissesNoMessageStoredWithTheClockAhead(t *testing.T) {
	for _, deletedAfter := range []time.Duration{time.Minute, 2 * day} { // before and after the message's own time
		dir, _ := writtenUnderALeap(t, day)
		runWithClock(t, dir, time.Hour, func(t *testing.T, s *testStore) {
			s.putTexts("right", 1)
			until := moment()
			advance(deletedAfter)
			must(s.Queue("t", "q").DeleteAt(t.Context(), 5))(t)
			s.compact()
			wantRestoreRefused(t, dir, until, "may have been alive")
		})
	}
}

func TestRestoreUntilMissesNoMessageDeletedWithTheClockBehind(t *testing.T) {
	dir := t.TempDir()
	var alive time.Time
	runWithClock(t, dir, 0, func(_ *testing.T, s *testStore) { s.putTexts("doomed", 1) })
	runWithClock(t, dir, 2*day, func(_ *testing.T, s *testStore) { alive = s.putTexts("kept", 1)[0].StoredAt })
	runWithClock(t, dir, 3*day, func(_ *testing.T, s *testStore) { s.putTexts("later", 1) })
	runWithClock(t, dir, day, func(t *testing.T, s *testStore) {
		must(s.Queue("t", "q").DeleteAt(t.Context(), 0))(t)
		s.compact()
	})
	runWithClock(t, dir, 4*day, func(t *testing.T, s *testStore) {
		s.compact()
		wantRestoreRefused(t, dir, alive, "may have been alive")
		wantRestoredCount(t, dir, now(), 2)
	})
}

func TestBackupAndRestoreKeepAHold(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("t", "retention.hours", "100")
		s.putTexts("old", 5)
		s.reopenAfter(5 * 365 * day)
		s.put("u", "q", text("x"))
		backup := t.TempDir()
		leftInARestore := func() int {
			must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
			back := restored(t, backup, time.Time{})
			advance(time.Minute)
			return len(readAll(t, back.Queue("t", "q")))
		}
		wantEqual(t, "during the hold", leftInARestore(), 5)

		s.compact() // which ends the hold
		s.put("t", "q", text("new"))
		s.configure("t", "retention.ms", "1000")
		s.reopen()
		wantEqual(t, "after the hold", leftInARestore(), 0)
	})
}

func TestEachOpenLogsAHold(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putTexts("old", 1)
		s.reopenAfter(31 * day)
		check(t, s.Close())
		var logged strings.Builder
		opts := durable
		opts.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		check(t, openStore(t, s.dir, opts).Close())
		wantEqual(t, "warnings", strings.Count(logged.String(), "nothing expires"), 1)
	})
}

func TestBackupDoesNotTakeASealForALostMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putTexts("old", 5)
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), 3))
		older, backup := copied(t, s.dir), t.TempDir()
		s.put("t", "q", text("only"))
		must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
		openStore(t, older, durable).compact()
		wantError(t, "Backup", errorOf(braid.Backup(t.Context(), older, backup, durable)), braid.ErrInvalid)
		wantEqual(t, "messages in the backup", len(readAll(t, openStore(t, backup, readOnly).Queue("t", "q"))), 3)
	})
}
