package integration_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// keepOwnRecords writes one of each kind of record that the store keeps for itself, and returns how
// to check that all are there. No window or deadline passes within 100 days.
func keepOwnRecords(s *testStore) (want func(when string)) {
	t, ctx := s.t, s.t.Context()
	s.configure("", "dedupe.window.ms", ms(100*day))
	first := s.send("t", "q", keyed("k", "v"), braid.DedupeKey("key"))
	var b braid.Batch
	check(t, b.Append("t", "q", keyed("k", "pending")))
	for _, name := range []string{"committed", "open", "open too"} {
		check(t, s.Prepare(ctx, name, &b, 100*day))
		check(t, s.Queue("t", name).Cursor("g").Commit(ctx, 0))
		s.send("t", "q", keyed("k", name), after(100*day)) // one key, which compaction would go by
	}
	committed := must(s.Commit(ctx, "committed"))(t)
	check(t, b.SetDedupeKey("key"))
	written := must(s.Write(ctx, &b))(t)
	return func(when string) {
		t.Helper()
		wantEqual(t, when+": a duplicate", s.send("t", "q", keyed("k", "v"), braid.DedupeKey("key")), duplicate(first))
		wantEqual(t, when+": a duplicate batch", must(s.Write(ctx, &b))(t), each(written, duplicate))
		wantEqual(t, when+": Commit again", must(s.Commit(ctx, "committed"))(t), each(committed, duplicate))
		wantEqual(t, when+": cursors", each(must(collect(s.Cursors(ctx, "", "")))(t), cursorName), []string{"t/committed/g", "t/open/g", "t/open too/g"})
		wantScheduled(t, when, s.Store, "committed", "open", "open too")
		wantOpen(t, when, s.Store, "open", "open too")
	}
}

func TestStoreWidePoliciesSpareTheStoresOwnRecords(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]map[string]string{
		"retention.ms":    {"retention.ms": "1"},
		"retention.bytes": {"retention.bytes": "0"},
		"compact":         {"cleanup.policy": "compact", "delete.retention.ms": "0"},
		"drop.oldest":     {"store.max.bytes": strconv.Itoa(storeCap), "store.full.policy": "drop.oldest"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				check(t, s.Configure(t.Context(), "", settings))
				want := keepOwnRecords(s)
				for i := 0; i < 25 && name == "drop.oldest"; i++ {
					s.put("filler", "q", bulky(i, 200*kib))
				}
				advance(2 * day)
				check(t, s.Erase(t.Context()))
				wantAtMost(t, "messages that the policy has left", int64(len(readAll(t, s.Queue("t", "q")))), 1)
				s.afterEachRestart(want)

				s.configure("", "retention.ms", "")
				s.configure("", "retention.bytes", "")
				id := must(s.Commit(t.Context(), "open"))(t)[0].ID()
				wantEqual(t, "a prepared message", string(must(s.Get(t.Context(), id))(t).Body), "pending")
			})
		})
	}
}

func TestDiskUseFollowsTheNumberOfCursors(t *testing.T) {
	t.Parallel()
	const cursors, rounds = 100, 200
	s, ctx := newStore(t, async), t.Context()
	s.useSmallSegments()
	s.putBatch("t", "q", numbered(rounds)...)
	commitAll := func(next int) {
		var b braid.Batch
		for i := range cursors {
			check(t, b.CommitCursor(s.Queue("t", "q").Cursor(strconv.Itoa(i)), braid.Offset(next)))
		}
		must(s.Write(ctx, &b))(t)
	}
	commitAll(0)
	s.compact()
	once := s.closedBytes()
	for round := range rounds {
		commitAll(round + 1)
	}
	if grown := s.storedBytes(); grown < 20*once {
		t.Fatalf("the commits took the store only from %d to %d bytes", once, grown)
	}
	s.compact()
	wantAtMost(t, "bytes after Compact", s.closedBytes(), 2*once)
	s.afterEachRestart(func(when string) {
		offsets := each(must(collect(s.Cursors(ctx, "", "")))(t), func(c braid.CursorInfo) braid.Offset { return c.Offset })
		wantEqual(t, when, offsets, slices.Repeat([]braid.Offset{rounds}, cursors))
	})
}

func TestBackgroundReclaimsOwnRecordsThatHaveEnded(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, c := t.Context(), s.Queue("t", "q").Cursor("g")
		for i := range 50 {
			name := strconv.Itoa(i)
			s.send("t", "q", text("x"), after(time.Second), braid.DedupeKey(name))
			s.prepare(name, time.Minute)
			check(t, errors.Join(c.Commit(ctx, 0), c.Delete(ctx)))
		}
		advance(46 * day) // An inbox has 30 days to hear of the last deletion.
		wantEqual(t, "live bytes", s.usage("").Bytes, 0)
		wantAtMost(t, "dead bytes", s.usage("").ReclaimableBytes, 500)
		s.throughout(func(when string, s *braid.Store) {
			wantEqual(t, when+": messages", len(readAll(t, s.Queue("t", "q"))), 50)
			wantCursor(t, when, s.Queue("t", "q").Cursor("g"), braid.Start)
			wantScheduled(t, when, s)
			wantOpen(t, when, s)
		})
	})
}

// repairAt flips a bit in the last record that holds the text "DAMAGE", and returns the queues that
// Repair reports losses in.
func (s *testStore) repairAt() (lost []string) {
	t, ctx := s.t, s.t.Context()
	t.Helper()
	s.put("afterwards", "q", text("intact"))
	check(t, s.Close())
	path := segmentPaths(t, s.dir)[0]
	flipBit(t, path, int64(bytes.LastIndex(must(os.ReadFile(path))(t), []byte("DAMAGE"))))
	wantError(t, "Verify", errorOf(braid.Verify(ctx, s.dir, braid.Options{})), braid.ErrDamaged)
	report := must(braid.Repair(ctx, s.dir, braid.Options{}))(t)
	wantEqual(t, "damaged places", len(report.Damage), 1)
	s.reopen()
	wantBodies(t, "a message after the damage", s.Queue("afterwards", "q"), "intact")
	return each(report.Lost, func(l braid.Loss) string { return l.Topic + "/" + l.Queue })
}

// Each case writes a record with the text "DAMAGE" in it, and returns the checks for after the repair.
var ownDamage = map[string]struct {
	lost  string
	write func(t *testing.T, s *testStore) (then func())
}{
	"a cursor": {"/cursors", func(t *testing.T, s *testStore) func() {
		s.putBatch("u", "q", numbered(2)...)
		c := s.Queue("u", "q").Cursor("DAMAGE")
		check(t, errors.Join(c.Commit(t.Context(), 2), c.Commit(t.Context(), 1)))
		return func() {
			wantCursor(t, "which its index still knew", s.Queue("u", "q").Cursor("DAMAGE"), 1)
			check(t, s.DeleteTopic(t.Context(), "u"))
		}
	}},
	"a receipt": {"/receipts", func(t *testing.T, s *testStore) func() {
		b := batchOf(t, "u", "DAMAGE", "x")
		check(t, errors.Join(b.SetDedupeKey("lost"), errorOf(s.Write(t.Context(), b))))
		return func() { wantEqual(t, "a retry is a duplicate", must(s.Write(t.Context(), b))(t)[0].Duplicate, false) }
	}},
	"a scheduled message": {"/scheduled", func(t *testing.T, s *testStore) func() {
		id := s.send("u", "q", text("DAMAGE"), after(time.Hour)).ID()
		s.send("u", "q", text("intact"), after(time.Hour))
		return func() {
			wantError(t, "Cancel", s.CancelScheduled(t.Context(), id), braid.ErrNotFound)
			advance(time.Hour)
			wantBodies(t, "released", s.Queue("u", "q"), "intact")
		}
	}},
	"a prepared message": {"/prepared", func(t *testing.T, s *testStore) func() {
		check(t, s.Prepare(t.Context(), "tx", batchOf(t, "u", "q", "SECRET", "DAMAGE"), day))
		return func() {
			wantError(t, "Commit of a part", errorOf(s.Commit(t.Context(), "tx")), braid.ErrConflict)
			check(t, errors.Join(s.Abort(t.Context(), "tx"), s.Erase(t.Context())))
			s.wantNoSecret()
			wantBodies(t, "the queue", s.Queue("u", "q"))
		}
	}},
	"a begin": {"/transactions", func(t *testing.T, s *testStore) func() {
		check(t, s.Prepare(t.Context(), "DAMAGE", batchOf(t, "u", "q", "SECRET"), time.Hour))
		return func() {
			wantError(t, "Commit", errorOf(s.Commit(t.Context(), "DAMAGE")), braid.ErrNotFound)
			advance(day)
			check(t, s.Erase(t.Context()))
			s.wantNoSecret()
		}
	}},
	"a commit": {"/receipts", func(t *testing.T, s *testStore) func() {
		check(t, errors.Join(s.Prepare(t.Context(), "DAMAGE", batchOf(t, "u", "q", "once"), day), errorOf(s.Commit(t.Context(), "DAMAGE"))))
		return func() {
			wantError(t, "Commit again", errorOf(s.Commit(t.Context(), "DAMAGE")), braid.ErrNotFound)
			wantBodies(t, "the queue", s.Queue("u", "q"), "once")
		}
	}},
	"an abort": {"/receipts", func(t *testing.T, s *testStore) func() {
		check(t, errors.Join(s.Prepare(t.Context(), "DAMAGE", batchOf(t, "u", "q", "never"), day), s.Abort(t.Context(), "DAMAGE")))
		return func() {
			wantError(t, "Commit", errorOf(s.Commit(t.Context(), "DAMAGE")), braid.ErrNotFound)
			wantBodies(t, "the queue", s.Queue("u", "q"))
		}
	}},
}

func TestRepairLosesOnlyTheOwnRecordThatIsDamaged(t *testing.T) {
	t.Parallel()
	for name, c := range ownDamage {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				wantOthers := keepOwnRecords(s)
				then := c.write(t, s)
				wantEqual(t, "losses", s.repairAt(), []string{c.lost})
				s.wantSound()
				then()
				wantOthers("after the repair")
				s.compact()
				s.reopenFromLog()
				wantOthers("reclaimed and rebuilt")
				s.wantSound()
			})
		})
	}
}
