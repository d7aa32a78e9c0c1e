package integration_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestGroupsOnOnePrefixPassOverDeadLetters(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("app.orders", "q", text("bad"))
		topics := []string{"app.0.dead-letters", "app.1.dead-letters", "app.2.dead-letters", "app.failed", "app.shared"}
		for i, topic := range topics {
			failAll(s, s.TopicPrefix("app."), fmt.Sprint("app.", i), braid.GroupOptions{DeadLetterTopic: topic})
		}
		synctest.Wait()
		for _, topic := range topics {
			wantBodies(t, topic, s.Queue(topic, "q"), "bad")
			wantEqual(t, "cursors in "+topic, must(collect(s.Cursors(t.Context(), "", topic)))(t), nil)
		}
		letter := readAll(t, s.Queue("app.failed", "q"))[0].Message
		shared := readAll(t, s.Queue("app.shared", "q"))[0].Message
		s.reopen()

		s.put("app.orders", "again", letter)
		s.putBatch("app.shared", "q", text("ordinary"), shared)
		g := startGroup(t, s.TopicPrefix("app."), braid.GroupOptions{}, succeed)
		g.wantInAnyOrder("by default", "app.orders/again#0", "app.orders/q#0", "app.shared/q#1")
		wantCursor(t, "among dead letters", s.Queue("app.shared", "q").Cursor("g"), 3)
		g.stop()

		g = startGroup(t, s.Topic("app.failed"), braid.GroupOptions{}, succeed)
		g.want("on the topic itself", "app.failed/q#0")
		g.stop()

		g = startGroup(t, s.TopicPrefix("app."), braid.GroupOptions{IncludeDeadLetters: true}, succeed)
		g.wantInAnyOrder("when asked for", "app.0.dead-letters/q#0", "app.1.dead-letters/q#0", "app.2.dead-letters/q#0")
		g.stop()
	})
}

func TestGroupFindsAMessageBehindManyDeadLetters(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("in", "q", numbered(600)...)
		failAll(s, s.Topic("in"), "other", braid.GroupOptions{DeadLetterTopic: "t"})
		g := startGroup(t, s.TopicPrefix("t"), braid.GroupOptions{}, succeed)
		g.want("among dead letters")
		s.put("t", "q", text("ordinary"))
		g.want("behind them", "t/q#600")
		g.stop()
	})
}

// removals are the ways for the first message of t/q, whose key is "k", to die.
var removals = map[string]func(context.Context, *braid.Queue) error{
	"DeleteAt":     func(ctx context.Context, q *braid.Queue) error { return errorOf(q.DeleteAt(ctx, 0)) },
	"DeleteKey":    func(ctx context.Context, q *braid.Queue) error { return errorOf(q.DeleteKey(ctx, []byte("k"))) },
	"DeleteBefore": func(ctx context.Context, q *braid.Queue) error { return q.DeleteBefore(ctx, 1) },
}

func wantNoRetry(t *testing.T, when string, s *braid.Store) {
	t.Helper()
	infos := must(collect(s.Cursors(t.Context(), "g", "t")))(t)
	for _, info := range append(infos, must(s.Queue("t", "q").Cursor("g").Info(t.Context()))(t)) {
		wantEqual(t, "the retry, "+when, []any{info.Attempts, info.LastError, info.RetryAt}, []any{0, "", time.Time{}})
	}
}

func TestRemovingTheFailingMessageEndsTheWait(t *testing.T) {
	t.Parallel()
	opts := braid.GroupOptions{Backoff: time.Hour}
	for name, remove := range removals {
		t.Run(name+" while the group runs", func(t *testing.T) {
			inBubbles(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", keyed("k", "bad"), text("good"), text("good"))
				g := startGroup(t, s.Topic("t"), opts, failIfBad)
				must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
				g.want("while the message is there", "t/q#0")
				check(t, remove(t.Context(), s.Queue("t", "q")))
				g.want("with no time passing", "t/q#2")
				wantNoRetry(t, "afterwards", s.Store)
				g.stop()
			})
		})
		t.Run(name+" while it is stopped", func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s.put("t", "q", keyed("k", "bad"))
				startGroup(t, s.Topic("t"), opts, failIfBad).stop()
				check(t, remove(t.Context(), s.Queue("t", "q")))
				s.throughout(func(when string, s *braid.Store) { wantNoRetry(t, when, s) })
				s.put("t", "q", text("good"))
				g := startGroup(t, s.Topic("t"), opts, failIfBad)
				g.want("with no time passing", "t/q#1")
				g.stop()
			})
		})
	}
}

func TestFailureOfAMessageThatIsDeletedMeanwhileLeavesNoText(t *testing.T) {
	t.Parallel()
	for name, remove := range removals {
		for _, maxAttempts := range []int{1, 2} {
			t.Run(fmt.Sprint(name, maxAttempts), func(t *testing.T) {
				inBubbles(t, func(t *testing.T, s *testStore) {
					s.putBatch("t", "q", keyed("k", "private"), text("good"))
					erased := make(chan struct{})
					g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: maxAttempts}, func(_ context.Context, d *braid.Delivery) error {
						if d.Offset > 0 {
							return nil
						}
						<-erased
						return fmt.Errorf("cannot parse %s", d.Body)
					})
					check(t, remove(t.Context(), s.Queue("t", "q")))
					check(t, s.Erase(t.Context()))
					close(erased)
					g.want("attempts", "t/q#0", "t/q#1")
					g.stop()
					wantEqual(t, "files with the text", filesWith(t, s.dir, "private"), nil)
				})
			})
		}
	}
}

func TestTheCursorThatAClaimHasMadeIsListed(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("x"))
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(time.Hour))
		wantEqual(t, "cursors while the handler runs", len(must(collect(s.Cursors(t.Context(), "", "")))(t)), 1)
		g.stop()
	})
}

func TestDeletingAQueueTakesTheCursorThatAClaimHasMade(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("x"))
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(time.Hour))
		check(t, s.Queue("t", "q").Delete(t.Context()))
		wantEqual(t, "cursors while the handler runs", must(collect(s.Cursors(t.Context(), "", "")))(t), nil)
		g.stop()
	})
}

func TestResetToTheStoredOffsetDropsTheOutput(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(3)...)
		reset := false
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			if d.Offset == 1 && !reset {
				reset = true
				return errors.Join(d.Output.Append("out", "q", text("dropped")), s.Queue("t", "q").Cursor("g").Commit(ctx, 1))
			}
			return d.Output.Append("out", "q", d.Message)
		})
		g.want("attempts", "t/q#0", "t/q#1", "t/q#1", "t/q#2")
		g.stop()
		wantBodies(t, "the output", s.Queue("out", "q"), "0", "1", "2")
	})
}

func TestResetUnderCursorFollowTakesEffectAtTheNextMessage(t *testing.T) {
	t.Parallel()
	commit := func(to braid.Offset) func(context.Context, *braid.Cursor) error {
		return func(ctx context.Context, c *braid.Cursor) error { return c.Commit(ctx, to) }
	}
	remove := func(ctx context.Context, c *braid.Cursor) error { return c.Delete(ctx) }
	for name, c := range map[string]struct {
		exists bool
		reset  func(context.Context, *braid.Cursor) error
		want   []braid.Offset
	}{
		"forward":                     {true, commit(400), []braid.Offset{2, 3, 400, 401}},
		"back":                        {true, commit(1), []braid.Offset{2, 3, 1, 2}},
		"to where it was last stored": {true, commit(2), []braid.Offset{2, 3, 2, 3}},
		"deleted":                     {true, remove, []braid.Offset{2, 3, 0, 1}},
		"a new one deleted":           {false, remove, []braid.Offset{0, 1, 0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", numbered(600)...)
				cursor := s.Queue("t", "q").Cursor("g")
				if c.exists {
					check(t, cursor.Commit(t.Context(), 2))
				}
				var got []braid.Offset
				for r, err := range cursor.Follow(t.Context(), braid.Limit(4)) {
					check(t, err)
					got = append(got, r.Offset)
					if len(got) == 2 {
						check(t, c.reset(t.Context(), cursor))
					}
				}
				wantEqual(t, "the offsets", got, c.want)
				wantCursor(t, "in the end", cursor, c.want[3]+1)
			})
		})
	}
}

func TestResetWakesACursorFollowThatWaits(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		history := s.putBatch("t", "q", numbered(3)...)
		cursor := s.Queue("t", "q").Cursor("g")
		f := startFollower(cursor.Follow(t.Context()))
		f.wantNext(t, "history", history...)
		check(t, cursor.Commit(t.Context(), 1))
		f.wantNext(t, "after the reset", history[1:]...)
		s.reopen()
		f.wantEnded(t, "after Close", braid.ErrClosed)
	})
}

func TestTwoLoopsOnOneCursorBothGetEveryMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		all := s.putBatch("t", "q", numbered(600)...)
		cursor := s.Queue("t", "q").Cursor("g")
		var slow []braid.Record
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for r, err := range cursor.Follow(ctx, braid.Limit(len(all))) {
			check(t, err)
			if slow == nil {
				wantRecords(t, "the fast loop", must(collect(cursor.Follow(ctx, braid.Limit(500))))(t), all[:500])
			}
			slow = append(slow, r)
		}
		wantRecords(t, "the slow loop", slow, all)
		wantCursor(t, "in the end", cursor, 600)
	})
}

// A hostileError panics in the method that it names, and in all of them if it is nil.
type hostileError struct{ method string }

func (e *hostileError) in(method string) {
	if e.method == method {
		panic(unprintable{})
	}
}

func (e *hostileError) Error() string { e.in("Error"); return "hostile" }
func (e *hostileError) Is(error) bool { e.in("Is"); return false }
func (e *hostileError) Unwrap() error { e.in("Unwrap"); return nil }

// An unprintable gets past the one recovery that package fmt makes.
type unprintable struct{}

func (unprintable) String() string { panic(unprintable{}) }

// An exitingError ends the goroutine that prints it.
type exitingError struct{}

func (exitingError) Error() string {
	runtime.Goexit()
	return ""
}

func TestHostileFailuresAreFailedAttempts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fail  func() error
		cause string
	}{
		"a typed nil":     {func() error { return (*hostileError)(nil) }, "*integration_test.hostileError that panics"},
		"Error panics":    {func() error { return &hostileError{"Error"} }, "*integration_test.hostileError that panics"},
		"Is panics":       {func() error { return &hostileError{"Is"} }, "hostile"},
		"Unwrap panics":   {func() error { return &hostileError{"Unwrap"} }, "hostile"},
		"a joined one":    {func() error { return errors.Join((*hostileError)(nil)) }, "that panics"},
		"a hostile panic": {func() error { panic(unprintable{}) }, "panic: a integration_test.unprintable that panics"},
		"Goexit":          {func() error { runtime.Goexit(); return nil }, "ended its goroutine"},
		"Goexit in Error": {func() error { return exitingError{} }, "ended its goroutine"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", numbered(3)...)
				g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 2, Workers: 1}, func(_ context.Context, d *braid.Delivery) error {
					if d.Offset == 1 {
						return c.fail()
					}
					return nil
				})
				advance(time.Second)
				g.want("attempts", "t/q#0", "t/q#1", "t/q#1 attempt 2", "t/q#2")
				g.stop()
				if got := causes(s, "q"); len(got) != 1 || !strings.Contains(got[0], c.cause) {
					t.Errorf("the dead letters have the causes %q, want one with %q", got, c.cause)
				}
			})
		})
	}
}
