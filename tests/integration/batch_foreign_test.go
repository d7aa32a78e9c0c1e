package integration_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
)

func TestPrepareAndAHandlersOutputRefuseAnotherStoresCursor(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("x"))
		foreign := newStore(t, async).Queue("t", "q").Cursor("other")
		var b braid.Batch
		check(t, b.CommitCursor(foreign, 1))
		wantError(t, "Prepare", s.Prepare(t.Context(), "tx", &b, time.Hour), braid.ErrInvalid, "another store")

		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			done <- s.Topic("t").Consume(ctx, "g", braid.GroupOptions{}, func(_ context.Context, d *braid.Delivery) error {
				return d.Output.CommitCursor(foreign, 1)
			})
		}()
		synctest.Wait()
		stop()
		wantError(t, "Consume", <-done, context.Canceled)
		if info := must(s.Queue("t", "q").Cursor("g").Info(t.Context()))(t); !strings.Contains(info.LastError, "another store") {
			t.Errorf("the attempt has not failed: %+v", info)
		}
		wantEqual(t, "the store's own cursor", must(s.Queue("t", "q").Cursor("other").Info(t.Context()))(t).Offset, braid.Start)
	})
}
