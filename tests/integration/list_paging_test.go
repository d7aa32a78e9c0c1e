package integration_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/braidlog/braid"
)

// wantPages checks that a listing gives in pages just what it gives whole.
func wantPages[T any](t *testing.T, what string, count int, after func(T) braid.Filter, list func(...braid.Filter) iter.Seq2[T, error]) {
	t.Helper()
	whole := must(collect(list()))(t)
	wantEqual(t, what+": the count", len(whole), count)
	for _, size := range []int{1, 2, 7} {
		var got []T
		var last T
		for len(got) <= len(whole) {
			page := must(collect(list(after(last), braid.Limit(size))))(t)
			got = append(got, page...)
			if len(page) < size {
				break
			}
			last = page[size-1]
		}
		wantEqual(t, fmt.Sprintf("%s in pages of %d", what, size), got, whole)
	}
}

// withNamesCrossed returns a store that has each of some names as a topic, as a queue of every topic, and as a group on
// every queue.
func withNamesCrossed(t *testing.T, names []string) *testStore {
	s := newStore(t, async)
	var b braid.Batch
	for _, topic := range names {
		for _, queue := range names {
			check(t, b.Append(topic, queue, text("x")))
			for _, group := range names {
				check(t, b.CommitCursor(s.Queue(topic, queue).Cursor(group), 0))
			}
		}
	}
	must(s.Write(t.Context(), &b))(t)
	return s
}

func TestEveryListingOfQueuesAndCursorsCanBePaged(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	withNamesCrossed(t, []string{"a", "a b", "ab", "世"}).inEveryState(func(t *testing.T, s *braid.Store) {
		for _, c := range []struct {
			topic, prefix string
			queues        int
		}{{"", "", 16}, {"", "a", 12}, {"a", "", 4}, {"ab", "a", 3}} {
			what, prefix := fmt.Sprintf("topic %q, prefix %q", c.topic, c.prefix), braid.Prefix(c.prefix)
			wantPages(t, "queues of "+what, c.queues, braid.AfterQueue, func(f ...braid.Filter) iter.Seq2[braid.QueueInfo, error] {
				return s.Queues(ctx, c.topic, append(f, prefix)...)
			})
			for group, perQueue := range map[string]int{"": 4, "a b": 1} {
				wantPages(t, "cursors of "+what, c.queues*perQueue, braid.AfterCursor, func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] {
					return s.Cursors(ctx, group, c.topic, append(f, prefix)...)
				})
			}
		}
		wantPages(t, "cursors on a queue", 4, braid.AfterCursor, func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] {
			return s.Queue("a", "ab").Cursors(ctx, f...)
		})
	})
}

func TestPageFollowsAQueueOrACursorThatIsNotListed(t *testing.T) {
	t.Parallel()
	s, ctx := withNamesCrossed(t, []string{"b", "d"}), t.Context()
	names := []string{"a", "b", "c", "d", "e"}
	for i := range len(names) * len(names) * len(names) {
		last := braid.CursorInfo{Topic: names[i/25], Queue: names[i/5%5], Group: names[i%5]}
		for what, list := range map[string]func(...braid.Filter) iter.Seq2[braid.CursorInfo, error]{
			"all":       func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] { return s.Cursors(ctx, "", "", f...) },
			"one group": func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] { return s.Cursors(ctx, "d", "b", f...) },
			"one queue": func(f ...braid.Filter) iter.Seq2[braid.CursorInfo, error] {
				return s.Queue("d", "b").Cursors(ctx, f...)
			},
		} {
			want := slices.DeleteFunc(each(must(collect(list()))(t), cursorName), func(name string) bool { return name <= cursorName(last) })
			if got := each(must(collect(list(braid.AfterCursor(last))))(t), cursorName); !slices.Equal(got, want) {
				t.Errorf("%s after %s: got %q, want %q", what, cursorName(last), got, want)
			}
		}
		queueName := func(q braid.QueueInfo) string { return q.Topic + "/" + q.Queue }
		lastQueue := braid.QueueInfo{Topic: last.Topic, Queue: last.Queue}
		want := slices.DeleteFunc([]string{"d/b", "d/d"}, func(name string) bool { return name <= queueName(lastQueue) })
		if got := each(must(collect(s.Queues(ctx, "d", braid.AfterQueue(lastQueue))))(t), queueName); !slices.Equal(got, want) {
			t.Errorf("the queues after %s: got %q, want %q", queueName(lastQueue), got, want)
		}
	}
}

func TestPagingThatWouldSkipItemsIsRefused(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	queue, cursor := braid.AfterQueue(braid.QueueInfo{Topic: "t", Queue: "q"}), braid.AfterCursor(braid.CursorInfo{Topic: "t"})
	wantError(t, "AfterName across groups", errorOf(collect(s.Cursors(ctx, "", "t", braid.AfterName("q")))), braid.ErrInvalid, "AfterCursor")
	for what, err := range map[string]error{
		"cursors after a queue":       errorOf(collect(s.Cursors(ctx, "", "t", queue))),
		"queues after a cursor":       errorOf(collect(s.Queues(ctx, "t", cursor))),
		"topics after a queue":        errorOf(collect(s.Topics(ctx, queue))),
		"scheduled after a name":      errorOf(collect(s.Scheduled(ctx, "", braid.AfterName("q")))),
		"transactions after a name":   errorOf(collect(s.Transactions(ctx, "", braid.AfterName("q")))),
		"a queue with a control byte": errorOf(collect(s.Queues(ctx, "", braid.AfterQueue(braid.QueueInfo{Topic: "\x01"})))),
		"a group with a control byte": errorOf(collect(s.Cursors(ctx, "", "", braid.AfterCursor(braid.CursorInfo{Group: "g\x00"})))),
	} {
		wantError(t, what, err, braid.ErrInvalid)
	}
}
