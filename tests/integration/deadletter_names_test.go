package integration_test

import "testing"

func TestEraseTakesTheNameOfAnEmptiedDeadLetterQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.put("t", "alice:bob", text("x"))
		s.giveUpOn("t", "g", "graves")
		must(s.Queue("graves", "alice:bob").DeleteAt(ctx, 0))(t)
		s.compact()
		s.reopenFromLog()
		check(t, s.Queue("t", "alice:bob").Delete(ctx))
		check(t, s.Erase(ctx))
		wantEqual(t, "files with the queue's name", filesWith(t, s.dir, "alice:bob"), nil)
		wantEqual(t, "files with the topic's name", filesWith(t, s.dir, "graves"), nil)

		// Once it has been deleted, the topic is an ordinary one.
		check(t, s.DeleteTopic(ctx, "graves"))
		s.put("graves", "q", text("x"))
		must(s.Queue("graves", "q").DeleteAt(ctx, 0))(t)
		s.put("t", "q", text("x"))
		check(t, s.Queue("t", "q").Delete(ctx))
		wantEqual(t, "the queues of an ordinary topic", s.queuesOf("graves"), []string{"q"})
		s.wantSound()
	})
}
