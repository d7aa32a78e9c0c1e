package integration_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
)

func TestDamageToTheEndOfAKilledLogIsReported(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { // where no background step runs
		s := newStore(t, durable)
		s.putTexts("message", 200)
		at := func(log []byte, text string) int { return bytes.Index(log, []byte(text)) }
		for harm, change := range map[string]func(log []byte) []byte{
			"cut": func(log []byte) []byte { return log[:at(log, "message 0100")] },
			"zeroed": func(log []byte) []byte {
				clear(log[at(log, "message 0100"):])
				return log
			},
			"flipped in the last message": func(log []byte) []byte {
				log[at(log, "message 0199")] ^= 1
				return log
			},
		} {
			dir := copied(t, s.dir)
			segment := segmentPaths(t, dir)[0]
			check(t, os.WriteFile(segment, change(must(os.ReadFile(segment))(t)), 0o600))
			wantError(t, harm+", Verify", errorOf(braid.Verify(t.Context(), dir, durable)), braid.ErrDamaged)
			wantError(t, harm+", Open", errorOf(braid.Open(dir, durable)), braid.ErrDamaged)
			wantError(t, harm+", read-only", errorOf(braid.Open(dir, readOnly)), braid.ErrDamaged)

			report := must(braid.Repair(t.Context(), dir, durable))(t)
			wantEqual(t, harm+", Unknown", report.Unknown, true)
			openStore(t, dir, durable).wantStale(harm+", a token from the lost end", s.token())
		}
	})
}

func TestDamageToTheEndOfABackupIsReported(t *testing.T) {
	t.Parallel()
	s, backup := newStore(t, durable), t.TempDir()
	s.putTexts("message", 3)
	must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
	segment := segmentPaths(t, backup)[0]
	check(t, os.Truncate(segment, must(os.Stat(segment))(t).Size()-1))
	wantError(t, "Verify", errorOf(braid.Verify(t.Context(), backup, durable)), braid.ErrDamaged)
}

func TestATornTailIsLoggedAndCounted(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		want := s.putTexts("message", 3)
		const torn = "half a record"
		for tail, logs := range map[string]int{"": 0, torn: 1} {
			dir := copied(t, s.dir)
			segment := must(os.OpenFile(segmentPaths(t, dir)[0], os.O_WRONLY, 0))(t)
			must(segment.WriteAt([]byte(tail), int64(s.stats().Written)))(t)
			check(t, segment.Close())

			var logged strings.Builder
			opened := openStore(t, dir, braid.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			wantEqual(t, "CutBytes", opened.stats().CutBytes, int64(len(tail)))
			wantEqual(t, "warnings", strings.Count(logged.String(), "torn tail"), logs)
			wantRecords(t, "Read", readAll(t, opened.Queue("t", "q")), want)
		}
	})
}
