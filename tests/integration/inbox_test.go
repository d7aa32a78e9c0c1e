package integration_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// join gives a user a cursor at the end of some queues of the topic "chat".
func (s *testStore) join(user string, queues ...string) {
	s.t.Helper()
	for _, queue := range queues {
		check(s.t, s.Queue("chat", queue).Cursor(user).Advance(s.t.Context(), braid.End))
	}
}

func (s *testStore) leave(user, queue string) {
	s.t.Helper()
	check(s.t, s.Queue("chat", queue).Cursor(user).Delete(s.t.Context()))
}

func (s *testStore) say(queue, sender, body string) braid.Record {
	s.t.Helper()
	return s.put("chat", queue, braid.Message{Tag: sender, Body: []byte(body)})
}

func bobsInbox(s *braid.Store) *braid.Inbox { return s.Topic("chat").Inbox("bob") }

func describeConversation(c braid.Conversation) string {
	last := "-"
	if c.Last != nil {
		last = string(c.Last.Body)
	}
	return fmt.Sprintf("%s %d %s", c.Queue, c.Unread, last)
}

// wantInbox compares Bob's list, in which each conversation is its queue, its unread count and its last body.
func wantInbox(t *testing.T, what string, s *braid.Store, filters []braid.Filter, want ...string) {
	t.Helper()
	wantEqual(t, what, each(must(collect(bobsInbox(s).List(t.Context(), filters...)))(t), describeConversation), want)
}

func describeChange(c braid.Change) string {
	switch c.Kind {
	case braid.ChangeMessage:
		return fmt.Sprintf("%s: %s", c.Queue, c.Body)
	case braid.ChangeDeleted:
		return fmt.Sprintf("%s deleted %v", c.Queue, c.Deleted)
	case braid.ChangeCursor, braid.ChangeJoined:
		return fmt.Sprintf("%s %s %d", c.Queue, c.Kind, c.Offset)
	case braid.ChangeReset:
		return "reset"
	}
	return fmt.Sprintf("%s %s", c.Queue, c.Kind)
}

// wantChanges compares Bob's changes since a token, in pages of several lengths, and returns the next token.
func wantChanges(t *testing.T, what string, s *braid.Store, after braid.Token, want ...string) (next braid.Token) {
	t.Helper()
	for _, limit := range []int{1, 2, 100} {
		var got []string
		for page := (braid.Changes{Next: after}); !page.CaughtUp; {
			page = must(bobsInbox(s).Changes(t.Context(), page.Next, limit))(t)
			if len(page.List) > limit || len(page.List) < limit && !page.CaughtUp || len(got) > len(want) {
				t.Fatalf("%s: after %q, a page of %d has %q", what, got, limit, each(page.List, describeChange))
			}
			got = append(got, each(page.List, describeChange)...)
			next = page.Next
		}
		wantEqual(t, fmt.Sprintf("%s, in pages of %d", what, limit), got, want)
	}
	return next
}

func TestInboxListsTheMostRecentFirst(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.say("old", "ann", "before he came")
		s.join("bob", "a", "b", "old", "left", "empty")
		s.join("eve", "others")
		s.say("b", "ann", "b0")
		s.say("a", "ann", "a0")
		s.say("a", "cy", "a1")
		s.say("b", "bob", "b1")
		s.say("left", "ann", "l0")
		s.say("others", "ann", "o0")
		s.say("a", "system", "a2")
		s.leave("bob", "left")
		check(t, s.Queue("elsewhere", "a").Cursor("bob").Commit(t.Context(), 0))

		s.throughout(func(when string, s *braid.Store) {
			wantInbox(t, when, s, nil, "a 3 a2", "b 2 b1", "empty 0 -", "old 0 before he came")
			wantInbox(t, when+", with two tags", s, []braid.Filter{braid.WithTags("cy", "bob"), braid.Limit(2)}, "b 1 b1", "a 1 a1")
			wantInbox(t, when+", with other filters for the counts", s,
				[]braid.Filter{braid.WithoutTag("system"), braid.Unread(braid.WithoutTags("system", "bob")), braid.Limit(2)},
				"b 1 b1", "a 2 a1")
			wantInbox(t, when+", with a bound on the counts", s, []braid.Filter{braid.Unread(braid.Limit(1)), braid.Limit(1)}, "a 1 a2")

			var paged []string
			for last := braid.Token(""); len(paged) < 9; {
				page := must(collect(bobsInbox(s).List(t.Context(), braid.EarlierThan(last), braid.Limit(1))))(t)
				if len(page) == 0 {
					break
				}
				paged = append(paged, page[0].Queue)
				last = page[0].Token()
			}
			wantEqual(t, when+", paged", paged, []string{"a", "b", "empty", "old"})
		})
	})
}

func TestInboxChangesComeInOrder(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.join("bob", "a", "b")
		s.say("a", "ann", "a0")
		s.say("c", "ann", "c0")
		s.say("c", "ann", "c1")
		token := s.token()

		s.say("a", "ann", "a1")
		s.say("others", "ann", "o0")
		s.join("eve", "a")
		check(t, bobsInbox(s.Store).MarkRead(ctx, "a", 2))
		check(t, s.Queue("chat", "c").Cursor("bob").Commit(ctx, 1))
		must(s.Queue("chat", "a").DeleteAt(ctx, 0))(t)
		s.say("b", "ann", "b0")
		s.leave("bob", "b")
		s.say("b", "ann", "not for him")
		s.send("chat", "b", text("nor this"), after(100*day))
		s.send("chat", "a", text("later"), after(100*day))
		s.say("c", "ann", "c2")

		want := []string{"a: a1", "a cursor 2", "c joined 1", "c: c1", "a deleted [{0 0}]", "b: b0", "b left", "a scheduled", "c: c2"}
		next := wantChanges(t, "live", s.Store, token, want...)
		wantChanges(t, "afterwards", s.Store, next)
		s.reopenFromLog()
		wantChanges(t, "rebuilt", s.Store, token, want...)
		wantChanges(t, "read-only", openStore(t, s.dir, readOnly).Store, token, want...)
	})
}

func TestInboxTokenOutlastsThirtyDaysOfCleaning(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.join("bob", "a", "b", "c")
		s.say("a", "ann", "a0")
		s.say("c", "ann", "c0")
		token := s.token()
		s.leave("bob", "b")
		must(s.Queue("chat", "a").DeleteAt(ctx, 0))(t)
		check(t, s.Queue("chat", "c").Delete(ctx))
		for range 3 {
			s.compact()
			advance(10*day - time.Minute)
		}
		s.compact()
		s.reopenFromLog()
		recent := wantChanges(t, "within 30 days", s.Store, token, "a deleted [{0 0}]", "b left", "c left")

		advance(day)
		s.compact()
		s.say("a", "ann", "a1")
		afterReset := wantChanges(t, "after 30 days", s.Store, token, "reset")
		wantChanges(t, "after the reset", s.Store, afterReset)
		wantChanges(t, "with a token that had heard of the leaves", s.Store, recent, "a: a1")
	})
}

func TestErasureResetsOnlyTheInboxesThatHaveMissedALeave(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.join("bob", "a", "secret room")
		s.join("eve", "a")
		s.say("a", "ann", "a0")
		token := s.token()
		s.leave("eve", "a")
		must(s.Queue("chat", "a").DeleteAt(ctx, 0))(t)
		check(t, s.Erase(ctx))
		token = wantChanges(t, "after another user's leave", s.Store, token, "a deleted [{0 0}]")

		s.leave("bob", "secret room")
		told := wantChanges(t, "before the erasure", s.Store, token, "secret room left")
		check(t, s.Erase(ctx))
		wantEqual(t, "files with the room's name", filesWith(t, s.dir, "secret room"), nil)
		s.afterEachRestart(func(when string) {
			wantChanges(t, when+", for a device that has been told", s.Store, told)
			wantChanges(t, when+", for one that has not", s.Store, token, "reset")
		})
	})
}

func TestMarkReadNeverBringsBackOneWhoHasLeft(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.join("bob", "a")
	s.say("a", "ann", "a0")
	s.say("a", "ann", "a1")
	check(t, errors.Join(bobsInbox(s.Store).MarkRead(ctx, "a", 1), bobsInbox(s.Store).MarkRead(ctx, "a", 0)))
	wantInbox(t, "after a late report", s.Store, nil, "a 1 a1")

	s.leave("bob", "a")
	s.wantNoWrite(func() {
		wantNothingStored(t, "MarkRead", bobsInbox(s.Store).MarkRead(ctx, "a", 2), braid.ErrNotFound)
		b := batchOf(t, "chat", "a", "from outside")
		check(t, b.MarkRead(s.Queue("chat", "a").Cursor("bob"), braid.End))
		wantNothingStored(t, "a batch", errorOf(s.Write(ctx, b)), braid.ErrNotFound)
	})
	wantInbox(t, "after leaving", s.Store, nil)
}

func TestInboxLookupNeedsAllKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		words := func(all ...string) [][]byte { return each(all, func(w string) []byte { return []byte(w) }) }
		put := func(queue string, all ...string) braid.Record {
			return s.put("chat", queue, braid.Message{LookupKeys: words(all...), Body: []byte("x")})
		}
		s.join("bob", "a", "b", "left")
		first := put("a", "the", "red", "fox")
		for range 300 {
			put("a", "the")
		}
		put("others", "the", "fox")
		put("left", "the", "fox")
		put("b", "fox")
		second := put("b", "fox", "the")
		s.leave("bob", "left")
		s.throughout(func(when string, s *braid.Store) {
			find := func(keys [][]byte, filters ...braid.Filter) []braid.Record {
				return must(collect(bobsInbox(s).Lookup(t.Context(), keys, filters...)))(t)
			}
			wantRecords(t, when, find(words("the", "fox")), []braid.Record{second, first})
			wantRecords(t, when+", paged", find(words("fox", "the"), braid.OlderThan(second.ID())), []braid.Record{first})
			wantRecords(t, when+", with a word that none has", find(words("the", "wolf")), nil)
		})
	})
}

// An inboxFollower ranges over Bob's inbox in a goroutine of a synctest bubble.
type inboxFollower struct {
	mu  sync.Mutex
	got []string
}

func followInbox(t *testing.T, in *braid.Inbox, after braid.Token) *inboxFollower {
	f := new(inboxFollower)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(cancel)
	running.Go(func() {
		for c, err := range in.Follow(ctx, after) {
			if err != nil {
				wantError(t, "the end of Follow", err, context.Canceled)
				return
			}
			f.mu.Lock()
			f.got = append(f.got, describeChange(c))
			f.mu.Unlock()
		}
	})
	synctest.Wait()
	return f
}

func (f *inboxFollower) want(t *testing.T, what string, want ...string) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	wantEqual(t, what, f.got, want)
	f.got = nil
}

func TestInboxFollowGoesOnLive(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.join("bob", "a")
		s.say("a", "ann", "a0")
		live := followInbox(t, bobsInbox(s.Store), "")
		beside := followInbox(t, bobsInbox(openStore(t, s.dir, readOnly).Store), "")
		want := func(what string, changes ...string) {
			t.Helper()
			live.want(t, what, changes...)
			advance(time.Second)
			beside.want(t, what+", read-only", changes...)
		}
		want("history", "a joined 0", "a: a0")
		s.say("b", "ann", "b0")
		want("another's queue")
		s.join("bob", "b")
		want("a join", "b joined 1")
		s.say("b", "ann", "b1")
		want("a message in the new queue", "b: b1")
		check(t, bobsInbox(s.Store).MarkRead(ctx, "b", braid.End))
		want("another device's reading", "b cursor 2")
		scheduled := s.send("chat", "b", text("later"), after(time.Hour))
		want("a scheduled message", "b scheduled")
		check(t, s.CancelScheduled(ctx, scheduled.ID()))
		want("its cancellation", "b scheduled")
		check(t, s.Rebuild(ctx))
		must(s.Queue("chat", "b").DeleteAt(ctx, 1))(t)
		want("a deletion after a rebuild", "b deleted [{1 1}]")
		s.leave("bob", "b")
		want("a leave", "b left")
		s.say("b", "ann", "b2")
		want("a message after it")
		check(t, s.Queue("chat", "a").Delete(ctx))
		want("a queue's deletion", "a left")
	})
}

func TestAnAppendWakesOnlyTheMembersOfItsQueue(t *testing.T) {
	const users, appends = 400, 200
	inBubble(t, func(t *testing.T, s *testStore) {
		for i := range users {
			s.join(strconv.Itoa(i), "room "+strconv.Itoa(i))
		}
		var followers []*inboxFollower
		token := s.token()
		for i := range users {
			followers = append(followers, followInbox(t, s.Topic("chat").Inbox(strconv.Itoa(i)), token))
		}
		woken := wakeUps()
		for range appends {
			s.say("room 7", "ann", "x")
			followers[7].want(t, "the member", "room 7: x")
		}
		wantAtMost(t, "wake-ups for each append", int64(wakeUps()-woken)/appends, users/10)

		advance(8 * day)
		woken = wakeUps()
		advance(365 * day)
		wantAtMost(t, "wake-ups in an idle year", int64(wakeUps()-woken), users)
	})
}

func TestAMessageToALargeRoomIsOneRecord(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	var b braid.Batch
	for i := range 5000 {
		check(t, b.AdvanceCursor(s.Queue("chat", "all").Cursor(strconv.Itoa(i)), braid.End))
	}
	must(s.Write(t.Context(), &b))(t)
	before := s.stats().Written
	s.say("all", "ann", "hello")
	wantAtMost(t, "bytes", int64(s.stats().Written-before), 100)
}

func TestScopeChangesIsBounded(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.say("a", "ann", "a0")
	s.put("other", "q", text("x"))
	s.say("b", "ann", "b0")
	page := must(s.Topic("chat").Changes(ctx, "", 1))(t)
	wantEqual(t, "the first page", each(page.List, describeChange), []string{"a: a0"})
	wantEqual(t, "caught up after it", page.CaughtUp, false)
	must(s.Queue("chat", "a").DeleteAt(ctx, 0))(t)
	page = must(s.Topic("chat").Changes(ctx, page.Next, 2, braid.WithDeletions()))(t)
	wantEqual(t, "the second", each(page.List, describeChange), []string{"b: b0", "a deleted [{0 0}]"})
	wantEqual(t, "caught up after that", page.CaughtUp, true)
}

func TestInboxRefusesBadInput(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.join("bob", "a")
	s.say("a", "ann", "a0")
	ofInbox := must(bobsInbox(s.Store).Changes(ctx, "", 1))(t).Next
	foreign := newStore(t, async).token()
	for what, err := range map[string]error{
		"a prefix":                     errorOf(collect(s.TopicPrefix("chat").Inbox("bob").List(ctx))),
		"no group":                     errorOf(s.Topic("chat").Inbox("").Changes(ctx, "", 1)),
		"no queue":                     bobsInbox(s.Store).MarkRead(ctx, "", 0),
		"a negative limit":             errorOf(bobsInbox(s.Store).Changes(ctx, "", -1)),
		"text that is no token":        errorOf(bobsInbox(s.Store).Changes(ctx, "nonsense", 1)),
		"another store's token":        errorOf(bobsInbox(s.Store).Changes(ctx, foreign, 1)),
		"an inbox's token for a topic": errorOf(s.Topic("chat").Changes(ctx, ofInbox, 1)),
		"a lookup without keys":        errorOf(collect(bobsInbox(s.Store).Lookup(ctx, nil))),
		"a filter of the list":         errorOf(bobsInbox(s.Store).Changes(ctx, "", 1, braid.Unread())),
	} {
		wantError(t, what, err, braid.ErrInvalid)
	}
}

func TestABatchJoinsSendsAndMarksAsRead(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	token, c := s.token(), s.Queue("chat", "a").Cursor("bob")
	var b braid.Batch
	check(t, errors.Join(b.AdvanceCursor(c, braid.End), b.Append("chat", "a", text("first")), b.MarkRead(c, braid.End)))
	must(s.Write(t.Context(), &b))(t)
	s.say("a", "ann", "second")
	wantChanges(t, "at first", s.Store, token, "a joined 0", "a: first", "a cursor 1", "a: second")
	check(t, c.Advance(t.Context(), braid.End))
	s.reopenFromLog()
	wantChanges(t, "after another move", s.Store, token, "a joined 0", "a: first", "a: second", "a cursor 2")
}

func TestARaceWithARemovalShowsNothingThatCameAfterIt(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	var joins braid.Batch
	for i := range 500 { // so that listing them takes a while
		check(t, joins.AdvanceCursor(s.Queue("chat", strconv.Itoa(i)).Cursor("bob"), braid.End))
	}
	must(s.Write(ctx, &joins))(t)
	// The secret is alive only while Bob is out of the room.
	c, secret := s.Queue("chat", "a").Cursor("bob"), keyed("secret", "secret")
	var out, back braid.Batch
	check(t, errors.Join(out.DeleteCursor(c), out.Append("chat", "a", secret), out.Append("chat", "b", keyed("x", "x")),
		out.DeleteKey("chat", "b", []byte("x")), back.DeleteKey("chat", "a", secret.Key), back.AdvanceCursor(c, braid.End)))
	for range 300 {
		must(s.Write(ctx, &back))(t)
		var asking sync.WaitGroup
		asking.Go(func() {
			page, err := collect(bobsInbox(s.Store).List(ctx, braid.Limit(1)))
			if err != nil || page[0].Last != nil {
				t.Errorf("List gives %q, %v", each(page, describeConversation), err)
			}
		})
		asking.Go(func() {
			if found, err := collect(bobsInbox(s.Store).Lookup(ctx, [][]byte{secret.Key})); err != nil || len(found) > 0 {
				t.Errorf("Lookup gives %d messages, %v", len(found), err)
			}
		})
		asking.Go(func() {
			if _, err := s.Write(ctx, &out); err != nil {
				t.Error(err)
			}
		})
		asking.Wait()
	}
}

func TestADamagedMessageKeepsNoInboxFromItsReader(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	s.join("bob", "a", "b")
	s.say("a", "ann", "intact")
	s.say("b", "ann", "to be damaged")
	check(t, s.Close())
	path := filesWith(t, s.dir, "to be damaged")[0]
	flipBit(t, path, int64(bytes.Index(must(os.ReadFile(path))(t), []byte("to be damaged"))))
	reader := openStore(t, s.dir, readOnly)
	wantInbox(t, "the list", reader.Store, []braid.Filter{braid.Unread(braid.WithTag("ann"))}, "a 1 intact", "b 1 -")
}

func TestFollowersOfOneQueueComeAndGo(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		users := []string{"ann", "bob", "cy"}
		followers := map[string]*inboxFollower{}
		for _, user := range users {
			s.join(user, "a")
			followers[user] = followInbox(t, s.Topic("chat").Inbox(user), s.token())
		}
		for i, user := range users {
			s.leave(user, "a")
			s.say("a", "dee", "x")
			followers[user].want(t, user, "a left")
			for _, other := range users[i+1:] {
				followers[other].want(t, other, "a: x")
			}
		}
	})
}
