package integration_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func after(d time.Duration) braid.AppendOption { return braid.DeliverAt(time.Now().Add(d)) }

func wantScheduled(t *testing.T, what string, s *braid.Store, want ...string) {
	t.Helper()
	all := must(collect(s.Scheduled(t.Context(), "")))(t)
	wantEqual(t, "scheduled "+what, each(all, func(m braid.ScheduledMessage) string { return string(m.Body) }), want)
}

// wantNothingToRead puts every kind of query to a store in which fullMessage is pending for t/q.
func wantNothingToRead(t *testing.T, when string, s *braid.Store) {
	t.Helper()
	ctx, q := t.Context(), s.Queue("t", "q")
	wantEqual(t, when+": Info", must(q.Info(ctx))(t), braid.QueueInfo{Topic: "t", Queue: "q"})
	wantBodies(t, when+": Read", q)
	wantRecords(t, when+": Before", must(q.Before(ctx, braid.End, 9))(t), nil)
	wantEqual(t, when+": Count", must(q.Count(ctx, braid.Start))(t), 0)
	wantOffsetAt(t, q, noon, -1)
	wantEqual(t, when+": Latest", must(s.Latest(ctx, "t", []byte("k")))(t)[0], nil)
	for _, key := range []string{"k", "alice"} {
		wantRecords(t, when+": Lookup", must(collect(s.Lookup(ctx, "t", []byte(key))))(t), nil)
		wantRecords(t, when+": Scope.Lookup", must(collect(s.TopicPrefix("").Lookup(ctx, []byte(key))))(t), nil)
	}
	wantEqual(t, when+": Topics", must(collect(s.Topics(ctx)))(t), nil)
	wantEqual(t, when+": Queues", must(collect(s.Queues(ctx, "")))(t), nil)
	wantEqual(t, when+": Cursors", must(collect(s.Cursors(ctx, "", "")))(t), nil)
	wantEqual(t, when+": Scope.Follow", changesSoFar(t, s.TopicPrefix(""), "", braid.WithDeletions()), nil)
}

func TestScheduledMessageComesOnceAndNeverEarly(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx, m, due := t.Context(), fullMessage("later"), now().Add(time.Hour)
		receipt := s.send("t", "q", m, braid.DeliverAt(due))
		wantEqual(t, "the offset", receipt.Offset, braid.NoOffset)
		want := []braid.ScheduledMessage{{Message: m, Topic: "t", Queue: "q", ID: receipt.ID(), StoredAt: now(), DeliverAt: due}}

		advance(time.Hour - 1)
		s.throughout(func(when string, s *braid.Store) {
			wantNothingToRead(t, when, s)
			wantError(t, when+": Get", errorOf(s.Get(ctx, receipt.ID())), braid.ErrNotFound)
			wantEqual(t, when+": Scheduled", must(collect(s.Scheduled(ctx, "t")))(t), want)
		})
		f := startFollower(s.Queue("t", "q").Follow(ctx, braid.Start))
		advance(1)
		released := braid.Record{Message: m, Topic: "t", Queue: "q", StoredAt: due}
		f.wantNext(t, "at its time", released)
		wantError(t, "Cancel", s.CancelScheduled(ctx, receipt.ID()), braid.ErrNotFound)

		s.throughout(func(when string, s *braid.Store) {
			advance(time.Minute)
			wantRecords(t, when, readAll(t, s.Queue("t", "q")), []braid.Record{released})
			wantRecords(t, when+": Lookup", must(collect(s.Lookup(ctx, "t", []byte("alice"))))(t), []braid.Record{released})
			wantScheduled(t, when, s)
		})
	})
}

func TestScheduledMessagesAreReleasedByTimeAndThenByAppend(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		random, bySecond := seeded(1), make([][]string, 20)
		for i := range 600 {
			second := random.IntN(len(bySecond))
			bySecond[second] = append(bySecond[second], strconv.Itoa(i))
			s.send("t", "q", text(strconv.Itoa(i)), after(time.Duration(second+1)*time.Second))
			if i%250 == 249 {
				s.reopen()
			}
		}
		for second := range bySecond {
			wantScheduled(t, "in order", s.Store, slices.Concat(bySecond[second:]...)...)
			advance(time.Second)
			wantBodies(t, "released", s.Queue("t", "q"), slices.Concat(bySecond[:second+1]...)...)
		}
		wantEqual(t, "the default time is that of the release", must(s.Queue("t", "q").Info(t.Context()))(t).LastTime, now())
		s.wantSound()
	})
}

func TestScheduleTakesAnyTime(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.send("t", "q", text("year 9999"), braid.DeliverAt(lastInstant))
		s.send("t", "q", text("a century on"), after(36500*day))
		s.send("t", "q", text("tomorrow"), after(day)) // which has to bring the timer forward
		wantEqual(t, "the zero time", s.send("t", "q", text("at once"), after(day), braid.DeliverAt(time.Time{})).Offset, 0)
		s.send("t", "q", text("year 1"), braid.DeliverAt(firstInstant.Add(1)))
		_, err := s.Queue("t", "q").Append(t.Context(), text("x"), braid.DeliverAt(lastInstant.Add(1)))
		wantError(t, "year 10000", err, braid.ErrInvalid)

		advance(day)
		wantBodies(t, "after a day", s.Queue("t", "q"), "at once", "year 1", "tomorrow")
		check(t, s.Close())
		advance(36499*day - 1)
		s.reopen()
		wantScheduled(t, "just under a century on", s.Store, "a century on", "year 9999")
		advance(1)
		s.throughout(func(when string, s *braid.Store) { wantScheduled(t, when, s, "year 9999") })
	})
}

func TestScheduledIsListedByTopicAndQueue(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	var all []braid.ScheduledMessage
	for i, name := range [][2]string{{"t", "q"}, {"t2", "q"}, {"t", "q2"}, {"t", "q"}} {
		due := lastInstant.Add(time.Duration(i - 9))
		r := s.send(name[0], name[1], text("x"), braid.DeliverAt(due))
		all = append(all, braid.ScheduledMessage{Message: text("x"), Topic: name[0], Queue: name[1], ID: r.ID(), StoredAt: r.StoredAt, DeliverAt: due})
	}
	s.throughout(func(when string, s *braid.Store) {
		wantEqual(t, when+": a limit", must(collect(s.Scheduled(ctx, "", braid.Limit(3))))(t), all[:3])
		wantEqual(t, when+": a topic", must(collect(s.Scheduled(ctx, "t")))(t), []braid.ScheduledMessage{all[0], all[2], all[3]})
		wantEqual(t, when+": a queue", must(collect(s.Queue("t", "q").Scheduled(ctx)))(t), []braid.ScheduledMessage{all[0], all[3]})
	})
}

func TestCancel(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, key := t.Context(), braid.DedupeKey("key")
		first := s.send("t", "q", text("cancelled"), after(time.Hour), key)
		s.send("t", "q", text("kept"), after(time.Hour))
		s.reopenFromLog()
		again := s.send("t", "q", text("cancelled"), after(time.Minute), key)
		wantEqual(t, "a duplicate", again, duplicate(first))
		check(t, s.CancelScheduled(ctx, again.ID()))
		wantError(t, "no ID", s.CancelScheduled(ctx, "what?"), braid.ErrInvalid)
		wantError(t, "the ID of a message in a queue", s.CancelScheduled(ctx, s.put("u", "q", text("x")).ID()), braid.ErrInvalid)
		s.afterEachRestart(func(when string) {
			wantError(t, when+": Cancel again", s.CancelScheduled(ctx, first.ID()), braid.ErrNotFound)
			wantScheduled(t, when, s.Store, "kept")
		})
		advance(time.Hour)
		wantBodies(t, "the queue", s.Queue("t", "q"), "kept")
	})
}

func TestCancelAtTheLastInstantEitherWinsOrSaysSo(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		outcomes := make([]error, 40)
		var cancelling sync.WaitGroup
		for i := range outcomes {
			id := s.send("t", "q", text(strconv.Itoa(i)), after(time.Second)).ID()
			cancelling.Go(func() {
				time.Sleep(time.Second)
				outcomes[i] = s.CancelScheduled(t.Context(), id)
			})
		}
		cancelling.Wait()
		synctest.Wait()
		var want []string
		for i, err := range outcomes {
			if check(t, apartFrom(braid.ErrNotFound, err)); err != nil {
				want = append(want, strconv.Itoa(i))
			}
		}
		wantBodies(t, "those that came too late to cancel", s.Queue("t", "q"), want...)
	})
}

func TestOpenReleasesWhatFellDueWhileClosed(t *testing.T) {
	t.Parallel()
	const due = 5000 // more than one batch releases
	inBubbles(t, func(t *testing.T, s *testStore) {
		var b braid.Batch
		want := make([]string, due)
		for i := range due {
			want[due-1-i] = strconv.Itoa(i)
			check(t, b.Append("t", "q", text(strconv.Itoa(i)), after(time.Hour-time.Duration(i))))
		}
		check(t, b.Append("t", "q", text("not yet"), after(time.Hour+1)))
		must(s.Write(t.Context(), &b))(t)
		check(t, s.Close())
		advance(time.Hour)
		wantBodies(t, "in a read-only store", openStore(t, s.dir, readOnly).Queue("t", "q"))

		s.reopen()
		wantEqual(t, "the offset of the first append", s.put("t", "q", text("new")).Offset, due)
		wantBodies(t, "the queue", s.Queue("t", "q"), append(want, "new")...)
		wantScheduled(t, "after Open", s.Store, "not yet")
	})
}

func TestDeletionsReachScheduledMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, secret := t.Context(), marked("SECRET")
		for _, topic := range []string{"queue", "topic", "key", "lookup key", "released"} {
			s.send(topic, "q", secret, after(time.Hour))
			s.send(topic+"2", "q", text(topic), after(day))
		}
		s.send("queue", "q2", text("sibling"), after(day))
		s.send("key", "q", keyed("other", "other key"), after(day))
		check(t, errors.Join(s.Queue("queue", "q").Delete(ctx), s.DeleteTopic(ctx, "topic")))
		check(t, s.CancelScheduled(ctx, s.send("cancelled", "q", secret, after(time.Hour)).ID()))
		wantEqual(t, "DeleteKey", must(s.Queue("key", "q").DeleteKey(ctx, secret.Key))(t), 1)
		wantEqual(t, "DeleteLookupKey", must(s.DeleteLookupKey(ctx, "lookup key", secret.LookupKeys[0]))(t), 1)

		advance(time.Hour)
		wantEqual(t, "the topics", must(collect(s.Topics(ctx)))(t), []string{"released"})
		wantEqual(t, "DeleteAt", must(s.Queue("released", "q").DeleteAt(ctx, 0))(t), 1)
		check(t, s.Erase(ctx))
		s.wantNoSecret()
		s.throughout(func(when string, s *braid.Store) {
			wantScheduled(t, when, s, "queue", "topic", "key", "lookup key", "released", "sibling", "other key")
			wantBodies(t, when, s.Queue("released", "q"))
		})
	})
}

func TestWhatAStoreHasAcceptedItDoesNotRefuseLater(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.capAt(storeCap, "")
		s.send("t", "q", braid.Message{Body: noise(1, 128*kib)}, after(time.Hour))
		b := new(braid.Batch)
		check(t, errors.Join(b.Append("t", "q", braid.Message{Body: noise(2, 128*kib)}), s.Prepare(ctx, "tx", b, day)))
		s.configure("t", "cleanup.policy", "compact") // which wants keys
		wantError(t, "scheduling with no key", errorOf(s.Queue("t", "q").Append(ctx, text("x"), after(1))), braid.ErrInvalid)
		wantError(t, "preparing with no key", s.Prepare(ctx, "no key", b, day), braid.ErrInvalid)
		s.model("filler", "q").fill(64 * kib)

		wantNothingStored(t, "scheduling", errorOf(s.Queue("u", "q").Append(ctx, bulky(0, 128*kib), after(1))), braid.ErrStoreFull)
		b.Reset()
		check(t, b.Append("u", "q", bulky(0, 128*kib)))
		wantNothingStored(t, "preparing", s.Prepare(ctx, "too much", b, day), braid.ErrStoreFull)

		advance(time.Hour)
		must(s.Commit(ctx, "tx"))(t)
		wantEqual(t, "messages", len(readAll(t, s.Queue("t", "q"))), 2)
		check(t, s.Queue("t", "q").Cursor("g").Commit(ctx, 2))
	})
}

func TestAReceiptThatHasBeenSavedCancelsItsOwnMessage(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	var b braid.Batch
	for _, body := range []string{"first", "second"} {
		check(t, b.Append("t", "q", text(body), braid.DeliverAt(time.Now().Add(time.Hour))))
	}
	var saved braid.Receipt
	check(t, json.Unmarshal(must(json.Marshal(must(s.Write(t.Context(), &b))(t)[1]))(t), &saved))
	check(t, s.CancelScheduled(t.Context(), saved.ID()))
	left := must(collect(s.Scheduled(t.Context(), "t")))(t)
	if len(left) != 1 || string(left[0].Body) != "first" {
		t.Errorf("these are left: %+v", left)
	}
}
