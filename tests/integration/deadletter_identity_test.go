package integration_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
)

func TestDeletionSparesAForwardedDeadLetter(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("orders", "eu", text("failed"))
		s.giveUpOn("orders", "a", "")
		s.put("orders", "us", text("unrelated"))
		letter := readAll(t, s.Queue("a.dead-letters", "eu"))[0].Message
		copies := [][2]string{{"triage", "us"}, {"triage", "eu"}, {"a.dead-letters", "us"}}
		for _, to := range copies {
			s.put(to[0], to[1], letter)
		}
		must(s.Queue("orders", "us").DeleteAt(ctx, 0))(t)
		check(t, s.DeleteTopic(ctx, "orders"))
		check(t, s.Erase(ctx))
		wantBodies(t, "the dead letter", s.Queue("a.dead-letters", "eu"))
		for _, to := range copies {
			wantBodies(t, "the copy in "+to[0]+"/"+to[1], s.Queue(to[0], to[1]), "failed")
		}

		g := startGroup(t, s.TopicPrefix("tri"), braid.GroupOptions{}, succeed)
		g.wantInAnyOrder("a group on a prefix", "triage/eu#0", "triage/us#0")
		g.stop()
	})
}

func TestDeletionSparesTheDeadLetterOfAMessageThatWasSentBack(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		orders, dead := s.Queue("orders", "eu"), s.Queue("a.dead-letters", "eu")
		s.put("orders", "eu", text("first"))
		s.giveUpOn("orders", "a", "")
		corrected := readAll(t, dead)[0].Message
		corrected.Body = []byte("corrected")
		s.put("orders", "eu", corrected)
		s.giveUpOn("orders", "a", "")

		must(orders.DeleteAt(t.Context(), 0))(t)
		wantBodies(t, "after the first is deleted", dead, "corrected")
		must(orders.DeleteAt(t.Context(), 1))(t)
		wantBodies(t, "after both are deleted", dead)
	})
}

func TestMessageThatWasSentBackGetsADeadLetterAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		m := text("x")
		for offset, group := range []string{"a", "b", "a"} {
			s.put("orders", "eu", m)
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() {
				ended <- s.Topic("orders").Consume(ctx, group, braid.GroupOptions{}, func(_ context.Context, d *braid.Delivery) error {
					if d.Offset == braid.Offset(offset) {
						return braid.ErrPermanent
					}
					return nil
				})
			}()
			synctest.Wait()
			stop()
			wantError(t, "the end of the group", <-ended, context.Canceled)
			m = readAll(t, s.Queue(group+".dead-letters", "eu"))[0].Message
		}
		wantBodies(t, "the dead letters of a", s.Queue("a.dead-letters", "eu"), "x", "x")
	})
}
