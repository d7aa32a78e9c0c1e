package braid_test

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestDuplicateGetsTheFirstReceiptAndWritesNothing(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		key := braid.DedupeKey("m-1")
		s.put("t", "q", text("before"))
		first := s.send("t", "q", text("first"), key)
		wantEqual(t, "the first is a duplicate", first.Duplicate, false)
		s.afterEachRestart(func(when string) {
			advance(time.Minute)
			before := s.stats().Written
			again := s.send("t", "q", text("not compared"), key)
			wantEqual(t, when, again, duplicate(first))
			wantEqual(t, when+": the ID", again.ID(), first.ID())
			wantEqual(t, when+": the end of the log", s.stats().Written, before)
		})
		wantBodies(t, "the queue", s.Queue("t", "q"), "before", "first")
	})
}

func TestWhatADedupeKeyCovers(t *testing.T) {
	s := newStore(t, async)
	key, longest := braid.DedupeKey("key"), braid.DedupeKey(strings.Repeat("x", maxKeyBytes))
	for i, c := range []struct {
		topic, queue string
		options      []braid.AppendOption
		duplicate    bool
	}{
		{"t", "q", []braid.AppendOption{key}, false},
		{"t", "q2", []braid.AppendOption{key}, false},
		{"t2", "q", []braid.AppendOption{key}, false},
		{"t", "qk", []braid.AppendOption{braid.DedupeKey("ey")}, false},
		{"t", "q", []braid.AppendOption{braid.DedupeKey("")}, false},
		{"t", "q", []braid.AppendOption{key, braid.DedupeKey("")}, false},
		{"t", "q", []braid.AppendOption{braid.DedupeKey("earlier"), key, {}}, true},
		{"t", "q", []braid.AppendOption{longest}, false},
		{"t", "q", []braid.AppendOption{longest}, true},
	} {
		wantEqual(t, "case "+strconv.Itoa(i), s.send(c.topic, c.queue, text("x"), c.options...).Duplicate, c.duplicate)
	}
	tooLong, b := strings.Repeat("x", maxKeyBytes+1), new(braid.Batch)
	wantError(t, "Append", errorOf(s.Queue("t", "q").Append(t.Context(), text("x"), braid.DedupeKey(tooLong))), braid.ErrTooLarge)
	wantError(t, "SetDedupeKey", b.SetDedupeKey(tooLong), braid.ErrTooLarge)
	wantError(t, "Write", errorOf(s.Write(t.Context(), b)), braid.ErrTooLarge)
}

func TestDedupeWindowCountsFromTheFirstAppend(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("short", "dedupe.window.ms", ms(time.Minute))
		for topic, window := range map[string]time.Duration{"default": day, "short": time.Minute} {
			for round := range 2 {
				first := s.send(topic, "q", text("x"), braid.DedupeKey("key"))
				wantEqual(t, topic+": a new window", [2]any{first.Duplicate, int(first.Offset)}, [2]any{false, round})
				advance(window - 1)
				s.compact()
				s.reopen()
				wantEqual(t, topic+": at the last instant", s.send(topic, "q", text("x"), braid.DedupeKey("key")), duplicate(first))
				advance(1)
			}
		}
		s.configure("off", "dedupe.window.ms", "0")
		for range 2 {
			wantEqual(t, "with no window", s.send("off", "q", text("x"), braid.DedupeKey("key")).Duplicate, false)
		}
		advance(2 * day)
		s.compact()
		wantEqual(t, "bytes of receipts once every window has passed", s.usage("").Bytes, 0)
		s.wantSound()
	})
}

func TestDedupeOutlivesTheMessage(t *testing.T) {
	s, ctx, key := newStore(t, async), t.Context(), braid.DedupeKey("SECRET dedupe key")
	s.configure("compacted", "cleanup.policy", "compact")
	firsts := map[string]braid.Receipt{}
	for _, topic := range []string{"offset", "start", "queue", "topic", "compacted"} {
		firsts[topic] = s.send(topic, "q", braid.Message{Key: []byte("k"), Body: []byte("SECRET")}, key)
	}
	s.put("compacted", "q", keyed("k", "newer"))
	check(t, errors.Join(errorOf(s.Queue("offset", "q").DeleteAt(ctx, 0)), s.Queue("start", "q").DeleteBefore(ctx, braid.End),
		s.Queue("queue", "q").Delete(ctx), s.DeleteTopic(ctx, "topic"), s.Erase(ctx)))
	s.wantNoSecret()
	s.afterEachRestart(func(when string) {
		for topic, first := range firsts {
			wantEqual(t, when+": "+topic, s.send(topic, "q", keyed("k", "again"), key), duplicate(first))
			wantError(t, when+": Get", errorOf(s.Get(ctx, first.ID())), braid.ErrNotFound)
		}
	})
}

func TestBatchIsStoredWithoutItsDuplicates(t *testing.T) {
	s := newStore(t, async)
	old := s.send("t", "q", text("old"), braid.DedupeKey("old"))
	var b braid.Batch
	for _, key := range []string{"new", "old", "new", "last"} {
		check(t, b.Append("t", "q", text(key), braid.DedupeKey(key)))
	}
	got := must(s.Write(t.Context(), &b))(t)
	wantEqual(t, "offsets", each(got, func(r braid.Receipt) braid.Offset { return r.Offset }), []braid.Offset{1, 0, 1, 2})
	wantEqual(t, "the duplicates", got[1:3], []braid.Receipt{duplicate(old), duplicate(got[0])})
	wantEqual(t, "the batch again", must(s.Write(t.Context(), &b))(t), each(got, duplicate))
	wantBodies(t, "the queue", s.Queue("t", "q"), "old", "new", "last")
}

func TestBatchKeyCoversAllOfIt(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.configure("", "dedupe.window.ms", ms(time.Hour))
		s.configure("t", "dedupe.window.ms", "1") // which plays no part
		s.send("u", "q", text("old"), braid.DedupeKey("key"))
		advance(time.Second)
		b := batchOf(t, "t", "q", "a", "b")
		check(t, errors.Join(
			b.SetDedupeKey("key"),
			b.Append("u", "q", text("old"), braid.DedupeKey("key")),
			b.Append("u", "q", text("c"), braid.ExpectNext(1)),
			b.Append("u", "q", text("later"), braid.DeliverAt(now().Add(day))),
			b.CommitCursor(s.Queue("t", "q").Cursor("g"), 1),
		))
		first := must(s.Write(ctx, b))(t)
		check(t, s.Queue("t", "q").Cursor("g").Commit(ctx, 2))
		other := batchOf(t, "t", "q", "other")
		check(t, other.SetDedupeKey("key"))

		advance(time.Hour - 1)
		s.afterEachRestart(func(when string) {
			wantEqual(t, when, must(s.Write(ctx, b))(t), each(first, duplicate))
			wantEqual(t, when+": another batch", must(s.Write(ctx, other))(t), each(first, duplicate))
			wantCursor(t, when, s.Queue("t", "q").Cursor("g"), 2)
			wantEqual(t, when+": scheduled", len(must(collect(s.Scheduled(ctx, "")))(t)), 1)
		})
		advance(1)
		must(s.Write(ctx, other))(t)
		other.Reset()
		check(t, other.Append("t", "q", text("with no key")))
		must(s.Write(ctx, other))(t)
		wantBodies(t, "the queue", s.Queue("t", "q"), "a", "b", "other", "with no key")
	})
}

func TestExpectNext(t *testing.T) {
	s, ctx := newStore(t, durable), t.Context()
	q, key := s.Queue("t", "q"), braid.DedupeKey("key")
	wantNothingStored(t, "too high", errorOf(q.Append(ctx, text("x"), braid.ExpectNext(1), key)), braid.ErrConflict)
	first := s.send("t", "q", text("a"), braid.ExpectNext(0), key)
	wantEqual(t, "a key that a conflict had", first.Duplicate, false)
	wantEqual(t, "a retry", s.send("t", "q", text("a"), braid.ExpectNext(0), key), duplicate(first))
	wantNothingStored(t, "too low", errorOf(q.Append(ctx, text("x"), braid.ExpectNext(0))), braid.ErrConflict)
	for _, bad := range []braid.Offset{braid.Start, braid.End, braid.NoOffset} {
		wantError(t, "no offset", errorOf(q.Append(ctx, text("x"), braid.ExpectNext(bad))), braid.ErrInvalid)
	}
	wantError(t, "scheduled", errorOf(q.Append(ctx, text("x"), braid.ExpectNext(1), braid.DeliverAt(noon))), braid.ErrInvalid)

	b := batchOf(t, "t", "q", "b")
	check(t, b.Append("t", "q", text("c"), braid.ExpectNext(2)))
	must(s.Write(ctx, b))(t)
	wantNothingStored(t, "the batch again", errorOf(s.Write(ctx, b)), braid.ErrConflict)
	wantBodies(t, "the queue", q, "a", "b", "c")

	check(t, q.Delete(ctx))
	wantError(t, "0 in a deleted queue", errorOf(q.Append(ctx, text("x"), braid.ExpectNext(0))), braid.ErrConflict)
	wantEqual(t, "its next offset", s.send("t", "q", text("d"), braid.ExpectNext(3)).Offset, 3)
}

func TestOneOfManyRacingAppendsWins(t *testing.T) {
	const racers, rounds = 8, 20
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		var running sync.WaitGroup
		for range racers {
			running.Go(func() {
				for i := range rounds {
					m, expect := text(strconv.Itoa(i)), braid.ExpectNext(braid.Offset(i))
					r, err := s.Queue("t", "keyed").Append(ctx, m, braid.DedupeKey(string(m.Body)), expect)
					if err == nil { // a duplicate is acknowledged no sooner than its original
						_, err = s.Get(ctx, r.ID())
					}
					err = errors.Join(err, apartFrom(braid.ErrConflict, errorOf(s.Queue("t", "plain").Append(ctx, m, expect))))
					if err != nil || int(r.Offset) != i {
						t.Errorf("round %d: offset %d, %v", i, r.Offset, err)
					}
				}
			})
		}
		running.Wait()
		want := each(numbered(rounds), func(m braid.Message) string { return string(m.Body) })
		wantBodies(t, "with a key", s.Queue("t", "keyed"), want...)
		wantBodies(t, "with a condition alone", s.Queue("t", "plain"), want...)
	})
}
