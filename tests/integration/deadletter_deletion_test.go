package integration_test

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

// giveUpOn has a group move all of a topic's messages to a dead-letter topic, and stops it.
func (s *testStore) giveUpOn(topic, group, deadLetterTopic string) {
	s.t.Helper()
	ctx, stop := context.WithCancel(s.t.Context())
	ended := make(chan error)
	go func() {
		ended <- s.Topic(topic).Consume(ctx, group, braid.GroupOptions{DeadLetterTopic: deadLetterTopic},
			func(context.Context, *braid.Delivery) error { return braid.ErrPermanent })
	}()
	synctest.Wait()
	stop()
	wantError(s.t, "the end of the group", <-ended, context.Canceled)
}

func (s *testStore) queuesOf(topic string) []string {
	s.t.Helper()
	infos := must(collect(s.Queues(s.t.Context(), topic)))(s.t)
	return each(infos, func(info braid.QueueInfo) string { return info.Queue })
}

func TestDeletionsReachDeadLetters(t *testing.T) {
	t.Parallel()
	secret := marked("SECRET")
	for name, remove := range map[string]func(context.Context, *testStore) error{
		"offset": func(ctx context.Context, s *testStore) error { return errorOf(s.Queue("t", "q").DeleteAt(ctx, 0)) },
		"key": func(ctx context.Context, s *testStore) error {
			return errorOf(s.Queue("t", "q").DeleteKey(ctx, secret.Key))
		},
		"key in the topic": func(ctx context.Context, s *testStore) error { return errorOf(s.DeleteKey(ctx, "t", secret.Key)) },
		"lookup key in the topic": func(ctx context.Context, s *testStore) error {
			return errorOf(s.DeleteLookupKey(ctx, "t", secret.LookupKeys[0]))
		},
		"queue": func(ctx context.Context, s *testStore) error { return s.Queue("t", "q").Delete(ctx) },
		"topic": func(ctx context.Context, s *testStore) error { return s.DeleteTopic(ctx, "t") },
	} {
		for state, expired := range map[string]bool{"alive": false, "expired": true} {
			t.Run(name+", "+state, func(t *testing.T) {
				inBubble(t, func(t *testing.T, s *testStore) {
					ctx := t.Context()
					s.put("t", "q", secret)
					s.put("u", "q", text("another topic's, at the same offset"))
					s.giveUpOn("t", "g", "failed")
					s.giveUpOn("u", "g", "failed")
					s.giveUpOn("failed", "h", "")
					if expired { // Neither of these may touch the dead letters.
						s.configure("t", "retention.ms", "1000")
						advance(time.Second)
						check(t, s.Queue("failed", "q").DeleteBefore(ctx, 1))
						check(t, s.Erase(ctx))
						s.reopenFromLog()
					}
					wantBodies(t, "at first", s.Queue("h.dead-letters", "q"), "SECRET body", "another topic's, at the same offset")

					check(t, errors.Join(remove(ctx, s), s.Erase(ctx)))
					s.wantNoSecret()
					for _, topic := range []string{"u", "failed", "h.dead-letters"} {
						wantBodies(t, topic, s.Queue(topic, "q"), "another topic's, at the same offset")
					}
					s.wantSound()
				})
			})
		}
	}
}

func TestDeletionLeavesTheDeadLettersOfOtherMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.putBatch("t", "q", keyed("k", "first"), keyed("k", "second"), keyed("j", "third"))
		s.put("t", "r", keyed("j", "in another queue"))
		s.put("u", "q", keyed("j", "in another topic"))
		s.giveUpOn("t", "g", "")
		s.giveUpOn("u", "g", "")
		sentBack := readAll(t, s.Queue("g.dead-letters", "q"))[1].Message
		s.put("t", "q", sentBack)

		wantEqual(t, "DeleteAt", must(s.Queue("t", "q").DeleteAt(ctx, 1))(t), 1)
		wantEqual(t, "DeleteKey", must(s.Queue("t", "q").DeleteKey(ctx, []byte("j")))(t), 1)
		wantBodies(t, "the queue", s.Queue("t", "q"), "first", "second")
		wantBodies(t, "its dead letters", s.Queue("g.dead-letters", "q"), "first", "in another topic")
		wantBodies(t, "the other queue's", s.Queue("g.dead-letters", "r"), "in another queue")
	})
}

func TestDeletionInACompactedTopicTakesTheDeadLettersOfOlderVersions(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("t", "cleanup.policy", "compact")
		s.put("t", "q", keyed("k", "SECRET"))
		s.giveUpOn("t", "g", "")
		s.put("t", "q", keyed("k", "edited"))
		s.compact()
		wantBodies(t, "after compaction", s.Queue("g.dead-letters", "q"), "SECRET")
		must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
		wantBodies(t, "after the deletion", s.Queue("g.dead-letters", "q"))
	})
}

func TestDeletingAQueueDropsItsEmptyDeadLetterQueues(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		for _, queue := range []string{"emptied before", "last", "only", "shared"} {
			s.put("t", queue, keyed("k", "x"))
		}
		s.put("u", "shared", text("stays"))
		s.put("unrelated", "only", text("x"))
		check(t, s.Queue("unrelated", "only").DeleteBefore(ctx, braid.End))
		s.giveUpOn("t", "g", "")
		s.giveUpOn("t", "h", "failed")
		s.giveUpOn("u", "h", "failed")
		check(t, s.Queue("failed", "only").Cursor("operator").Commit(ctx, 0))

		must(s.Queue("t", "emptied before").DeleteKey(ctx, []byte("k")))(t)
		check(t, errors.Join(s.Queue("t", "emptied before").Delete(ctx), s.Queue("t", "only").Delete(ctx)))
		wantEqual(t, "the default topic", s.queuesOf("g.dead-letters"), []string{"last", "shared"})
		wantEqual(t, "the other", s.queuesOf("failed"), []string{"last", "shared"})
		wantEqual(t, "cursors", len(must(collect(s.Queue("failed", "only").Cursors(ctx)))(t)), 0)

		check(t, s.DeleteTopic(ctx, "t"))
		wantEqual(t, "the default topic in the end", s.queuesOf("g.dead-letters"), nil)
		wantEqual(t, "the other in the end", s.queuesOf("failed"), []string{"shared"})
		wantEqual(t, "a topic without dead letters", s.queuesOf("unrelated"), []string{"only"})
	})
}

// The archive is a store that format 1 has written, with a dedupe window of two centuries. Group g has
// failed on all of "t" and "PRIVATE topic", into "failed", and group h on all of that. Then "t"/"q", which
// held "SECRET key" and "other", was emptied, and "t"/"PRIVATE queue" and "PRIVATE topic" were deleted.
// Each message had its key for a dedupe key, and the batch "batch" went to "PRIVATE queue".
func TestDeletionsReachWhatFormat1HasWritten(t *testing.T) {
	t.Parallel()
	archive := must(zip.OpenReader("testdata/format1-dead-letters.zip"))(t)
	dir := t.TempDir()
	check(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	s, ctx := openStore(t, dir, durable), t.Context()
	s.put("t", "q", keyed("newer", "x"))
	s.reopen()
	s.compact() // This merges the old index with a new one.

	must(s.DeleteKey(ctx, "t", []byte("SECRET key")))(t)
	wantBodies(t, "the dead letters", s.Queue("failed", "q"), "kept", "SECRET of a deleted topic")
	check(t, s.Erase(ctx))
	s.wantNoSecret()
	wantBodies(t, "their dead letters", s.Queue("h.dead-letters", "q"), "kept")
	wantEqual(t, "the queues of dead letters", s.queuesOf("failed"), []string{"q"})
	s.wantNoReceiptWith("PRIVATE")
	wantEqual(t, "a key of the deleted queue counts", s.send("t", "PRIVATE queue", text("x"), braid.DedupeKey("k")).Duplicate, true)
	s.wantSound()
}
