package ops_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A user who has joined a conversation has a cursor there before anyone has written to it.
func TestResetCountsACursorOnAQueueWithoutMessages(t *testing.T) {
	ctx := t.Context()
	s, err := braid.Open(t.TempDir(), braid.Options{Async: true})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	_, err = s.Queue("chat", "others").Append(ctx, braid.Message{Body: []byte("hello")})
	must(t, err)
	must(t, s.Queue("chat", "new").Cursor("bob").Commit(ctx, 0))

	op := ops.ResetCursors{Cursors: ops.Cursors{Group: "bob", Subject: ops.Subject{Topic: "chat"}}, Offset: braid.End}
	if _, err := op.Run(ctx, s); !errors.Is(err, braid.ErrInvalid) || !strings.Contains(err.Error(), "1 of the 2 queues") {
		t.Errorf("without a choice: got %v", err)
	}
	op.Missing = "of a later release"
	if _, err := op.Run(ctx, s); !errors.Is(err, braid.ErrInvalid) {
		t.Errorf("with an unknown choice: got %v", err)
	}
	op.Missing = ops.SkipMissing
	changes, err := op.Run(ctx, s)
	must(t, err)
	if len(changes) != 1 || changes[0].Queue != "new" {
		t.Errorf("the changes are %+v", changes)
	}
}
