package integration_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func failIfBad(_ context.Context, d *braid.Delivery) error {
	if string(d.Body) == "bad" {
		return fmt.Errorf("failure %d", d.Attempt)
	}
	return nil
}

// causes returns the error of each dead letter of group g for a queue.
func causes(s *testStore, queue string) []string {
	return each(readAll(s.t, s.Queue("g.dead-letters", queue)), func(r braid.Record) string { return string(r.Headers[len(r.Headers)-1].Value) })
}

func TestRetriesBackOff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts    braid.GroupOptions
		seconds []int
		buried  bool
	}{
		"by default":     {braid.GroupOptions{}, []int{1, 2, 4, 8, 16, 32, 64, 128, 256}, true},
		"to a cap":       {braid.GroupOptions{MaxAttempts: 5, Backoff: 3 * time.Second, MaxBackoff: 10 * time.Second}, []int{3, 6, 10, 10}, true},
		"a long backoff": {braid.GroupOptions{MaxAttempts: 3, Backoff: time.Hour}, []int{3600, 3600}, true},
		"for ever":       {braid.GroupOptions{MaxAttempts: -1}, []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s.putBatch("t", "q", text("good"), text("bad"))
				g := startGroup(t, s.Topic("t"), c.opts, failIfBad)
				g.want("at first", "t/q#0", "t/q#1")
				for i, seconds := range c.seconds {
					wait := time.Duration(seconds) * time.Second
					info := must(s.Queue("t", "q").Cursor("g").Info(t.Context()))(t)
					wantEqual(t, "the cursor", []any{int(info.Offset), info.Attempts, info.LastError, info.RetryAt},
						[]any{1, i + 1, fmt.Sprint("failure ", i+1), now().Add(wait)})
					advance(wait - 1)
					g.want("just before the retry")
					advance(1)
					g.want("at the retry", fmt.Sprint("t/q#1 attempt ", i+2))
				}
				wantEqual(t, "there is a dead letter", len(causes(s, "q")) == 1, c.buried)
				g.stop()
			})
		})
	}
}

func TestLongestBackoffDoesNotWrapAround(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("bad"))
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Backoff: math.MaxInt64}, failIfBad)
		advance(365 * day)
		g.want("in a year", "t/q#0")
		g.stop()
	})
}

func TestFailingQueueWaitsWhileOthersGoOn(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("bad"))
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 1}, failIfBad)
		s.put("t", "q", text("behind it"))
		s.put("t", "other", text("good"))
		g.want("with no time passing", "t/q#0", "t/other#0")

		c := s.Queue("t", "q").Cursor("g")
		check(t, c.Commit(t.Context(), 0))
		g.want("once a commit has cleared the count", "t/q#0")
		check(t, c.Commit(t.Context(), 1))
		g.want("once a commit has stepped over it", "t/q#1")
		info := must(c.Info(t.Context()))(t)
		wantEqual(t, "the failure", []any{info.Attempts, info.LastError, info.RetryAt}, []any{0, "", time.Time{}})
		g.stop()
	})
}

func TestAttemptsAndTheirTimesLastAcrossRestarts(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		opts := braid.GroupOptions{MaxAttempts: 5, Backoff: time.Hour}
		s.putBatch("t", "q", text("bad"), text("good"))
		startGroup(t, s.Topic("t"), opts, failIfBad).stop()
		attempt := 1
		s.afterEachRestart(func(when string) {
			wantEqual(t, when, must(s.Queue("t", "q").Cursor("g").Info(t.Context()))(t).LastError, fmt.Sprint("failure ", attempt))
			attempt++
			want := []string{fmt.Sprint("t/q#0 attempt ", attempt)}
			g := startGroup(t, s.Topic("t"), opts, func(ctx context.Context, _ *braid.Delivery) error {
				<-ctx.Done()
				return ctx.Err()
			})
			advance(time.Hour - 1)
			g.want(when + ", before the retry")
			advance(1)
			g.want(when+", at the retry", want...)
			g.stop()

			if g = startGroup(t, s.Topic("t"), opts, failIfBad); attempt == opts.MaxAttempts {
				want = append(want, "t/q#1")
			}
			g.want(when+", after an interruption", want...)
			g.stop()
		})
		wantEqual(t, "dead letters", causes(s, "q"), []string{"failure 5"})
	})
}

func TestDeadLetterIsTheStoredMessageAndItsCause(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", text("good"), fullMessage("bad"), text("good"))
		opts := braid.GroupOptions{MaxAttempts: 2, DeadLetterTopic: "t-dead"}
		g := startGroup(t, s.TopicPrefix("t"), opts, func(ctx context.Context, d *braid.Delivery) error {
			defer scribble(d.Message)
			return failIfBad(ctx, d)
		})
		advance(time.Second)
		g.want("attempts, with none at the dead letter", "t/q#0", "t/q#1", "t/q#1 attempt 2", "t/q#2")
		g.stop()

		want := braid.Record{Message: fullMessage("bad"), Topic: "t-dead", Queue: "q", StoredAt: now()}
		for _, h := range [][2]string{
			{"destination", "t-dead"}, {"queue", "q"},
			{"group", "g"}, {"topic", "t"}, {"offset", "1"}, {"attempts", "2"}, {"error", "failure 2"},
		} {
			want.Headers = append(want.Headers, braid.Header{Key: "dead-letter." + h[0], Value: []byte(h[1])})
		}
		s.afterEachRestart(func(when string) {
			g = startGroup(t, s.TopicPrefix("t"), opts, succeed)
			g.want(when)
			g.stop()
			wantRecords(t, when, readAll(t, s.Queue("t-dead", "q")), []braid.Record{want})
		})
	})
}

func TestKindsOfFailure(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		for _, queue := range []string{"permanent", "panic", "long", "deleted", "cancelled elsewhere"} {
			s.put("t", queue, text("x"))
		}
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 2}, func(ctx context.Context, d *braid.Delivery) error {
			switch d.Queue {
			case "panic":
				panic("mine")
			case "long":
				return errors.New(strings.Repeat("世", 10*mib))
			case "cancelled elsewhere":
				return context.Canceled
			case "deleted":
				return errors.Join(errorOf(s.Queue("t", d.Queue).DeleteAt(ctx, 0)), braid.ErrPermanent)
			}
			return fmt.Errorf("no use: %w", braid.ErrPermanent)
		})
		g.take()
		wantEqual(t, "a permanent failure", causes(s, "permanent"), []string{"no use: permanent failure"})
		advance(time.Second)
		g.wantInAnyOrder("retries", "t/cancelled elsewhere#0 attempt 2", "t/long#0 attempt 2", "t/panic#0 attempt 2")
		wantEqual(t, "a panic", causes(s, "panic"), []string{"panic: mine"})
		wantEqual(t, "a long error", causes(s, "long"), []string{strings.Repeat("世", 341) + "\ufffd"})
		wantEqual(t, "another context's end", causes(s, "cancelled elsewhere"), []string{"context canceled"})
		wantEqual(t, "a message that was deleted meanwhile", causes(s, "deleted"), nil)
		g.stop()
	})
}

func TestOutputIsStoredOnceWithTheCursor(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", text("plain"), text("fails"), text("conflict"), text("spoilt"), text("no output"), text("key"), text("key"), text("reset"))
		c := s.Queue("t", "q").Cursor("g")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			body, first := string(d.Body), d.Attempt == 1
			if body == "no output" {
				return nil
			}
			err := d.Output.Append("out", "q", text(fmt.Sprint(body, " ", d.Attempt)))
			switch {
			case body == "fails" && first:
				return errors.New("after making its output")
			case body == "conflict" && first:
				return d.Output.Append("out", "q", text("x"), braid.ExpectNext(99))
			case body == "spoilt" && first:
				_ = d.Output.Append("", "q", text("x")) // the batch remembers the refusal
			case body == "key":
				return d.Output.SetDedupeKey("key")
			case body == "reset":
				return c.Commit(ctx, braid.End)
			}
			return err
		})
		advance(time.Minute)
		g.stop()
		s.throughout(func(when string, s *braid.Store) {
			wantBodies(t, when, s.Queue("out", "q"), "plain 1", "fails 2", "conflict 2", "spoilt 2", "key 1")
			wantCursor(t, when, s.Queue("t", "q").Cursor("g"), 8)
		})
	})
}

func TestOutputMayMoveTheGroupsOwnCursor(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(5)...)
		c, attempts := s.Queue("t", "q").Cursor("g"), 0
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			if attempts++; attempts > 9 { // so that a loop shows as a failure
				<-ctx.Done()
			}
			next := map[braid.Offset]braid.Offset{0: 1, 1: 4, 4: 5}[d.Offset]
			return errors.Join(d.Output.Append("out", "q", d.Message), d.Output.CommitCursor(c, next))
		})
		g.want("attempts", "t/q#0", "t/q#1", "t/q#4")
		g.stop()
		wantBodies(t, "the output", s.Queue("out", "q"), "0", "1", "4")
		wantCursor(t, "in the end", c, 5)
	})
}

func TestDeliveryIsTheHandlersToKeep(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		want := s.putBatch("t", "q", fullMessages(3)...)
		var kept []*braid.Delivery
		startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(_ context.Context, d *braid.Delivery) error {
			kept = append(kept, d)
			return d.Output.Append("out", "q", text("x"))
		}).stop()
		s.reopen()
		wantRecords(t, "the messages", each(kept, func(d *braid.Delivery) braid.Record { return d.Record }), want)
		must(s.Write(t.Context(), &kept[0].Output))(t)
		wantCursor(t, "after an output is written again", s.Queue("t", "q").Cursor("g"), 3)
	})
}

func TestFullStoreIsNoFailureOfTheMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.capAt(storeCap, "")
		s.put("t", "q", bulky(0, 128*kib))
		s.model("filler", "q").fill(100 * kib)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 1}, func(_ context.Context, d *braid.Delivery) error {
			return d.Output.Append("out", "q", d.Message)
		})
		g.want("while the store is full", "t/q#0")
		s.configure("", "store.max.bytes", "")
		advance(5 * time.Second)
		g.want("once there is room", "t/q#0")
		g.stop()
		wantEqual(t, "outputs", len(readAll(t, s.Queue("out", "q"))), 1)
	})
}
