package integration_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestFollowerPagesThroughGapsByItsTokens(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		for i := range 5 {
			s.putBatch("t", strconv.Itoa(i), text("a"), text("b"))
		}
		token := must(s.Token(t.Context()))(t)
		for i := range 5 {
			must(s.Queue("t", strconv.Itoa(i)).DeleteAt(t.Context(), 0))(t)
		}
		check(t, s.Compact(t.Context(), ""))
		s.put("t", "0", text("later"))
		var got []string
		for range 3 {
			for _, c := range must(collect(s.Topic("t").Follow(t.Context(), token, braid.WithDeletions(), braid.Limit(2))))(t) {
				got, token = append(got, c.Queue+string(c.Body)), c.Token()
			}
		}
		wantEqual(t, "the changes", got, []string{"0", "1", "2", "3", "4", "0later"})
	})
}

// failAll runs a group that gives up on every message, until the store closes.
func failAll(s *testStore, scope *braid.Scope, group string, opts braid.GroupOptions) {
	go func() {
		err := scope.Consume(context.Background(), group, opts, func(context.Context, *braid.Delivery) error { return braid.ErrPermanent })
		wantError(s.t, "the end of the group", err, braid.ErrClosed)
	}()
}

func TestDeadLettersAreNeitherRefusedNorCompactedAway(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("", "cleanup.policy", "compact")
		s.configure("t", "cleanup.policy", "delete")
		s.configure("own.dead-letters", "cleanup.policy", "compact")
		s.putBatch("t", "q", text("keyless"), keyed("k", "1"), keyed("k", "2"))
		failAll(s, s.Topic("t"), "g", braid.GroupOptions{})
		failAll(s, s.Topic("t"), "own", braid.GroupOptions{})
		synctest.Wait()
		check(t, s.Compact(t.Context(), ""))
		wantEqual(t, "dead letters under the default", len(readAll(t, s.Queue("g.dead-letters", "q"))), 3)
		wantEqual(t, "the key of one that needs it", string(readAll(t, s.Queue("own.dead-letters", "q"))[0].Key), "t@0")
	})
}

func TestGroupsDoNotPassDeadLettersRoundForEver(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("bad"))
		failAll(s, s.TopicPrefix(""), "a", braid.GroupOptions{IncludeDeadLetters: true})
		failAll(s, s.TopicPrefix(""), "b", braid.GroupOptions{IncludeDeadLetters: true})
		synctest.Wait()
		wantEqual(t, "a's dead letters: the message, and b's of it", len(readAll(t, s.Queue("a.dead-letters", "q"))), 2)
	})
}

func TestCursorFollowYieldsToOthersMoves(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx, c := t.Context(), s.Queue("t", "q").Cursor("g")
		s.putBatch("t", "q", numbered(3)...)
		check(t, c.Commit(ctx, 2))
		var got []braid.Offset
		for r, err := range c.Follow(ctx, braid.Limit(4)) {
			if check(t, err); got == nil {
				check(t, c.Commit(ctx, 0))
			}
			got = append(got, r.Offset)
		}
		wantEqual(t, "the offsets", got, []braid.Offset{2, 0, 1, 2})

		for _, err := range s.Queue("t", "q").Cursor("new").Follow(ctx, braid.Limit(1)) {
			check(t, errors.Join(err, s.DeleteTopic(ctx, "t")))
		}
		wantEqual(t, "cursors of a deleted topic", len(must(collect(s.Cursors(ctx, "", "")))(t)), 0)
	})
}

func TestCursorFollowPassesWhatItsFilterSkips(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.putBatch("t", "q", numbered(10)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c := s.Queue("t", "q").Cursor("g")
		wantError(t, "the loop", errorOf(collect(c.Follow(ctx, braid.WithTag("none")))), context.DeadlineExceeded)
		wantEqual(t, "the cursor", must(c.Info(t.Context()))(t).Offset, 10)
	})
}

func TestPrepareRefusesACursorPastTheEnd(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	for next, want := range map[braid.Offset]error{1: nil, 2: braid.ErrInvalid} {
		var b braid.Batch
		check(t, errors.Join(b.Append("t", "q", text("x")), b.CommitCursor(s.Queue("t", "q").Cursor("g"), next)))
		wantError(t, "Prepare", s.Prepare(t.Context(), strconv.Itoa(int(next)), &b, time.Hour), want)
	}
}

func TestHookThatPanicsOrHangsIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		s := newStore(t, braid.Options{ResolveTransaction: func(ctx context.Context, _ braid.Transaction) (bool, error) {
			switch calls.Add(1) {
			case 1:
				panic("no database")
			case 2:
				<-ctx.Done()
				return false, ctx.Err()
			}
			return true, nil
		}})
		var b braid.Batch
		check(t, errors.Join(b.Append("t", "q", text("x")), s.Prepare(t.Context(), "tx", &b, time.Second)))
		advance(2 * time.Minute)
		wantEqual(t, "messages, and calls", [2]int{len(readAll(t, s.Queue("t", "q"))), int(calls.Load())}, [2]int{1, 3})
	})
}
