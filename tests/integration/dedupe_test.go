package integration_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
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
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
	s, ctx, key := newStore(t, async), t.Context(), braid.DedupeKey("SECRET dedupe key")
	s.configure("compacted", "cleanup.policy", "compact")
	firsts := map[string]braid.Receipt{}
	for _, topic := range []string{"offset", "start", "queue", "compacted"} {
		firsts[topic] = s.send(topic, "q", braid.Message{Key: []byte("k"), Body: []byte("SECRET")}, key)
	}
	s.put("compacted", "q", keyed("k", "newer"))
	check(t, errors.Join(errorOf(s.Queue("offset", "q").DeleteAt(ctx, 0)), s.Queue("start", "q").DeleteBefore(ctx, braid.End),
		s.Queue("queue", "q").Delete(ctx), s.Erase(ctx)))
	s.wantNoSecret()
	s.afterEachRestart(func(when string) {
		for topic, first := range firsts {
			wantEqual(t, when+": "+topic, s.send(topic, "q", keyed("k", "again"), key), duplicate(first))
			wantError(t, when+": Get", errorOf(s.Get(ctx, first.ID())), braid.ErrNotFound)
		}
	})
}

func TestBatchIsStoredWithoutItsDuplicates(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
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

// wantNoReceiptWith checks that no record of receipts in the log, live or dead, holds some text.
func (s *testStore) wantNoReceiptWith(text string) {
	s.t.Helper()
	check(s.t, s.Close())
	visitor := commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			isReceipt := r.Kind == commitlog.KindReceipt || r.Kind == commitlog.KindCommit
			if isReceipt && strings.Contains(string(r.Queue)+string(r.Body), text) {
				s.t.Errorf("a record in %q holds %q", r.Queue, r.Body)
			}
			return nil
		},
		Flaw: func(commitlog.Flaw) error { return errors.New("the log has a flaw") },
	}
	for _, entry := range must(os.ReadDir(filepath.Join(s.dir, commitlog.Dir)))(s.t) {
		if commitlog.IsSegmentName(entry.Name()) {
			check(s.t, commitlog.WalkFile(vfs.OS{}, filepath.Join(s.dir, commitlog.Dir, entry.Name()), visitor))
		}
	}
	s.reopen()
}

// keyedBatch returns a batch with a dedupe key, and a message for each pair of a topic and a queue.
func keyedBatch(t *testing.T, key string, names ...string) *braid.Batch {
	t.Helper()
	b := new(braid.Batch)
	for pair := range slices.Chunk(names, 2) {
		check(t, b.Append(pair[0], pair[1], text(key)))
	}
	check(t, b.SetDedupeKey(key))
	return b
}

func areDuplicates(receipts []braid.Receipt) []bool {
	return each(receipts, func(r braid.Receipt) bool { return r.Duplicate })
}

func TestDeleteTopicForgetsItsDedupeKeys(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]func(*testStore){
		"at once": func(*testStore) {},
		"after its queues have been erased": func(s *testStore) {
			check(s.t, errors.Join(s.Queue("t", "q").Delete(s.t.Context()), s.Erase(s.t.Context())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx, key := newStore(t, async), t.Context(), braid.DedupeKey("single")
			whole, mixed, other := keyedBatch(t, "whole", "t", "q"), keyedBatch(t, "mixed", "u", "q", "t", "q"), keyedBatch(t, "other", "u", "q")
			sendAll := func() (duplicates []bool) {
				receipts := []braid.Receipt{s.send("t", "q", text("single"), key), s.send("u", "q", text("single"), key)}
				for _, b := range []*braid.Batch{whole, mixed, other} {
					receipts = append(receipts, must(s.Write(ctx, b))(t)...)
				}
				return areDuplicates(receipts)
			}
			sendAll()
			first(s)
			check(t, s.DeleteTopic(ctx, "t"))
			s.reopenFromLog()
			wantEqual(t, "duplicates", sendAll(), []bool{false, true, false, true, false, true})
			s.afterEachRestart(func(when string) {
				wantEqual(t, "duplicates "+when, sendAll(), slices.Repeat([]bool{true}, 6))
				wantBodies(t, "the deleted topic "+when, s.Queue("t", "q"), "single", "whole", "mixed")
				wantBodies(t, "the other "+when, s.Queue("u", "q"), "single", "mixed", "other")
			})
		})
	}
}

func TestErasureTakesDeletedNamesOutOfReceipts(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, key := t.Context(), braid.DedupeKey("k")
		s.configure("", "dedupe.window.ms", ms(time.Hour))
		single := s.send("t", "PRIVATE queue", text("x"), key)
		scheduled := s.send("t", "PRIVATE and only scheduled", text("x"), key, after(day))
		waiting := s.send("t", "waiting", text("x"), key, after(day))
		s.send("PRIVATE topic", "q", text("x"), key)
		batch := keyedBatch(t, "batch", "t", "q", "t", "PRIVATE queue", "t", "q")
		written := must(s.Write(ctx, batch))(t)
		check(t, s.Prepare(ctx, "tx", batchOf(t, "PRIVATE topic", "q", "x"), day))
		must(s.Commit(ctx, "tx"))(t)

		advance(time.Hour - 1)
		check(t, errors.Join(s.Queue("t", "PRIVATE queue").Delete(ctx), s.Queue("t", "PRIVATE and only scheduled").Delete(ctx),
			s.DeleteTopic(ctx, "PRIVATE topic"), s.Erase(ctx)))
		s.wantNoReceiptWith("PRIVATE")
		gone := braid.Receipt{Offset: braid.NoOffset, StoredAt: single.StoredAt, Duplicate: true, Deleted: true}
		s.afterEachRestart(func(when string) {
			for _, first := range []braid.Receipt{single, scheduled, waiting} {
				wantEqual(t, "a message "+when, s.send("t", first.Queue, text("again"), key), duplicate(first))
			}
			wantEqual(t, "the batch "+when, must(s.Write(ctx, batch))(t), []braid.Receipt{duplicate(written[0]), gone, duplicate(written[2])})
			wantEqual(t, "the commit "+when, must(s.Commit(ctx, "tx"))(t), []braid.Receipt{gone})
		})
		advance(1)
		wantEqual(t, "a duplicate after the first window", s.send("t", "PRIVATE queue", text("x"), key).Duplicate, false)
	})
}

func TestErasureReplacesMoreReceiptsThanABatchTakes(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	var b braid.Batch
	for i := range 2500 {
		check(t, b.Append("t", "PRIVATE", text("x"), braid.DedupeKey(strconv.Itoa(i))))
	}
	first := must(s.Write(ctx, &b))(t)
	check(t, errors.Join(s.Queue("t", "PRIVATE").Delete(ctx), s.Erase(ctx)))
	s.wantNoReceiptWith("PRIVATE")
	wantEqual(t, "the receipts", must(s.Write(ctx, &b))(t), each(first, duplicate))
	check(t, s.DeleteTopic(ctx, "t"))
	wantEqual(t, "any duplicate after DeleteTopic", slices.Contains(areDuplicates(must(s.Write(ctx, &b))(t)), true), false)
}
