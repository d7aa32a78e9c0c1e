package integration_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// changesSoFar returns all that a follower gets before it has to wait. It needs a bubble.
func changesSoFar(t *testing.T, sc *braid.Scope, from braid.Token, filters ...braid.Filter) []braid.Change {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var changes []braid.Change
	ended := make(chan error)
	go func() {
		var err error
		changes, err = collect(sc.Follow(ctx, from, filters...))
		ended <- err
	}()
	synctest.Wait()
	stop()
	check(t, apartFrom(context.Canceled, <-ended))
	return changes
}

func changedRecord(c braid.Change) braid.Record { return c.Record }

// messagesOf presents a feed as an iterator over records.
func messagesOf(changes iter.Seq2[braid.Change, error]) iter.Seq2[braid.Record, error] {
	return func(yield func(braid.Record, error) bool) {
		changes(func(c braid.Change, err error) bool { return yield(c.Record, err) })
	}
}

// fillFeed writes batches that go round the queues of topic t, over several segments, among bulky
// messages of another topic and records of the store's own. It deletes some, and returns the rest.
func fillFeed(s *testStore, queues, batches, size int) (live []braid.Record) {
	t, ctx := s.t, s.t.Context()
	s.useSmallSegments()
	for i := range batches {
		var b braid.Batch
		var messages []braid.Message
		for n := i * size; n < (i+1)*size; n++ {
			messages = append(messages, keyed([]string{"k", "k", "k", "k", "doomed"}[n%5], strconv.Itoa(n)))
			check(t, b.Append("t", strconv.Itoa(n%queues), messages[len(messages)-1]))
		}
		check(t, b.SetDedupeKey(strconv.Itoa(i)))
		for n, receipt := range must(s.Write(ctx, &b))(t) {
			live = append(live, recordOf(messages[n], receipt))
		}
		check(t, s.Queue("t", "0").Cursor("g").Commit(ctx, braid.End))
		s.put("t2", "q", bulky(i, 3*mib/batches))
	}
	must(s.DeleteKey(ctx, "t", []byte("doomed")))(t)
	check(t, s.Queue("t2", "q").DeleteBefore(ctx, braid.Offset(batches/2)))
	return where(live, hasKey("k"))
}

func TestFeedResumesFromEveryToken(t *testing.T) {
	t.Parallel()
	// A scope with few queues is read through their indexes, and one with many from the log.
	for _, c := range []struct{ queues, batches, size int }{{3, 12, 5}, {1050, 7, 160}} {
		t.Run(fmt.Sprint(c.queues, " queues"), func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				want := fillFeed(s, c.queues, c.batches, c.size)
				tokens := append([]braid.Token{""}, each(changesSoFar(t, s.Topic("t"), ""), braid.Change.Token)...)
				wantEqual(t, "tokens", len(tokens), len(want)+1)
				round, stride := 0, 1+7*(c.queues/1000) // of many tokens, each of the eight rounds takes its share
				stride *= effort.Choose(8, 1)
				s.throughout(func(when string, s *braid.Store) {
					wantRecords(t, when, each(changesSoFar(t, s.Topic("t"), ""), changedRecord), want)
					for i := round % stride; i < len(want); i += stride {
						next := want[i:min(i+2, len(want))]
						got := must(collect(messagesOf(s.Topic("t").Follow(t.Context(), tokens[i], braid.Limit(len(next))))))(t)
						wantRecords(t, fmt.Sprintf("%s: after token %d", when, i), got, next)
					}
					wantEqual(t, when+": after the last", changesSoFar(t, s.Topic("t"), tokens[len(want)]), nil)
					round++
				})
			})
		})
	}
}

func TestFeedIsLiveInEveryScope(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx, start := t.Context(), time.Now()
		s.put("a", "q", text("before the token"))
		token := must(s.Token(ctx))(t)
		followers := map[string]*follower{"a/": startFollower(messagesOf(s.Topic("a").Follow(ctx, token)))}
		for _, prefix := range []string{"", "a", "ab", "abcd", "c"} {
			followers[prefix] = startFollower(messagesOf(s.TopicPrefix(prefix).Follow(ctx, token)))
		}
		tagged := startFollower(messagesOf(s.TopicPrefix("").Follow(ctx, token, braid.WithTag("paid"))))
		for i, topic := range []string{"a", "abc", "b", "ab", "a", "abcde"} {
			records := s.putBatch(topic, "bcd"+strconv.Itoa(i), text("x"), fullMessage("y"))
			check(t, s.Queue(topic, "q").Cursor("g").Commit(ctx, braid.End))
			for prefix, f := range followers {
				f.wantNext(t, "scope "+prefix, where(records, func(r braid.Record) bool { return strings.HasPrefix(r.Topic+"/", prefix) })...)
			}
			tagged.wantNext(t, "with a tag", records[1])
		}
		wantEqual(t, "the time that has passed", time.Since(start), 0)

		reader := openStore(t, s.dir, readOnly)
		beside := startFollower(messagesOf(reader.Topic("new").Follow(ctx, token)))
		r := s.put("new", "q", text("x"))
		advance(50 * time.Millisecond)
		beside.wantNext(t, "in a read-only store", r)
		check(t, reader.Close())
		beside.wantEnded(t, "a reader's follower", braid.ErrClosed)
		check(t, s.Close())
		tagged.wantEnded(t, "a writer's follower", braid.ErrClosed)
	})
}

func TestTokenHoldsForAnyScope(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		var all []braid.Record
		for _, topic := range []string{"a", "b", "a", "b"} {
			all = append(all, s.put(topic, "q", text("x")))
		}
		token := changesSoFar(t, s.Topic("b"), "")[0].Token()
		wantEqual(t, "the token in a URL", url.QueryEscape(string(token)), string(token))
		wantRecords(t, "another topic", each(changesSoFar(t, s.Topic("a"), token), changedRecord), all[2:3])
		wantRecords(t, "all topics", each(changesSoFar(t, s.TopicPrefix(""), token), changedRecord), all[2:])
	})
}

func TestForeignAndGarbledTokensAreRefused(t *testing.T) {
	t.Parallel()
	s, other, ctx := newStore(t, async), newStore(t, async), t.Context()
	s.put("t", "q", text("x"))
	other.put("t", "q", text("x"))
	check(t, s.Close())
	older := t.TempDir()
	check(t, os.CopyFS(older, os.DirFS(s.dir)))
	s.reopen()
	r := s.put("t", "q", bulky(0, kib))
	check(t, s.Sync(ctx))
	good := string(must(s.Token(ctx))(t))
	s.put("t", "q", text("so that a token that passes does not wait"))

	bad := []string{string(must(other.Token(ctx))(t)), string(r.ID()), good + "A", good + "\n", " " + good, "\x00", strings.Repeat("A", 9999)}
	for i := range good {
		bad = append(bad, good[:i]+string(good[i]^1)+good[i+1:], good[:i]+good[i+1:])
	}
	for _, token := range bad {
		_, err := collect(s.Topic("t").Follow(ctx, braid.Token(token), braid.Limit(1)))
		wantError(t, fmt.Sprintf("%.40q", token), err, braid.ErrInvalid)
	}
	bounded, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	_, err := collect(openStore(t, older, readOnly).Topic("t").Follow(bounded, braid.Token(good)))
	wantError(t, "in an older copy of the store", err, braid.ErrInvalid)
}

// The restored store takes one message where the original took many, so each token points into that.
func TestATokenOfAnotherHistoryIsRefused(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"the feed reads the log": 4 * kib, "the feed asks the queues": 256 * kib} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newStore(t, async), t.Context()
			s.useSmallSegments()
			s.put("t", "q", bulky(0, mib)) // so that the histories part in a later segment
			s.put("t", "q", text("shared"))
			check(t, s.Close())
			older := t.TempDir()
			check(t, os.CopyFS(older, os.DirFS(s.dir)))
			s.reopen()
			shared := must(s.Token(ctx))(t)
			first := s.put("t", "q", text("lost"))
			var lost []braid.Token
			for i := range 10 {
				s.put("t", "q", bulky(i, i))
				check(t, s.Sync(ctx))
				lost = append(lost, must(s.Token(ctx))(t))
			}

			restored := openStore(t, older, async)
			want := []braid.Record{restored.put("t", "q", bulky(0, size)), restored.put("t", "q", text("last"))}
			for _, token := range lost {
				for limit := range 2 {
					_, err := collect(restored.Topic("t").Follow(ctx, token, braid.Limit(limit)))
					wantError(t, fmt.Sprintf("token %s, limit %d", token, limit), err, braid.ErrInvalid)
				}
			}
			_, err := restored.Get(ctx, first.ID())
			wantEqual(t, "the offset that is given again", want[0].Offset, first.Offset)
			wantError(t, "the ID of the message that had it", err, braid.ErrNotFound)
			changes := must(collect(restored.Topic("t").Follow(ctx, shared, braid.Limit(2))))(t)
			wantRecords(t, "after a token of both histories", each(changes, changedRecord), want)
		})
	}
}

func TestDamageAtATokenIsNotBlamedOnIt(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.put("t", "q", text("first"))
	s.put("t", "q", text("to be damaged."))
	check(t, s.Sync(ctx))
	token := must(collect(s.Topic("t").Follow(ctx, "", braid.Limit(1))))(t)[0].Token()
	defer damageAfter(t, s.dir, "to be damaged")()

	must(collect(s.Topic("t").Follow(ctx, token, braid.Limit(0))))(t)
	_, err := collect(s.Topic("t").Follow(ctx, token, braid.Limit(1)))
	wantError(t, "the record after the token", err, braid.ErrDamaged)
}

func TestAFaultAtATokenDoesNotStopAnotherTopic(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.useSmallSegments()
	s.put("other", "q", text("before the token"))
	check(t, s.Sync(ctx))
	token := must(s.Token(ctx))(t)
	s.put("other", "q", bulky(0, 900*kib))
	s.put("other", "q", bulky(0, 900*kib))
	want := s.put("t", "q", text("in the next segment"))
	s.reopen()

	segment := filesWith(t, s.dir, "before the token")[0]
	check(t, os.Rename(segment, segment+".aside"))
	check(t, os.Mkdir(segment, 0o700))
	defer func() { check(t, errors.Join(os.Remove(segment), os.Rename(segment+".aside", segment))) }()
	changes := must(collect(s.Topic("t").Follow(ctx, token, braid.Limit(1))))(t)
	wantRecords(t, "the topic", each(changes, changedRecord), []braid.Record{want})
}

func TestFeedTellsOfEveryKindOfDeath(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.configure("", "log.cleaner.backoff.ms", ms(day))
		for _, topic := range []string{"t", "t-compacted", "t-expired", "u"} {
			s.putBatch(topic, "q", lettered("abacad")...)
		}
		s.configure("t-compacted", "cleanup.policy", "compact")
		s.configure("t-compacted", "min.cleanable.dirty.ratio", "0.99")
		told := make(chan braid.Change, 100)
		token := must(s.Token(ctx))(t)
		go s.TopicPrefix("t").Follow(ctx, token, braid.WithDeletions(), braid.WithTag("none"))(func(c braid.Change, err error) bool {
			told <- c
			return err == nil
		})
		want := func(what, topic string, ranges ...braid.OffsetRange) {
			t.Helper()
			synctest.Wait()
			for len(told) > 0 {
				c := <-told
				if c.Topic == topic && slices.Equal(c.Deleted, ranges) {
					wantEqual(t, what, c.Record, braid.Record{Topic: topic, Queue: "q"})
					return
				}
			}
			t.Errorf("%s: the follower was not told of %v", what, ranges)
		}
		q := s.Queue("t", "q")
		check(t, s.DeleteTopic(ctx, "u"))
		synctest.Wait()
		wantEqual(t, "changes for another scope", len(told), 0)
		must(q.DeleteKey(ctx, []byte("a")))(t)
		want("DeleteKey", "t", braid.OffsetRange{First: 0, Last: 0}, braid.OffsetRange{First: 2, Last: 2}, braid.OffsetRange{First: 4, Last: 4})
		check(t, q.DeleteBefore(ctx, 2))
		want("DeleteBefore", "t", braid.OffsetRange{First: 0, Last: 1})
		check(t, q.Delete(ctx))
		want("Delete", "t", braid.OffsetRange{First: 0, Last: 5})
		wantEqual(t, "without WithDeletions", changesSoFar(t, s.TopicPrefix("t"), token), nil)

		s.compact()
		want("compaction", "t-compacted", braid.OffsetRange{First: 0, Last: 0}, braid.OffsetRange{First: 2, Last: 2})
		s.configure("t-expired", "retention.ms", "1000")
		advance(2 * day)
		want("retention", "t-expired", braid.OffsetRange{First: 0, Last: 5})
	})
}

func TestStalledFeedHoldsUpNobody(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		want := []braid.Record{s.put("t", "q", text("first"))}
		next, stop := iter.Pull2(s.Topic("t").Follow(t.Context(), ""))
		defer stop()
		pull := func() braid.Record {
			c, err, _ := next()
			return must(c, err)(t).Record
		}
		got := []braid.Record{pull()}
		for i := range 30 {
			s.put("t", "doomed", braid.Message{Key: []byte("SECRET"), Body: noise(i, 100*kib)})
			want = append(want, s.put("t", strconv.Itoa(i%4), text("x")))
		}
		check(t, s.Queue("t", "doomed").Delete(t.Context()))
		check(t, s.Erase(t.Context()))
		s.wantNoSecret()
		check(t, s.Rebuild(t.Context()))
		for len(got) < len(want) {
			got = append(got, pull())
		}
		wantRecords(t, "the feed", got, want)
	})
}
