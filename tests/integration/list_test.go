package integration_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid"
)

// listedNames is in order. Some names start with others, and sort differently if joined to anything.
var listedNames = []string{"a", "a b", "a!", "ab", "ab/c", "b", "世", "世界"}

func cursorName(c braid.CursorInfo) string { return c.Topic + "/" + c.Queue + "/" + c.Group }

// wantListing checks a listing of the names, with each prefix, whole and in pages.
func wantListing[T any](t *testing.T, what string, names []string, nameOf func(T) string, list func(...braid.Filter) iter.Seq2[T, error]) {
	t.Helper()
	for _, prefix := range []string{"", "a", "ab", "a ", "世", "c"} {
		var want []string
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				want = append(want, name)
			}
		}
		for _, size := range []int{1, 3, 1000} {
			var got []string
			for last := ""; len(got) <= len(names); last = got[len(got)-1] {
				page := each(must(collect(list(braid.Prefix(prefix), braid.AfterName(last), braid.Limit(size))))(t), nameOf)
				wantAtMost(t, what+": a page", int64(len(page)), int64(size))
				if got = append(got, page...); len(page) < size {
					break
				}
			}
			wantEqual(t, fmt.Sprintf("%s with prefix %q in pages of %d", what, prefix, size), got, want)
		}
	}
	after := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name <= "aa" })
	wantEqual(t, what+" after a name that is not there", each(must(collect(list(braid.AfterName("aa"))))(t), nameOf), after)
}

func TestTopicsAndQueuesAreListedByPrefixInPages(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	for i, n := range seeded(1).Perm(len(listedNames)) {
		for _, queue := range append(slices.Clone(listedNames), "a deleted one") {
			s.send(listedNames[n], queue, text("x"), braid.DedupeKey("key"))
		}
		if i == 3 {
			s.reopen()
		}
		check(t, s.Queue(listedNames[n], "a deleted one").Delete(ctx))
	}
	s.put("a deleted topic", "q", text("x"))
	check(t, s.DeleteTopic(ctx, "a deleted topic"))
	check(t, s.Queue("a", "ab").DeleteBefore(ctx, braid.End)) // empty, but still a queue
	check(t, s.Queue("a cursor alone", "q").Cursor("g").Commit(ctx, 0))
	s.configure("a setting alone", "retention.ms", "1000")

	s.throughout(func(when string, s *braid.Store) {
		wantListing(t, when+": Topics", listedNames, strings.Clone,
			func(f ...braid.Filter) iter.Seq2[string, error] { return s.Topics(ctx, f...) })
		wantListing(t, when+": Queues", listedNames, func(q braid.QueueInfo) string { return q.Queue },
			func(f ...braid.Filter) iter.Seq2[braid.QueueInfo, error] { return s.Queues(ctx, "a", f...) })
		topics := each(must(collect(s.Queues(ctx, "", braid.Prefix("ab"))))(t), func(q braid.QueueInfo) string { return q.Topic })
		wantEqual(t, when+": queues of the topics with a prefix", len(topics), 2*len(listedNames))
		wantEqual(t, when+": their topics", slices.Compact(topics), []string{"ab", "ab/c"})
	})
}

func TestCursorsAreListedByGroupAndByQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		var all []braid.CursorInfo
		for _, topic := range []string{"t", "t2"} {
			for n, queue := range listedNames {
				s.putBatch(topic, queue, timed(n+1)...)
				for i, group := range listedNames {
					next := min(i, n+1)
					check(t, s.Queue(topic, queue).Cursor(group).Commit(ctx, braid.Offset(next)))
					all = append(all, braid.CursorInfo{
						Group: group, Topic: topic, Queue: queue,
						Offset: braid.Offset(next), CommittedAt: now(), Lag: int64(n + 1 - next), LastTime: minute(n),
					})
				}
			}
			check(t, s.Queue(topic, "a").Cursor("a deleted one").Commit(ctx, 0))
			s.reopen()
			check(t, s.Queue(topic, "a").Cursor("a deleted one").Delete(ctx))
		}
		s.throughout(func(when string, s *braid.Store) {
			wantEqual(t, when+": all", must(collect(s.Cursors(ctx, "", "")))(t), all)
			wantEqual(t, when+": one topic", must(collect(s.Cursors(ctx, "", "t")))(t), all[:len(all)/2])
			inbox := slices.DeleteFunc(slices.Clone(all), func(c braid.CursorInfo) bool { return c.Group != "ab" })
			wantEqual(t, when+": one group", must(collect(s.Cursors(ctx, "ab", "")))(t), inbox)
			wantEqual(t, when+": a prefix of topics", must(collect(s.Cursors(ctx, "ab", "", braid.Prefix("t2"))))(t), inbox[len(inbox)/2:])
			wantListing(t, when+": by group", listedNames, func(c braid.CursorInfo) string { return c.Queue },
				func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] { return s.Cursors(ctx, "a", "t", f...) })
			wantListing(t, when+": by queue", listedNames, func(c braid.CursorInfo) string { return c.Group },
				func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] {
					return s.Queue("t", "a").Cursors(ctx, f...)
				})
		})
	})
}

func TestLongListingsOfCursorsStepOverDeletedOnes(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	var b braid.Batch
	var want []string
	for i := range 1500 {
		check(t, b.CommitCursor(s.Queue("t", "q").Cursor(fmt.Sprintf("%04d", i)), 0))
	}
	must(s.Write(ctx, &b))(t)
	s.reopen()
	for i := range 1500 {
		if group := fmt.Sprintf("%04d", i); i < 100 || i > 800 {
			want = append(want, "t/q/"+group)
		} else {
			check(t, s.Queue("t", "q").Cursor(group).Delete(ctx))
		}
	}
	s.afterEachRestart(func(when string) {
		wantEqual(t, when, each(must(collect(s.Queue("t", "q").Cursors(ctx)))(t), cursorName), want)
	})
}

func TestLastTimeIsThatOfTheLastSurvivor(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	s.putBatch("t", "q", braid.Message{Time: minute(9)}, braid.Message{Time: minute(1)}, braid.Message{Time: minute(5)})
	q := s.Queue("t", "q")
	for i, want := range []braid.QueueInfo{
		{Topic: "t", Queue: "q", Next: 3, Messages: 2, LastTime: minute(1)},
		{Topic: "t", Queue: "q", Next: 3, Messages: 1, LastTime: minute(9)},
		{Topic: "t", Queue: "q", First: 3, Next: 3},
	} {
		must(q.DeleteAt(ctx, braid.Offset(2-i)))(t)
		wantEqual(t, "Queues", must(collect(s.Queues(ctx, "t")))(t), []braid.QueueInfo{want})
		wantEqual(t, "a cursor's", must(q.Cursor("g").Info(ctx))(t).LastTime, want.LastTime)
	}
}

func TestFiltersThatDoNotApplyAreRefused(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	q, tag, prefix := s.Queue("t", "q"), braid.WithTag("x"), braid.Prefix("x")
	for what, err := range map[string]error{
		"Topics with a tag":           errorOf(collect(s.Topics(ctx, tag))),
		"Topics with a bad limit":     errorOf(collect(s.Topics(ctx, braid.Limit(-1)))),
		"Topics with a zero byte":     errorOf(collect(s.Topics(ctx, braid.Prefix("\x00")))),
		"Queues with a tag":           errorOf(collect(s.Queues(ctx, "t", tag))),
		"a page of all topics":        errorOf(collect(s.Queues(ctx, "", braid.AfterName("a")))),
		"a page of all cursors":       errorOf(collect(s.Cursors(ctx, "g", "", braid.AfterName("a")))),
		"Cursors of a bad group":      errorOf(collect(s.Cursors(ctx, "\n", "t"))),
		"Queue.Cursors with a tag":    errorOf(collect(q.Cursors(ctx, tag))),
		"Scheduled with a prefix":     errorOf(collect(s.Scheduled(ctx, "", prefix))),
		"Transactions with a prefix":  errorOf(collect(s.Transactions(ctx, "", prefix))),
		"Count with a prefix":         errorOf(q.Count(ctx, 0, prefix)),
		"Read with deletions":         errorOf(collect(q.Read(ctx, 0, braid.WithDeletions()))),
		"Cursor.Follow with a prefix": errorOf(collect(q.Cursor("g").Follow(ctx, prefix))),
		"Scope.Follow with a prefix":  errorOf(collect(s.Topic("t").Follow(ctx, "", prefix))),
		"Scope.Lookup with a prefix":  errorOf(collect(s.TopicPrefix("t").Lookup(ctx, []byte("k"), prefix))),
	} {
		wantError(t, what, err, braid.ErrInvalid)
	}
	for _, c := range scopeCalls(s.TopicPrefix("t\x00")) {
		wantError(t, c.name+" with a zero byte", c.do(ctx), braid.ErrInvalid)
	}
}
