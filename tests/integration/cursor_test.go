package integration_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// timed returns n messages whose times are the minutes after noon.
func timed(n int) []braid.Message {
	messages := numbered(n)
	for i := range messages {
		messages[i].Time = minute(i)
	}
	return messages
}

func TestCursorMoves(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", timed(10)...)
		ctx, c := t.Context(), s.Queue("t", "q").Cursor("g")
		check(t, s.Queue("t", "q").DeleteBefore(ctx, 2))
		must(s.Queue("t", "q").DeleteAt(ctx, 6))(t)
		want := braid.CursorInfo{Group: "g", Topic: "t", Queue: "q", Offset: braid.Start, Lag: 7, LastTime: minute(9)}
		wantEqual(t, "before it exists", must(c.Info(ctx))(t), want)

		for _, step := range []struct {
			name   string
			move   func() error
			offset braid.Offset
			lag    int64
		}{
			{"Advance to 0, which makes it", func() error { return c.Advance(ctx, 0) }, 0, 7},
			{"Commit forward", func() error { return c.Commit(ctx, 7) }, 7, 3},
			{"Commit back", func() error { return c.Commit(ctx, 4) }, 4, 5},
			{"Advance back", func() error { return c.Advance(ctx, 3) }, 4, 5},
			{"Advance to Start", func() error { return c.Advance(ctx, braid.Start) }, 4, 5},
			{"Advance forward", func() error { return c.Advance(ctx, 5) }, 5, 4},
			{"Commit End", func() error { return c.Commit(ctx, braid.End) }, 10, 0},
			{"Commit Start", func() error { return c.Commit(ctx, braid.Start) }, 2, 7},
			{"CommitTime of a deleted message", func() error { return c.CommitTime(ctx, minute(6)) }, 7, 3},
			{"CommitTime before all", func() error { return c.CommitTime(ctx, time.Time{}) }, 2, 7},
			{"CommitTime after all", func() error { return c.CommitTime(ctx, lastInstant) }, 10, 0},
			{"Delete", func() error { return c.Delete(ctx) }, braid.Start, 7},
			{"Delete again", func() error { return c.Delete(ctx) }, braid.Start, 7},
			{"Advance after Delete", func() error { return c.Advance(ctx, 3) }, 3, 6},
		} {
			advance(time.Second)
			check(t, step.move())
			if step.offset == braid.Start {
				want.CommittedAt = time.Time{}
			} else if step.offset != want.Offset {
				want.CommittedAt = now()
			}
			want.Offset, want.Lag = step.offset, step.lag
			wantEqual(t, step.name, must(c.Info(ctx))(t), want)
		}
		s.throughout(func(when string, s *braid.Store) {
			wantEqual(t, when, must(s.Queue("t", "q").Cursor("g").Info(ctx))(t), want)
			wantCursor(t, "of another group", s.Queue("t", "q").Cursor("g2"), braid.Start)
		})
	})
}

func TestMovesThatAreRefusedOrChangeNothingWriteNothing(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.putBatch("t", "q", numbered(3)...)
	check(t, s.Queue("t", "q").Cursor("g").Commit(ctx, 2))
	s.wantNoWrite(func() {
		c := s.Queue("t", "q").Cursor("g")
		for _, bad := range []braid.Offset{4, -2, braid.NoOffset, braid.End - 1} {
			wantError(t, fmt.Sprint("Commit ", bad), c.Commit(ctx, bad), braid.ErrInvalid)
			wantError(t, fmt.Sprint("Advance ", bad), c.Advance(ctx, bad), braid.ErrInvalid)
		}
		check(t, errors.Join(c.Commit(ctx, 2), c.Advance(ctx, 1), s.Queue("t", "q").Cursor("other").Delete(ctx)))
		wantCursor(t, "in the end", c, 2)
	})
}

func TestConcurrentAdvancesKeepTheFurthest(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.putBatch("t", "q", numbered(64)...)
	c := s.Queue("t", "q").Cursor("g")
	var devices sync.WaitGroup
	for _, next := range seeded(1).Perm(60) {
		devices.Go(func() {
			err := c.Advance(t.Context(), braid.Offset(next))
			if info, infoErr := c.Info(t.Context()); err != nil || infoErr != nil || int(info.Offset) < next {
				t.Errorf("after Advance(%d), the cursor is at %d: %v, %v", next, info.Offset, err, infoErr)
			}
		})
	}
	devices.Wait()
	wantCursor(t, "in the end", c, 59)
}

func TestBatchMovesCursorsWithItsMessagesOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, durable), t.Context()
	s.putBatch("in", "q", numbered(3)...)
	in, out := s.Queue("in", "q").Cursor("g"), s.Queue("out", "q").Cursor("g")

	b := batchOf(t, "out", "q", "a", "b")
	check(t, errors.Join(b.CommitCursor(in, 2), b.AdvanceCursor(in, 1), b.CommitCursor(out, braid.End), b.Append("out", "q", text("c"))))
	wantEqual(t, "Len", b.Len(), 6)
	wantEqual(t, "receipts", len(must(s.Write(ctx, b))(t)), 3)

	for _, c := range []struct {
		name  string
		spoil func(*braid.Batch) error
		want  error
	}{
		{"a cursor past the end", func(b *braid.Batch) error { return b.CommitCursor(out, 5) }, braid.ErrInvalid},
		{"a negative offset", func(b *braid.Batch) error { return b.AdvanceCursor(out, -2) }, braid.ErrInvalid},
		{"a nil cursor", func(b *braid.Batch) error { return b.CommitCursor(nil, 0) }, braid.ErrInvalid},
		{"a bad group", func(b *braid.Batch) error { return b.CommitCursor(s.Queue("in", "q").Cursor(""), 0) }, braid.ErrInvalid},
		{"a conflict", func(b *braid.Batch) error { return b.Append("out", "q", text("x"), braid.ExpectNext(0)) }, braid.ErrConflict},
	} {
		b := batchOf(t, "out", "q", "never")
		check(t, b.CommitCursor(in, 3))
		check(t, apartFrom(c.want, c.spoil(b)))
		wantNothingStored(t, c.name, errorOf(s.Write(ctx, b)), c.want)
	}
	s.throughout(func(when string, s *braid.Store) {
		wantBodies(t, when, s.Queue("out", "q"), "a", "b", "c")
		wantCursor(t, when, s.Queue("in", "q").Cursor("g"), 2)
		wantCursor(t, "at End, "+when, s.Queue("out", "q").Cursor("g"), 2)
	})
}

func TestDeletingAQueueOrATopicDeletesItsCursors(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	for _, name := range [][2]string{{"t", "q"}, {"t", "q2"}, {"u", "q"}, {"u2", "q"}} {
		s.put(name[0], name[1], text("x"))
		check(t, s.Queue(name[0], name[1]).Cursor("g").Commit(ctx, 1))
	}
	check(t, s.Queue("t", "unused").Cursor("g").Commit(ctx, 0))
	check(t, s.Queue("u", "unused").Cursor("g").Commit(ctx, 0))
	s.reopen()
	check(t, errors.Join(s.Queue("t", "q").Delete(ctx), s.Queue("t", "unused").Delete(ctx), s.DeleteTopic(ctx, "u")))
	s.put("t", "q", text("in use again"))
	s.throughout(func(when string, s *braid.Store) {
		wantEqual(t, when, each(must(collect(s.Cursors(ctx, "", "")))(t), cursorName), []string{"t/q2/g", "u2/q/g"})
		wantCursor(t, when, s.Queue("t", "q").Cursor("g"), braid.Start)
	})
}

func TestCountIsOfSurvivors(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	m, messages := s.model("t", "q"), timed(700)
	for i := range messages {
		messages[i].Tag, messages[i].Key = []string{"", "mention", "other"}[i%3], []byte{'a' + byte(i%7)}
	}
	m.put(messages...)
	check(t, m.handle().DeleteBefore(ctx, 20))
	must(m.handle().DeleteKey(ctx, []byte("c")))(t)
	m.trim(20)
	m.remove(hasKey("c"))

	s.throughout(func(when string, s *braid.Store) {
		for _, from := range []braid.Offset{braid.Start, 0, 20, 23, 350, 699, 700, 701, braid.End} {
			rest := where(m.live(), func(r braid.Record) bool { return r.Offset >= from })
			mentions := len(where(rest, func(r braid.Record) bool { return r.Tag == "mention" }))
			for i, c := range []struct {
				filters []braid.Filter
				want    int
			}{
				{nil, len(rest)},
				{[]braid.Filter{braid.Limit(99)}, min(len(rest), 99)},
				{[]braid.Filter{braid.Limit(0)}, 0},
				{[]braid.Filter{braid.WithTag("mention")}, mentions},
				{[]braid.Filter{braid.WithTag("mention"), braid.Limit(99)}, min(mentions, 99)},
				{[]braid.Filter{braid.Since(minute(600))}, len(where(rest, func(r braid.Record) bool { return r.Offset >= 600 }))},
			} {
				got := must(s.Queue("t", "q").Count(ctx, from, c.filters...))(t)
				wantEqual(t, fmt.Sprintf("%s: case %d from %d", when, i, from), int(got), c.want)
			}
		}
		wantEqual(t, "an unused queue", must(s.Queue("t", "unused").Count(ctx, braid.Start))(t), 0)
	})
}

func TestCursorFollowCommitsWhatTheLoopHasPassed(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	all := s.putBatch("t", "q", numbered(600)...)
	c := s.Queue("t", "q").Cursor("g")
	for r, err := range c.Follow(ctx) {
		check(t, err)
		at := max(must(c.Info(ctx))(t).Offset, 0)
		if at > r.Offset || r.Offset-at >= 256 {
			t.Fatalf("the cursor is at %d while the loop has %d", at, r.Offset)
		}
		if r.Offset == 550 {
			break
		}
	}
	wantCursor(t, "after a break", c, 550)
	wantRecords(t, "the next loop", must(collect(c.Follow(ctx, braid.Limit(10))))(t), all[550:560])
	wantCursor(t, "after a limit", c, 560)

	stopping, stop := context.WithCancel(ctx)
	defer stop()
	next := braid.Offset(0)
	for r, err := range c.Follow(stopping) {
		if stop(); err == nil {
			next = r.Offset + 1
		}
		check(t, apartFrom(context.Canceled, err))
	}
	wantCursor(t, "after its context has ended", c, next)

	check(t, s.Queue("t", "q").DeleteBefore(ctx, 599))
	wantError(t, "a cursor that has been trimmed past", errorOf(collect(c.Follow(ctx))), braid.ErrTrimmed)
	wantRecords(t, "a new cursor", must(collect(s.Queue("t", "q").Cursor("new").Follow(ctx, braid.Limit(1))))(t), all[599:])
}

func TestCursorFollowCommitsBeforeItWaits(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		history := s.putBatch("t", "q", numbered(3)...)
		f := startFollower(s.Queue("t", "q").Cursor("g").Follow(t.Context()))
		f.wantNext(t, "history", history...)
		wantCursor(t, "after history", s.Queue("t", "q").Cursor("g"), 3)
		f.wantNext(t, "live", s.put("t", "q", text("live")))
		s.reopen()
		f.wantEnded(t, "after Close", braid.ErrClosed)
		wantCursor(t, "after Close", s.Queue("t", "q").Cursor("g"), 4)
	})
}
