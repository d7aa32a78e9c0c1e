package integration_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// expiring returns a keyed message that expires after some time.
func expiring(key, body string, d time.Duration) braid.Message {
	m := keyed(key, body)
	m.ExpiresAt = now().Add(d)
	return m
}

// wantOnlyKept puts every kind of query to a store in which chat/a has had "kept" and then "gone", with the keys of
// those names.
func wantOnlyKept(t *testing.T, when string, s *braid.Store, kept, gone braid.Record) {
	t.Helper()
	ctx, q, want := t.Context(), s.Queue("chat", "a"), []braid.Record{kept}
	wantRecords(t, when+": Read", readAll(t, q), want)
	wantRecords(t, when+": Scan", must(collect(scanned(ctx, q, 0)))(t), want)
	wantRecords(t, when+": Before", must(q.Before(ctx, braid.End, 1))(t), want)
	wantRecords(t, when+": Lookup", must(collect(s.Lookup(ctx, "chat", gone.Key)))(t), nil)
	wantRecords(t, when+": Inbox.Lookup", must(collect(bobsInbox(s).Lookup(ctx, [][]byte{gone.Key})))(t), nil)
	wantEqual(t, when+": Latest", must(q.Latest(ctx, gone.Key))(t)[0], nil)
	wantError(t, when+": Get", errorOf(s.Get(ctx, gone.ID())), braid.ErrNotFound)
	wantEqual(t, when+": Count", must(q.Count(ctx, 0))(t), 1)
	wantEqual(t, when+": Count without a tag", must(q.Count(ctx, 0, braid.WithoutTag("x")))(t), 1)
	wantEqual(t, when+": Info", must(q.Info(ctx))(t).Messages, 1)
	wantEqual(t, when+": the lag", must(q.Cursor("bob").Info(ctx))(t).Lag, 1)
	wantOffsetAt(t, q, gone.Time, -1)
	wantInbox(t, when+": the inbox", s, nil, "a 1 kept")
	wantEqual(t, when+": Changes", each(must(s.Topic("chat").Changes(ctx, "", 9))(t).List, describeChange), []string{"a: kept"})
}

func TestAMessageGoesAtTheInstantOfItsExpiry(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.join("bob", "a")
		kept := s.put("chat", "a", expiring("kept", "kept", 100*day))
		advance(time.Second)
		gone := s.put("chat", "a", expiring("gone", "gone", time.Minute))
		check(t, s.Close()) // so that no mark hides it
		reader := openStore(t, s.dir, readOnly)

		advance(time.Minute - 1)
		wantRecords(t, "just before", readAll(t, reader.Queue("chat", "a")), []braid.Record{kept, gone})
		advance(1)
		wantOnlyKept(t, "with no writer", reader.Store, kept, gone)
		s.reopen()
		s.throughout(func(when string, s *braid.Store) { wantOnlyKept(t, when, s, kept, gone) })
	})
}

func TestALoopGetsNoMessageThatHasExpiredMeanwhile(t *testing.T) {
	const pause = 20 * time.Millisecond // so short that a group does not read the page again
	inBubble(t, func(t *testing.T, s *testStore) {
		fill := func(queue string) {
			s.putBatch("t", queue, text("0"), text("1"), expiring("k", "2", 30*time.Millisecond), text("3"))
		}
		fill("read")
		var bodies []string
		for r, err := range s.Queue("t", "read").Read(t.Context(), 0) {
			check(t, err)
			bodies = append(bodies, string(r.Body))
			time.Sleep(pause)
		}
		wantEqual(t, "Read", bodies, []string{"0", "1", "3"})

		check(t, s.Queue("t", "read").Delete(t.Context()))
		fill("q")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(pause))
		advance(time.Minute)
		g.want("a group", "t/q#0", "t/q#1", "t/q#3")
		g.stop()
	})
}

func TestExpiryTakesTheVersionsThatItHasSuperseded(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("state", "cleanup.policy", "compact")
		s.put("state", "q", keyed("k", "old"))
		s.put("state", "q", expiring("k", "new", time.Minute))
		s.put("state", "q", expiring("j", "old", time.Minute))
		later := s.put("state", "q", keyed("j", "new"))
		check(t, s.Close())
		advance(time.Minute)
		want := func(when string, s *braid.Store) {
			q := s.Queue("state", "q")
			wantRecords(t, when+": Read", readAll(t, q), []braid.Record{later})
			wantRecords(t, when+": Keys", must(collect(q.Keys(t.Context())))(t), []braid.Record{later})
			wantEqual(t, when+": Latest", must(q.Latest(t.Context(), []byte("k")))(t)[0], nil)
			wantEqual(t, when+": Count", must(q.Count(t.Context(), 0))(t), 1)
		}
		want("with no writer", openStore(t, s.dir, readOnly).Store)
		s.reopen()
		s.throughout(want)
	})
}

func TestFollowersAreToldOfExpiryAndItIsErased(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("chat", "erase.on.delete", "true")
		s.join("bob", "a")
		for i := range 50 {
			s.put("chat", "a", expiring("a secret key", "a secret body", time.Minute+time.Duration(i)*time.Millisecond))
		}
		f := followInbox(t, bobsInbox(s.Store), s.token())
		advance(time.Minute + 2*time.Second)
		f.mu.Lock()
		wantAtMost(t, "notices", int64(len(f.got)), 2)
		if !strings.HasSuffix(strings.Join(f.got, ""), " 49}]") {
			t.Errorf("within 2 s the follower has got %q", f.got)
		}
		f.mu.Unlock()
		advance(10 * time.Minute)
		wantEqual(t, "files with the text", filesWith(t, s.dir, "a secret"), nil)
	})
}

func TestExpiryOutlivesSchedulesTransactionsAndDeadLetters(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.send("t", "q", expiring("k", "scheduled", time.Hour), after(time.Minute))
		var b braid.Batch
		check(t, b.Append("t", "q", expiring("k", "prepared", time.Hour)))
		check(t, s.Prepare(ctx, "tx", &b, time.Minute))
		must(s.Commit(ctx, "tx"))(t)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
			return braid.ErrPermanent
		})
		advance(time.Hour - 1)
		g.stop()
		wantBodies(t, "before", s.Queue("t", "q"), "prepared", "scheduled")
		wantBodies(t, "the dead letters before", s.Queue("g.dead-letters", "q"), "prepared", "scheduled")
		advance(1)
		wantBodies(t, "after", s.Queue("t", "q"))
		wantBodies(t, "the dead letters after", s.Queue("g.dead-letters", "q"))
	})
}

func TestARetryDoesNotBringBackAnExpiredMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		m := expiring("k", "once", time.Minute)
		first := s.send("t", "q", m, braid.DedupeKey("k"))
		advance(time.Hour)
		s.afterEachRestart(func(when string) {
			wantEqual(t, when, s.send("t", "q", m, braid.DedupeKey("k")), duplicate(first))
		})
	})
}

func TestBadExpiryTimesAreRefused(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.wantNoWrite(func() {
		q := s.Queue("t", "q")
		for _, year := range []int{1970, 2262} {
			m := braid.Message{ExpiresAt: time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)}
			wantError(t, strconv.Itoa(year), errorOf(q.Append(t.Context(), m)), braid.ErrInvalid, "1971 to 2261")
		}
		err := errorOf(q.Append(t.Context(), expiring("k", "x", time.Minute), after(time.Hour)))
		wantError(t, "before its delivery", err, braid.ErrInvalid, "expire before")
	})
}

func TestIdleQueuesAreDeletedIfTheTopicSaysSo(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("chat", "queue.idle.ms", ms(time.Hour))
		s.put("kept", "idle", text("x"))
		for _, queue := range []string{"idle", "busy", "awaited"} {
			s.say(queue, "ann", "x")
		}
		s.join("bob", "idle")
		token := s.token()
		scheduled := s.send("chat", "awaited", text("later"), after(100*day))
		advance(time.Hour - time.Second)
		s.say("busy", "ann", "x")
		wantEqual(t, "just before", s.queuesOf("chat"), []string{"awaited", "busy", "idle"})
		advance(3 * time.Second)
		wantEqual(t, "after an hour", s.queuesOf("chat"), []string{"awaited", "busy"})
		wantChanges(t, "its member", s.Store, token, "idle left")

		check(t, s.CancelScheduled(t.Context(), scheduled.ID()))
		advance(time.Hour + 2*time.Second)
		wantEqual(t, "after another", s.queuesOf("chat"), nil)
		wantEqual(t, "by default", s.queuesOf("kept"), []string{"idle"})
		wantEqual(t, "the next offset", s.say("busy", "ann", "x").Offset, 2)
	})
}

func TestARestoreWarnsOfIdleQueues(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("chat", "queue.idle.ms", ms(day))
		s.putBatch("chat", "idle", numbered(3)...)
		check(t, s.Close())
		advance(2 * day)
		report := must(braid.Restore(t.Context(), s.dir, t.TempDir(), time.Time{}, braid.Options{}))(t)
		wantEqual(t, "Overdue", report.Overdue, 3)
	})
}

func TestAClockThatWasAheadPinsNoExpiringMessage(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, dir, async)
		s.put("other", "q", text("x"))
		m := expiring("k", "by a client whose clock is right", time.Minute)
		s.reopenAfter(365 * day)
		s.put("t", "q", m)
	})
	synctest.Test(t, func(t *testing.T) { // The clock has been put right.
		s := openStore(t, dir, async)
		wantEqual(t, "messages before the time", len(readAll(t, s.Queue("t", "q"))), 1)
		advance(time.Minute)
		wantBodies(t, "at the time", s.Queue("t", "q"))
	})
}

func TestExpiryTakesTheDeadLettersOfSupersededVersions(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("state", "cleanup.policy", "compact")
		s.put("state", "q", keyed("k", "old"))
		startGroup(t, s.Topic("state"), braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
			return braid.ErrPermanent
		}).stop()
		s.put("state", "q", expiring("k", "new", time.Minute))
		wantBodies(t, "before", s.Queue("g.dead-letters", "q"), "old")
		advance(time.Minute + 2*time.Second)
		wantBodies(t, "after", s.Queue("g.dead-letters", "q"))
	})
}

// A pausingContext lets time pass the nth time that it is asked whether it has ended.
type pausingContext struct {
	context.Context
	n int
}

func (c *pausingContext) Err() error {
	c.n--
	if c.n == 0 {
		time.Sleep(3 * time.Second)
	}
	return c.Context.Err()
}

func TestAMarkInTheMiddleOfAQueryBringsBackNoSupersededVersion(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("state", "cleanup.policy", "compact")
		for n := 1; n < 14; n++ {
			s.put("state", "q", keyed("k", "old"))
			s.put("other", "q", expiring("k", "so that the next mark comes a second late", 1400*time.Millisecond))
			s.put("state", "q", expiring("k", "new", 1500*time.Millisecond))
			time.Sleep(1500 * time.Millisecond)
			found := must(collect(s.Lookup(&pausingContext{t.Context(), n}, "state", []byte("k"))))(t)
			wantRecords(t, "with a pause at step "+strconv.Itoa(n), found, nil)
			advance(3 * time.Second)
		}
	})
}
