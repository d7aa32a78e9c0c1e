package cluster_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/retired"
)

func TestErasureTakesNamesOffEveryNode(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, a, b, c := t.Context(), r.nodes[0], r.nodes[1], r.nodes[2]
	r.lead(a)
	b.put(t, "q", "kept")
	b.put(t, secret, "one", "two")
	cursor := b.Queue("t", "q").Cursor(secret)
	must(t, cursor.Commit(ctx, 1))
	must(t, b.Configure(ctx, secret, map[string]string{"retention.bytes": "1000000"}))
	_, err := b.Queue(secret, "q").Append(ctx, braid.Message{})
	must(t, err)
	must(t, errors.Join(cursor.Delete(ctx), b.Queue("t", secret).Delete(ctx), b.DeleteTopic(ctx, secret)))
	must(t, b.Erase(ctx))
	for _, n := range r.nodes {
		if paths := holders(t, n.dir, secret); len(paths) > 0 {
			t.Errorf("it is still in %v", paths)
		}
	}

	// A node that knows only the cleaned log has to decide as the others do: on offsets, and on the
	// cleaner's marks, which are conditional on the settings' last change.
	r.stop(c)
	must(t, os.Remove(filepath.Join(c.dir, "checkpoint")))
	r.start(c)
	must(t, cursor.Commit(ctx, 0))
	must(t, cursor.Commit(ctx, 1))
	must(t, a.Compact(ctx, ""))
	receipt, err := c.Queue("t", secret).Append(ctx, braid.Message{})
	if receipt.Offset != 2 || err != nil {
		t.Errorf("the deleted queue goes on at %d, %v", receipt.Offset, err)
	}
	r.wantEqual()
}

func TestEveryNodeHasAnImportedRetirement(t *testing.T) {
	r := newRig(t, 3, nil)
	r.lead(r.nodes[0])
	key := retired.Key{1}
	part := retired.Part{Key: key, Next: map[retired.Digest]commitlog.Offset{
		key.DigestOf(commitlog.JoinName("t", "erased")): 87,
	}}
	_, err := engine.Of(r.nodes[0].Store).Submit(t.Context(), &command.Command{Records: part.Records()}, nil)
	must(t, err)
	if receipt := r.nodes[1].put(t, "erased", "again"); receipt.Offset != 87 {
		t.Errorf("the deleted queue goes on at %d", receipt.Offset)
	}
	r.wantEqual()
}
