package integration_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func quoteInError(_ context.Context, d *braid.Delivery) error {
	return fmt.Errorf("cannot parse %s", d.Body)
}

func TestEraseTakesTheErrorTextOfADeletedMessage(t *testing.T) {
	t.Parallel()
	ways := map[string]func(*testStore) error{
		"Queue.Delete": func(s *testStore) error { return s.Queue("t", "q").Delete(s.t.Context()) },
		"a tombstone": func(s *testStore) error {
			s.configure("t", "cleanup.policy", "compact")
			return errorOf(s.Queue("t", "q").Append(s.t.Context(), braid.Message{Key: []byte("k")}))
		},
	}
	for name, remove := range removals {
		ways[name] = func(s *testStore) error { return remove(s.t.Context(), s.Queue("t", "q")) }
	}
	for name, remove := range ways {
		for _, state := range []string{"stopped", "waiting", "in the handler"} {
			t.Run(name+", "+state, func(t *testing.T) {
				inBubbles(t, func(t *testing.T, s *testStore) {
					s.put("t", "q", keyed("k", "private"))
					s.put("t", "other", keyed("k", "public"))
					g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
						if d.Attempt > 1 {
							return hang(ctx, d)
						}
						return quoteInError(ctx, d)
					})
					switch state {
					case "stopped":
						g.stop()
					case "in the handler":
						advance(time.Second)
					}
					check(t, errors.Join(remove(s), s.Erase(t.Context())))
					wantEqual(t, "files with the text", filesWith(t, s.dir, "private"), nil)
					if state != "stopped" {
						g.stop()
					}
					wantEqual(t, "files with the text, after the stop", filesWith(t, s.dir, "private"), nil)
					s.reopenFromLog()
					wantEqual(t, "another message's error", must(s.Queue("t", "other").Cursor("g").Info(t.Context()))(t).LastError, "cannot parse public")
				})
			})
		}
	}
}

func TestEraseOfAnErrorTextIsNoReset(t *testing.T) {
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("private"))
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, func(ctx context.Context, d *braid.Delivery) error {
			if d.Attempt == 1 {
				return quoteInError(ctx, d)
			}
			return errors.Join(errorOf(s.Queue("t", "q").DeleteAt(ctx, 0)), s.Erase(ctx), d.Output.Append("out", "q", text("output")))
		})
		advance(time.Second)
		g.stop()
		wantBodies(t, "the output", s.Queue("out", "q"), "output")
	})
}
