package integration_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

type handler func(context.Context, *braid.Delivery) error

func succeed(context.Context, *braid.Delivery) error { return nil }

// slowly takes a pause of the bubble's time over each message, which nothing cuts short.
func slowly(pause time.Duration) handler {
	return func(context.Context, *braid.Delivery) error {
		time.Sleep(pause)
		return nil
	}
}

// A group runs the consumer group "g" in a synctest bubble, and notes each attempt as it starts.
type group struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  chan error

	mu       sync.Mutex
	attempts []string // topic/queue#offset, and from the second on, the attempt
}

func startGroup(t *testing.T, sc *braid.Scope, opts braid.GroupOptions, handle handler) *group {
	ctx, cancel := context.WithCancel(t.Context())
	g := &group{t: t, cancel: cancel, ended: make(chan error, 1)}
	go func() {
		g.ended <- sc.Consume(ctx, "g", opts, func(ctx context.Context, d *braid.Delivery) error {
			note := fmt.Sprintf("%s/%s#%d", d.Topic, d.Queue, d.Offset)
			if d.Attempt != 1 {
				note += fmt.Sprint(" attempt ", d.Attempt)
			}
			g.mu.Lock()
			g.attempts = append(g.attempts, note)
			g.mu.Unlock()
			return handle(ctx, d)
		})
	}()
	synctest.Wait()
	return g
}

// take returns the attempts since the last call. It lets no time pass.
func (g *group) take() (attempts []string) {
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	attempts, g.attempts = g.attempts, nil
	return attempts
}

func (g *group) want(what string, want ...string) {
	g.t.Helper()
	wantEqual(g.t, what, g.take(), want)
}

func (g *group) wantInAnyOrder(what string, want ...string) {
	g.t.Helper()
	wantEqual(g.t, what, slices.Sorted(slices.Values(g.take())), want)
}

func (g *group) stop() {
	g.t.Helper()
	g.cancel()
	wantError(g.t, "Consume", <-g.ended, context.Canceled)
}

func TestWorkersShareQueuesAndKeepEachInOrder(t *testing.T) {
	const queues, workers, rounds = 12, 4, 20
	inBubbles(t, func(t *testing.T, s *testStore) {
		var mu sync.Mutex
		busy, next, most := map[string]bool{}, map[string]braid.Offset{}, 0
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: workers}, func(_ context.Context, d *braid.Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			if busy[d.Queue] || d.Offset != next[d.Queue] {
				t.Errorf("queue %s: got offset %d, want %d; busy: %v", d.Queue, d.Offset, next[d.Queue], busy[d.Queue])
			}
			busy[d.Queue], next[d.Queue] = true, d.Offset+1
			most = max(most, len(busy))
			mu.Unlock()
			time.Sleep(time.Duration(d.Offset%5) * 10 * time.Millisecond)
			mu.Lock()
			delete(busy, d.Queue)
			return nil
		})
		for range rounds {
			var b braid.Batch
			for q := range queues {
				check(t, b.Append("t", strconv.Itoa(q), text("x")))
			}
			must(s.Write(t.Context(), &b))(t)
			advance(15 * time.Millisecond)
		}
		advance(time.Minute)
		for q := range queues {
			wantCursor(t, "while the group runs", s.Queue("t", strconv.Itoa(q)).Cursor("g"), rounds)
		}
		g.stop()
		wantEqual(t, "attempts", len(g.take()), queues*rounds)
		wantEqual(t, "handlers at once", most, workers)
		s.wantSound()
	})
}

func TestGroupTakesBacklogsAndNewQueuesInItsScope(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		for _, topic := range []string{"t-fresh", "t-halfway", "t-done", "u"} {
			s.putBatch(topic, "q", numbered(2)...)
		}
		check(t, errors.Join(s.Queue("t-halfway", "q").Cursor("g").Commit(ctx, 1), s.Queue("t-done", "q").Cursor("g").Commit(ctx, 2),
			s.Queue("t-fresh", "q").Cursor("another group").Commit(ctx, 2)))
		g := startGroup(t, s.TopicPrefix("t-"), braid.GroupOptions{}, succeed)
		g.wantInAnyOrder("the backlog", "t-fresh/q#0", "t-fresh/q#1", "t-halfway/q#1")

		s.put("t", "-", text("outside"))
		s.put("t-done", "new", text("x"))
		g.want("a new queue", "t-done/new#0")
		s.send("t-new", "q", text("x"), after(time.Second))
		check(t, s.Prepare(ctx, "tx", batchOf(t, "t-new", "q", "x"), day))
		g.want("pending messages")
		advance(time.Second)
		g.want("a release into a new topic", "t-new/q#0")
		must(s.Commit(ctx, "tx"))(t)
		g.want("a commit", "t-new/q#1")
		check(t, s.Rebuild(ctx))
		check(t, s.Queue("t-done", "q").Delete(ctx))
		s.put("t-done", "q", text("x"))
		g.want("a queue that was deleted", "t-done/q#2")
		g.stop()

		s.afterEachRestart(func(when string) {
			g = startGroup(t, s.TopicPrefix("t-"), braid.GroupOptions{}, succeed)
			g.want(when)
			g.stop()
		})
	})
}

func TestGroupsThatAreRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		for _, opts := range []braid.GroupOptions{{Workers: -1}, {Backoff: -1}, {MaxBackoff: -1}, {DeadLetterTopic: "t"}, {DeadLetterTopic: "\n"}} {
			wantError(t, fmt.Sprintf("%+v", opts), s.Topic("t").Consume(ctx, "g", opts, succeed), braid.ErrInvalid)
		}
		wantError(t, "no name", s.Topic("t").Consume(ctx, "", braid.GroupOptions{}, succeed), braid.ErrInvalid)
		wantError(t, "no handler", s.Topic("t").Consume(ctx, "g", braid.GroupOptions{}, nil), braid.ErrInvalid)

		g := startGroup(t, s.Topic("ab"), braid.GroupOptions{}, succeed)
		for _, sc := range []*braid.Scope{s.Topic("ab"), s.TopicPrefix("ab"), s.TopicPrefix("a"), s.TopicPrefix("")} {
			wantError(t, "an overlapping scope", sc.Consume(ctx, "g", braid.GroupOptions{}, succeed), braid.ErrConflict)
		}
		for _, sc := range []*braid.Scope{s.Topic("a"), s.Topic("abc"), s.TopicPrefix("abc")} {
			startGroup(t, sc, braid.GroupOptions{}, succeed).stop()
		}
		wantError(t, "another group", s.Topic("ab").Consume(ctx, "h", braid.GroupOptions{}, succeed), context.DeadlineExceeded)
		g.stop()
	})
}

func TestSlowQueueHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "stuck", numbered(2)...)
		s.putBatch("t", "long", numbered(1000)...)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 2}, func(ctx context.Context, d *braid.Delivery) error {
			if d.Queue == "stuck" {
				<-ctx.Done()
			}
			return slowly(time.Second)(ctx, d)
		})
		g.wantInAnyOrder("at first", "t/long#0", "t/stuck#0")
		s.put("t", "short", text("x"))
		advance(2 * time.Second)
		g.want("with one worker left", "t/short#0", "t/long#1")
		g.stop()
	})
}

func TestIdleQueuesCostAGroupNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		goroutines := func() int { // The record cache starts its own at the first read that needs it.
			return len(slices.DeleteFunc(bubbleGoroutines(), func(stack string) bool { return strings.Contains(stack, "ristretto") }))
		}
		before := goroutines()
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, succeed)
		var b braid.Batch
		for q := range 500 {
			check(t, b.Append("t", strconv.Itoa(q), text("x")))
		}
		must(s.Write(t.Context(), &b))(t)
		wantEqual(t, "attempts", len(g.take()), 500)
		advance(8 * day)
		wantEqual(t, "goroutines, with that of Consume", goroutines(), before+1)
		woken := wakeUps()
		advance(3650 * day)
		wantAtMost(t, "wake-ups in ten years", int64(wakeUps()-woken), 1000)
		s.put("t", "7", text("x"))
		g.want("ten years on", "t/7#1")
		g.stop()
	})
}

func TestGroupCommitsAtLeastEvery256Messages(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(700)...)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			info, err := s.Queue("t", "q").Cursor("g").Info(ctx)
			if at := max(info.Offset, 0); err != nil || at > d.Offset || d.Offset-at >= 256 {
				t.Errorf("the cursor is at %d while the handler has %d: %v", at, d.Offset, err)
			}
			return nil
		})
		wantEqual(t, "attempts", len(g.take()), 700)
		g.stop()
	})
}

func TestStoppingDrainsTheHandlersAndCommits(t *testing.T) {
	t.Parallel()
	for how, want := range map[string]error{"cancel": context.Canceled, "Close": braid.ErrClosed} {
		t.Run(how, func(t *testing.T) {
			inBubbles(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "finishes", numbered(9)...)
				s.putBatch("t", "gives up", numbered(9)...)
				var drained atomic.Int32
				g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 1}, func(ctx context.Context, d *braid.Delivery) error {
					if d.Offset < 3 {
						return nil
					}
					<-ctx.Done()
					time.Sleep(time.Minute)
					if drained.Add(1); d.Queue == "gives up" {
						return errors.New("an error that does not wrap the context's")
					}
					_, err := s.Queue("out", "q").Append(context.WithoutCancel(ctx), text("appended"))
					return errors.Join(err, d.Output.Append("out", "q", text("output")))
				})
				if wantEqual(t, "attempts", len(g.take()), 8); how == "Close" {
					check(t, s.Close())
				} else {
					g.cancel()
				}
				wantError(t, "Consume", <-g.ended, want)
				wantEqual(t, "handlers that have returned", drained.Load(), 2)
				g.want("attempts since the stop")

				s.reopen()
				wantCursor(t, "after a success", s.Queue("t", "finishes").Cursor("g"), 4)
				wantCursor(t, "after an interruption", s.Queue("t", "gives up").Cursor("g"), 3)
				wantBodies(t, "the output", s.Queue("out", "q"), "appended", "output")
				wantBodies(t, "dead letters", s.Queue("g.dead-letters", "gives up"))
				g = startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(time.Second))
				g.wantInAnyOrder("first attempts, after a restart", "t/finishes#4", "t/gives up#3")
				g.stop()
			})
		})
	}
}

func TestResetOfAnIdleGroup(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", timed(3)...)
		ctx, c := t.Context(), s.Queue("t", "q").Cursor("g")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, succeed)
		g.want("at first", "t/q#0", "t/q#1", "t/q#2")
		check(t, c.CommitTime(ctx, minute(1)))
		g.want("after CommitTime", "t/q#1", "t/q#2")
		check(t, c.Delete(ctx))
		g.want("after Delete", "t/q#0", "t/q#1", "t/q#2")
		g.stop()
	})
}

func TestResetWhileAHandlerRuns(t *testing.T) {
	for _, c := range []struct {
		name     string
		from, to braid.Offset
		want     []string
	}{
		{"forward", 1, 5, []string{"t/q#5"}},
		{"to the end", 1, braid.End, nil},
		{"back", 2, 1, []string{"t/q#1", "t/q#2", "t/q#3", "t/q#4", "t/q#5"}},
		{"to where it was last stored", 2, 2, []string{"t/q#2", "t/q#3", "t/q#4", "t/q#5"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", numbered(6)...)
				cursor, reset := s.Queue("t", "q").Cursor("g"), make(chan struct{})
				check(t, cursor.Commit(t.Context(), c.from))
				g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(_ context.Context, d *braid.Delivery) error {
					if d.Offset == 3 {
						<-reset
					}
					return nil
				})
				g.take()
				check(t, cursor.Commit(t.Context(), c.to))
				close(reset)
				g.want("after the reset", c.want...)
				wantCursor(t, "in the end", cursor, 6)
				g.stop()
			})
		})
	}
}

func TestDeletingAQueueWhileAHandlerRuns(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(3)...)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(time.Millisecond))
		g.want("at first", "t/q#0")
		check(t, s.Queue("t", "q").Delete(t.Context()))
		advance(time.Second)
		g.want("once the queue is deleted")
		wantEqual(t, "cursors", must(collect(s.Cursors(t.Context(), "", "")))(t), nil)
		g.stop()
	})
}

func TestMessageThatIsDeletedBeforeItsTurnIsNotDelivered(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(3)...)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(time.Millisecond))
		must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
		advance(time.Second)
		g.want("attempts", "t/q#0", "t/q#2")
		g.stop()
	})
}

func TestMissedCountsWhatWasTrimmedPastTheCursor(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		for _, queue := range []string{"behind", "no cursor"} {
			s.putBatch("t", queue, numbered(8)...)
			check(t, errors.Join(s.Queue("t", queue).DeleteBefore(ctx, 5), errorOf(s.Queue("t", queue).DeleteAt(ctx, 6))))
		}
		check(t, s.Queue("t", "behind").Cursor("g").Commit(ctx, 2))
		missed := map[string][]int64{}
		startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 1}, func(_ context.Context, d *braid.Delivery) error {
			missed[d.Queue] = append(missed[d.Queue], d.Missed)
			return nil
		}).stop()
		wantEqual(t, "Missed", missed, map[string][]int64{"behind": {3, 0}, "no cursor": {0, 0}})
	})
}
