package integration_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestABatchDeletesAndAppendsAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		byAnn := braid.Message{LookupKeys: [][]byte{[]byte("ann")}, Body: []byte("by ann")}
		s.putBatch("t", "q", text("by offset"), keyed("k", "by key"), byAnn, text("stays"))
		s.put("t", "room", text("with its queue"))
		s.put("t.other", "q", keyed("j", "in a scope"))
		s.put("u", "q", keyed("j", "outside it"))
		check(t, s.Queue("t", "room").Cursor("g").Commit(t.Context(), 0))
		cancelled := s.send("t", "q", text("cancelled"), after(100*day))
		s.send("t", "q", keyed("k", "scheduled, by key"), after(100*day))

		var b braid.Batch
		check(t, errors.Join(
			b.Append("t", "q", keyed("k", "before the deletion")),
			b.Append("t", "room", text("before the deletion")),
			b.DeleteAt("t", "q", 0),
			b.DeleteKey("t", "q", []byte("k")),
			b.DeleteLookupKey("t", "q", []byte("ann")),
			b.DeleteKeyIn(s.TopicPrefix("t"), []byte("j")),
			b.DeleteQueue("t", "room"),
			b.CancelScheduled(cancelled.ID()),
			b.Append("t", "q", keyed("k", "after it")),
			b.Append("t", "room", text("after it")),
			b.Append("t", "q", text("rescheduled"), after(200*day)),
		))
		wantEqual(t, "receipts", len(must(s.Write(t.Context(), &b))(t)), 5)
		s.throughout(func(when string, s *braid.Store) {
			wantBodies(t, when, s.Queue("t", "q"), "stays", "after it")
			wantBodies(t, when+", the room", s.Queue("t", "room"), "after it")
			wantBodies(t, when+", in the scope", s.Queue("t.other", "q"))
			wantBodies(t, when+", outside it", s.Queue("u", "q"), "outside it")
			wantScheduled(t, when, s, "rescheduled")
			wantEqual(t, when+", cursors", must(collect(s.Cursors(t.Context(), "", "")))(t), nil)
		})
	})
}

func TestARefusedBatchDeletesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("t", "q", keyed("k", "stays"))
		released := s.send("t", "other", text("released"), after(time.Second))
		advance(time.Minute)
		deleting := func() *braid.Batch {
			b := new(braid.Batch)
			check(t, b.DeleteKey("t", "q", []byte("k")))
			return b
		}
		s.wantNoWrite(func() {
			b := deleting()
			check(t, b.Append("t", "q", text("x"), braid.ExpectNext(7)))
			wantNothingStored(t, "a failed condition", errorOf(s.Write(ctx, b)), braid.ErrConflict)

			b = deleting()
			check(t, b.CancelScheduled(released.ID()))
			wantNothingStored(t, "a cancellation that comes too late", errorOf(s.Write(ctx, b)), braid.ErrNotFound)

			b = deleting()
			wantError(t, "a bad offset", b.DeleteAt("t", "q", braid.End), braid.ErrInvalid)
			wantNothingStored(t, "the batch with it", errorOf(s.Write(ctx, b)), braid.ErrInvalid)

			wantNothingStored(t, "a transaction", s.Prepare(ctx, "tx", deleting(), time.Hour), braid.ErrInvalid)
		})
		wantBodies(t, "afterwards", s.Queue("t", "q"), "stays")
	})
}

func TestARepeatedBatchDeletesOnce(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.put("t", "q", keyed("k", "old"))
	scheduled := s.send("t", "q", text("later"), after(time.Hour))
	var b braid.Batch
	check(t, errors.Join(b.SetDedupeKey("edit"), b.DeleteKey("t", "q", []byte("k")), b.CancelScheduled(scheduled.ID()),
		b.Append("t", "q", keyed("k", "new"))))
	first := must(s.Write(ctx, &b))(t)
	wantEqual(t, "the retry", must(s.Write(ctx, &b))(t), each(first, duplicate))
	wantBodies(t, "afterwards", s.Queue("t", "q"), "new")
}

func TestConditionsOnAKey(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		try := func(m braid.Message, condition braid.AppendOption) error {
			return errorOf(s.Queue("t", "q").Append(ctx, m, condition))
		}
		s.put("t", "other", keyed("k", "of another queue"))
		wantNothingStored(t, "an edit of nothing", try(keyed("k", "x"), braid.ExpectLatest(0)), braid.ErrConflict)
		check(t, try(keyed("k", "0"), braid.ExpectAbsent()))
		s.afterEachRestart(func(when string) {
			wantError(t, when+": a second insert", try(keyed("k", "x"), braid.ExpectAbsent()), braid.ErrConflict, "offset 0")
		})
		check(t, try(keyed("k", "1"), braid.ExpectLatest(0)))
		wantError(t, "an outdated edit", try(keyed("k", "x"), braid.ExpectLatest(0)), braid.ErrConflict, "offset 1, not 0")
		check(t, try(tombstone("k"), braid.ExpectLatest(1)))
		check(t, try(keyed("k", "3"), braid.ExpectAbsent()))
		must(s.Queue("t", "q").DeleteKey(ctx, []byte("k")))(t)
		wantError(t, "an edit after a deletion", try(keyed("k", "x"), braid.ExpectLatest(3)), braid.ErrConflict)
		check(t, try(expiring("k", "4", time.Millisecond), braid.ExpectAbsent()))
		time.Sleep(time.Millisecond)
		wantError(t, "an edit after an expiry", try(keyed("k", "x"), braid.ExpectLatest(4)), braid.ErrConflict)
		wantError(t, "no key", try(text("x"), braid.ExpectAbsent()), braid.ErrInvalid)

		var b braid.Batch
		check(t, errors.Join(b.Append("t", "q", keyed("j", "x"), braid.ExpectAbsent()), b.Append("t", "q", keyed("j", "y"), braid.ExpectAbsent())))
		wantNothingStored(t, "two inserts in a batch", errorOf(s.Write(ctx, &b)), braid.ErrConflict)
	})
}

func TestAnEditInARaceWithADeletionBringsNothingBack(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		q := s.Queue("t", "q")
		for round := range 60 {
			key := strconv.Itoa(round)
			latest := s.put("t", "q", keyed(key, "text")).Offset
			var editing sync.WaitGroup
			editing.Go(func() {
				for range 50 {
					r, err := q.Append(ctx, keyed(key, "edit"), braid.ExpectLatest(latest))
					if err != nil {
						wantError(t, "the edit", err, braid.ErrConflict)
						return
					}
					latest = r.Offset
				}
			})
			var b braid.Batch
			if round%2 == 0 {
				check(t, b.DeleteKey("t", "q", []byte(key)))
				must(s.Write(ctx, &b))(t)
			} else {
				must(q.DeleteKey(ctx, []byte(key)))(t)
			}
			editing.Wait()
			wantBodies(t, "round "+key, q)
		}
	})
}

func TestOneOfManyInsertsAtOnceWins(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	const keys = 30
	var inserting sync.WaitGroup
	for range 8 {
		inserting.Go(func() {
			for i := range keys {
				_, err := s.Queue("t", "q").Append(t.Context(), keyed(strconv.Itoa(i), "x"), braid.ExpectAbsent())
				if apartFrom(braid.ErrConflict, err) != nil {
					t.Error(err)
				}
			}
		})
	}
	inserting.Wait()
	wantEqual(t, "messages", len(readAll(t, s.Queue("t", "q"))), keys)
}

func TestAReleasedMessageIsFoundByItsScheduledID(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("t", "q", text("first"))
		id := s.send("t", "q", text("scheduled"), after(time.Minute)).ID()
		cancelled := s.send("t", "q", text("cancelled"), after(time.Minute)).ID()
		check(t, s.CancelScheduled(ctx, cancelled))
		wantError(t, "before its release", errorOf(s.Get(ctx, id)), braid.ErrNotFound, "still scheduled")
		advance(time.Hour)
		released := readAll(t, s.Queue("t", "q"))[1]
		s.throughout(func(when string, s *braid.Store) {
			wantEqual(t, when, must(s.Get(ctx, id))(t), released)
			wantError(t, when+", cancelled", errorOf(s.Get(ctx, cancelled)), braid.ErrNotFound)
		})
		must(s.Queue("t", "q").DeleteAt(ctx, 1))(t)
		wantError(t, "deleted", errorOf(s.Get(ctx, id)), braid.ErrNotFound)
	})
}

func TestABatchWhoseRetryWouldDeleteItsOwnMessageIsRefused(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.put("t", "q", keyed("k", "old"))
	var b braid.Batch
	check(t, errors.Join(b.DeleteKey("t", "q", []byte("k")), b.Append("t", "q", keyed("k", "new"), braid.DedupeKey("edit"))))
	err := errorOf(s.Write(t.Context(), &b))
	wantError(t, "with a key for the message alone", err, braid.ErrInvalid, "SetDedupeKey")
	wantBodies(t, "after that", s.Queue("t", "q"), "old")
	b.Reset()
	check(t, errors.Join(b.SetDedupeKey("edit"), b.DeleteKey("t", "q", []byte("k")), b.Append("t", "q", keyed("k", "new"))))
	for range 2 {
		must(s.Write(t.Context(), &b))(t)
		wantBodies(t, "with a key for the batch", s.Queue("t", "q"), "new")
	}
}

func TestADuplicateBatchDeletesNoDeadLetter(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		var b braid.Batch
		check(t, errors.Join(b.SetDedupeKey("once"), b.DeleteKey("t", "q", []byte("k"))))
		must(s.Write(t.Context(), &b))(t)
		s.put("t", "q", keyed("k", "later"))
		startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
			return braid.ErrPermanent
		}).stop()
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), braid.End))
		must(s.Write(t.Context(), &b))(t)
		wantBodies(t, "the dead letters", s.Queue("g.dead-letters", "q"), "later")
	})
}

func TestReadersInARaceWithABatchSeeAllOfIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		s.configure("chat", "cleanup.policy", "compact")
		s.join("bob", "a")
		q, m := s.Queue("chat", "a"), keyed("k", "x")
		var b braid.Batch
		check(t, errors.Join(b.DeleteKey("chat", "a", m.Key), b.Append("chat", "a", m)))
		must(s.Write(ctx, &b))(t)
		written := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 300 && err == nil; i++ {
				_, err = s.Write(ctx, &b)
			}
			written <- err
		}()
		for len(written) == 0 && !t.Failed() {
			wantInbox(t, "the inbox", s.Store, nil, "a 1 x")
			wantEqual(t, "Before", len(must(q.Before(ctx, braid.End, 5))(t)), 1)
			wantEqual(t, "After", len(must(q.After(ctx, braid.Start, 5))(t)), 1)
			wantEqual(t, "Read", len(readAll(t, q)), 1)
			wantEqual(t, "Read since a time", len(must(collect(q.Read(ctx, braid.Start, braid.Since(time.Unix(1, 0)))))(t)), 1)
			wantEqual(t, "Keys", len(must(collect(q.Keys(ctx)))(t)), 1)
			wantEqual(t, "Lookup", len(must(collect(q.Lookup(ctx, m.Key)))(t)), 1)
		}
		check(t, <-written)
	})
}

func TestAConditionSeesTheBatchsVersionBehindAnExpiredOne(t *testing.T) {
	t.Parallel()
	s, expired := newStore(t, async), keyed("k", "expired")
	expired.ExpiresAt = time.Now().Add(-time.Hour)
	write := func(condition braid.AppendOption) error {
		var b braid.Batch
		check(t, b.Append("t", "q", keyed("k", "first")))
		check(t, b.Append("t", "q", expired))
		check(t, b.Append("t", "q", keyed("k", "last"), condition))
		return errorOf(s.Write(t.Context(), &b))
	}
	wantError(t, "ExpectAbsent", write(braid.ExpectAbsent()), braid.ErrConflict, "offset 0")
	check(t, write(braid.ExpectLatest(0)))
}
