package integration_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// prepare opens a transaction of one message for t/q, whose body is the transaction's name.
func (s *testStore) prepare(name string, timeout time.Duration) {
	s.t.Helper()
	check(s.t, s.Prepare(s.t.Context(), name, batchOf(s.t, "t", "q", name), timeout))
}

func wantOpen(t *testing.T, what string, s *braid.Store, want ...string) {
	t.Helper()
	open := must(collect(s.Transactions(t.Context(), "")))(t)
	wantEqual(t, "open "+what, each(open, func(tx braid.Transaction) string { return tx.Name }), want)
}

func TestPreparedBatchIsUnseenUntilItCommits(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx, b := t.Context(), new(braid.Batch)
		check(t, errors.Join(b.Append("t", "q", fullMessage("a")), b.Append("u", "q", tombstone("k")),
			b.CommitCursor(s.Queue("t", "q").Cursor("g"), braid.End), s.Prepare(ctx, "tx", b, time.Hour)))
		check(t, errors.Join(s.Prepare(ctx, "aborted", b, time.Hour), s.Abort(ctx, "aborted")))
		want := []braid.Transaction{{Name: "tx", Messages: 2, PreparedAt: now(), Deadline: now().Add(time.Hour)}}
		advance(time.Minute)
		s.throughout(func(when string, s *braid.Store) {
			wantNothingToRead(t, when, s)
			wantEqual(t, when+": Transactions", must(collect(s.Transactions(ctx, "")))(t), want)
		})

		f := startFollower(s.Queue("t", "q").Follow(ctx, braid.Start))
		other := s.put("t", "q", text("not held up"))
		f.wantNext(t, "beside the transaction", other)
		receipts := must(s.Commit(ctx, "tx"))(t)
		a, gone := recordOf(fullMessage("a"), receipts[0]), recordOf(tombstone("k"), receipts[1])
		wantEqual(t, "the stored time", a.StoredAt, now())
		f.wantNext(t, "at the commit", a)
		s.throughout(func(when string, s *braid.Store) {
			wantRecords(t, when, readAll(t, s.Queue("t", "q")), []braid.Record{other, a})
			wantRecords(t, when, readAll(t, s.Queue("u", "q")), []braid.Record{gone})
			wantCursor(t, when, s.Queue("t", "q").Cursor("g"), 2)
			wantOpen(t, when, s)
		})
	})
}

func TestTransactionStepsRepeatOrConflict(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, b := t.Context(), batchOf(t, "t", "q", "never")
		s.prepare("open", 9*day)
		s.prepare("committed", time.Hour)
		s.prepare("aborted", time.Hour)
		first := must(s.Commit(ctx, "committed"))(t)
		check(t, s.Abort(ctx, "aborted"))

		advance(day - 1)
		s.afterEachRestart(func(when string) {
			wantEqual(t, when+": Commit again", must(s.Commit(ctx, "committed"))(t), each(first, duplicate))
			check(t, s.Abort(ctx, "aborted"))
			wantError(t, when+": Abort after Commit", s.Abort(ctx, "committed"), braid.ErrConflict)
			wantError(t, when+": Commit after Abort", errorOf(s.Commit(ctx, "aborted")), braid.ErrConflict)
			wantError(t, when+": Prepare after Commit", s.Prepare(ctx, "committed", b, day), braid.ErrConflict)
			wantError(t, when+": Prepare while open", s.Prepare(ctx, "open", b, day), braid.ErrConflict)
			wantError(t, when+": Commit of none", errorOf(s.Commit(ctx, "unknown")), braid.ErrNotFound)
			wantError(t, when+": Abort of none", s.Abort(ctx, "unknown"), braid.ErrNotFound)
		})
		s.prepare("aborted", time.Hour)
		wantEqual(t, "a second try under one name", must(s.Commit(ctx, "aborted"))(t)[0].Duplicate, false)
		wantError(t, "Abort after that", s.Abort(ctx, "aborted"), braid.ErrConflict)

		advance(1)
		wantError(t, "Commit after the window", errorOf(s.Commit(ctx, "committed")), braid.ErrNotFound)
		s.prepare("committed", time.Hour)
		must(s.Commit(ctx, "open"))(t)
		wantBodies(t, "the queue", s.Queue("t", "q"), "committed", "aborted", "open")
	})
}

func TestPrepareRefusesWhatCouldFailAtTheCommit(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	var conditional, withKey, spoilt braid.Batch
	check(t, errors.Join(conditional.Append("t", "q", text("x"), braid.ExpectNext(0)), withKey.SetDedupeKey("key")))
	wantError(t, "Batch.Append", spoilt.Append("", "q", text("x")), braid.ErrInvalid)
	s.wantNoWrite(func() {
		for what, b := range map[string]*braid.Batch{"a condition": &conditional, "a key": &withKey, "a part missing": &spoilt, "nil": nil} {
			wantError(t, what, s.Prepare(ctx, "tx", b, time.Hour), braid.ErrInvalid)
		}
		for _, timeout := range []time.Duration{0, -1} {
			wantError(t, "no timeout", s.Prepare(ctx, "tx", new(braid.Batch), timeout), braid.ErrInvalid)
		}
	})
}

func TestTermsOfPreparedMessagesApplyAtTheCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, b, c := t.Context(), new(braid.Batch), s.Queue("t", "q").Cursor("g")
		check(t, errors.Join(b.Append("t", "q", text("prepared"), braid.DedupeKey("key")), b.AdvanceCursor(c, 0),
			b.Append("t", "q", text("scheduled"), after(time.Hour)), b.Append("t", "q", text("cancelled"), after(time.Hour)),
			s.Prepare(ctx, "tx", b, day)))
		wantScheduled(t, "before the commit", s.Store)
		first := s.send("t", "q", text("direct"), braid.DedupeKey("key"))
		check(t, c.Commit(ctx, 1))

		receipts := must(s.Commit(ctx, "tx"))(t)
		wantEqual(t, "the duplicate", receipts[0], duplicate(first))
		wantEqual(t, "Commit again", must(s.Commit(ctx, "tx"))(t), each(receipts, duplicate))
		check(t, s.CancelScheduled(ctx, receipts[2].ID()))
		advance(time.Hour)
		wantBodies(t, "the queue", s.Queue("t", "q"), "direct", "scheduled")
		wantCursor(t, "that was further", c, 1)
	})
}

func TestTransactionsAreListedByDeadlineAndTimeOut(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.prepare("for ever", math.MaxInt64)
		s.prepare("third", 3*time.Hour)
		s.prepare("first", time.Hour)
		check(t, s.Prepare(ctx, "second", batchOf(t, "t2", "q", "x"), 2*time.Hour))
		for topic, want := range map[string][]string{"": {"first", "second"}, "t": {"first", "third"}, "t2": {"second"}, "u": nil} {
			got := must(collect(s.Transactions(ctx, topic, braid.Limit(2))))(t)
			wantEqual(t, "topic "+topic, each(got, func(tx braid.Transaction) string { return tx.Name }), want)
		}
		advance(time.Hour - 1)
		wantOpen(t, "just before a deadline", s.Store, "first", "second", "third", "for ever")
		advance(1)
		wantOpen(t, "at the deadline", s.Store, "second", "third", "for ever")
		wantError(t, "Commit", errorOf(s.Commit(ctx, "first")), braid.ErrConflict)

		check(t, s.Close())
		advance(time.Hour)
		s.reopen()
		wantError(t, "Commit of one that timed out while closed", errorOf(s.Commit(ctx, "second")), braid.ErrConflict)
		advance(time.Hour)
		s.throughout(func(when string, s *braid.Store) {
			wantOpen(t, when, s, "for ever")
			wantEqual(t, when+": Topics", must(collect(s.Topics(ctx)))(t), nil)
		})
	})
}

func TestHookDecidesAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, asked := time.Now(), make(chan string, 100)
		s := newStore(t, braid.Options{ResolveTransaction: func(_ context.Context, tx braid.Transaction) (bool, error) {
			asked <- tx.Name + " " + time.Since(start).String()
			if tx.Name == "unsure" && time.Since(start) < 80*time.Second {
				return true, errors.New("the database is down")
			}
			return tx.Name != "no", nil
		}})
		s.prepare("unsure", 60*time.Second)
		s.prepare("yes", 61*time.Second)
		s.prepare("no", 62*time.Second)
		s.prepare("in time", 60*time.Second)
		must(s.Commit(t.Context(), "in time"))(t)
		advance(79 * time.Second)
		wantOpen(t, "while the hook fails", s.Store, "unsure")
		advance(time.Hour)

		var got []string
		for len(asked) > 0 {
			got = append(got, <-asked)
		}
		wantEqual(t, "questions", got, []string{"unsure 1m0s", "yes 1m1s", "no 1m2s", "unsure 1m10s", "unsure 1m20s"})
		wantBodies(t, "the queue", s.Queue("t", "q"), "in time", "yes", "unsure")
		wantError(t, "Commit", errorOf(s.Commit(t.Context(), "no")), braid.ErrConflict)
	})
}

func TestOnlyTheHookEndsATransactionThatWasPreparedWithIt(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		hook := braid.Options{ResolveTransaction: func(context.Context, braid.Transaction) (bool, error) { return true, nil }}
		s.prepare("without", day)
		s.opts = hook
		s.reopen()
		s.prepare("with", time.Hour)
		s.opts = async
		s.reopen()
		advance(2 * time.Hour)
		wantOpen(t, "with no hook", s.Store, "with", "without")
		s.opts = hook
		s.reopenFromLog()
		advance(day)
		wantOpen(t, "with the hook", s.Store)
		wantBodies(t, "the queue", s.Queue("t", "q"), "with")
	})
}

func TestSlowHookHoldsUpNothingButClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var returned atomic.Bool
		s := newStore(t, braid.Options{ResolveTransaction: func(ctx context.Context, _ braid.Transaction) (bool, error) {
			<-ctx.Done()
			time.Sleep(time.Second)
			returned.Store(true)
			return false, ctx.Err()
		}})
		s.prepare("tx", time.Second)
		s.send("t", "q", text("scheduled"), after(time.Minute))
		advance(time.Minute)
		wantBodies(t, "while the hook runs", s.Queue("t", "q"), "scheduled")
		s.compact()
		check(t, s.Close())
		wantEqual(t, "the hook has returned", returned.Load(), true)
		wantOpen(t, "after Close", openStore(t, s.dir, async).Store, "tx")
	})
}

func TestRacingCommitsAndAbortsAgree(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, ctx := newStore(t, opts), t.Context()
		var want []string
		for round := range 20 {
			name := strconv.Itoa(round)
			s.prepare(name, time.Hour)
			var outcomes [3]error
			var racing sync.WaitGroup
			for _, i := range seeded(uint64(round)).Perm(3) {
				racing.Go(func() {
					if i == 0 {
						outcomes[i] = s.Abort(ctx, name)
					} else {
						outcomes[i] = errorOf(s.Commit(ctx, name))
					}
				})
			}
			racing.Wait()
			losers := outcomes[1:]
			if outcomes[0] != nil {
				check(t, errors.Join(outcomes[1:]...))
				want, losers = append(want, name), outcomes[:1]
			}
			for _, err := range losers {
				wantError(t, "the loser", err, braid.ErrConflict)
			}
		}
		wantBodies(t, "the queue", s.Queue("t", "q"), want...)
	})
}

func TestErasureReachesEndedTransactions(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		var secret, public braid.Batch
		check(t, errors.Join(secret.Append("t", "q", marked("SECRET")), public.Append("u", "q", marked("PUBLIC")),
			s.Prepare(ctx, "open", &public, day), s.Prepare(ctx, "timed out", &secret, time.Second),
			s.Prepare(ctx, "aborted", &secret, day), s.Abort(ctx, "aborted"),
			s.Prepare(ctx, "committed", &secret, day), errorOf(s.Commit(ctx, "committed"))))
		advance(time.Second)
		wantEqual(t, "DeleteKey", must(s.DeleteKey(ctx, "t", marked("PUBLIC").Key))(t), 0)
		check(t, errors.Join(s.DeleteTopic(ctx, "t"), s.Erase(ctx)))
		s.wantNoSecret()
		s.afterEachRestart(func(when string) { wantOpen(t, when, s.Store, "open") })
		receipts := must(s.Commit(ctx, "open"))(t)
		wantRecords(t, "the queue", readAll(t, s.Queue("u", "q")), []braid.Record{recordOf(marked("PUBLIC"), receipts[0])})
	})
}

func TestDeletionsReachOpenTransactions(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("t", "dropped", text("x"))
		var b braid.Batch
		check(t, errors.Join(
			b.Append("t", "q", keyed("SECRET key", "SECRET")),
			b.CommitCursor(s.Queue("t", "dropped").Cursor("g"), braid.End),
			b.Append("t", "q", keyed("g", "first")),
			b.Append("t", "dropped", text("SECRET"), after(time.Minute)),
			b.Append("t", "q", braid.Message{LookupKeys: [][]byte{[]byte("SECRET sender")}}),
			b.CommitCursor(s.Queue("t", "q").Cursor("group"), braid.End),
			b.Append("t", "q", text("second")),
			b.Append("gone", "q", text("SECRET")),
			s.Prepare(ctx, "tx", &b, day)))
		prepared := must(collect(s.Transactions(ctx, "")))(t)[0]

		advance(time.Second)
		wantEqual(t, "DeleteKey", must(s.DeleteKey(ctx, "t", []byte("SECRET key")))(t), 1)
		wantEqual(t, "DeleteKey of a group's name", must(s.DeleteKey(ctx, "t", []byte("group")))(t), 0)
		wantEqual(t, "DeleteKey in another queue", must(s.Queue("t", "other").DeleteKey(ctx, []byte("g")))(t), 0)
		wantEqual(t, "DeleteLookupKey", must(s.DeleteLookupKey(ctx, "t", []byte("SECRET sender")))(t), 1)
		check(t, errors.Join(s.Queue("t", "dropped").Delete(ctx), s.DeleteTopic(ctx, "gone"), s.Erase(ctx)))
		s.wantNoSecret()
		prepared.Messages = 2
		s.afterEachRestart(func(when string) {
			wantEqual(t, "the transaction "+when, must(collect(s.Transactions(ctx, "")))(t), []braid.Transaction{prepared})
		})

		gone := braid.Receipt{Offset: braid.NoOffset, StoredAt: now(), Deleted: true}
		want := []braid.Receipt{gone, {Topic: "t", Queue: "q", StoredAt: now()}, gone, gone, {Topic: "t", Queue: "q", Offset: 1, StoredAt: now()}, gone}
		wantEqual(t, "the receipts", must(s.Commit(ctx, "tx"))(t), want)
		wantEqual(t, "the ID of a deleted message", gone.ID(), "")
		advance(time.Hour)
		s.afterEachRestart(func(when string) {
			wantEqual(t, "the receipts "+when, must(s.Commit(ctx, "tx"))(t), each(want, duplicate))
			wantBodies(t, "the queue "+when, s.Queue("t", "q"), "first", "second")
			wantCursor(t, when, s.Queue("t", "q").Cursor("group"), 1)
			wantEqual(t, "the queues "+when, s.queuesOf(""), []string{"q"})
			wantEqual(t, "the deleted queue's cursors "+when, len(must(collect(s.Queue("t", "dropped").Cursors(ctx)))(t)), 0)
		})
	})
}

func TestTransactionThatADeletionHasReachedStillTimesOut(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.prepare("tx", time.Minute)
		advance(time.Second)
		check(t, s.DeleteTopic(t.Context(), "t"))
		advance(time.Minute - time.Second - 1)
		wantOpen(t, "before its deadline", s.Store, "tx")
		advance(1)
		wantOpen(t, "at its deadline", s.Store)
	})
}

func TestRepairKeepsATransactionThatADeletionHasReached(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, durable), t.Context()
	first := batchOf(t, "t", "q", "one")
	check(t, errors.Join(first.Append("t", "q", keyed("k", "deleted")), s.Prepare(ctx, "first", first, day)))
	check(t, s.Prepare(ctx, "second", batchOf(t, "t", "q", "two"), day))
	must(s.DeleteKey(ctx, "t", []byte("k")))(t)
	s.compact()
	s.putBatch("u", "q", text("to be damaged."))
	s.put("u", "q", text("later"))
	check(t, s.Close())
	damageAfter(t, s.dir, "to be damaged")
	must(braid.Repair(ctx, s.dir, durable))(t)
	s.reopen()
	must(s.Commit(ctx, "first"))(t)
	must(s.Commit(ctx, "second"))(t)
	wantBodies(t, "the queue", s.Queue("t", "q"), "one", "two")
}
