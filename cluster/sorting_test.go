package cluster_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestANodeFetchesASortedLogOfSeveralParts(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, a, c := t.Context(), r.nodes[0], r.nodes[2]
	r.lead(a)
	must(t, a.Configure(ctx, "", map[string]string{"segment.bytes": "1048576"}))
	a.put(t, "q", "first")
	fillWithNoise(t, a, 3<<20)
	a.put(t, "q", "last")
	for _, n := range r.nodes {
		must(t, n.Compact(ctx, ""))
	}
	r.stop(c)
	must(t, os.RemoveAll(filepath.Join(c.dir, "commitlog")))
	r.start(c)
	clustertest.Eventually(t, "the snapshot", func() error {
		_, err := bodiesOf(ctx, c.Store, "q")
		return err
	})
	c.want(t, "q", "first", "last")
	if parts, err := filepath.Glob(filepath.Join(c.dir, "commitlog", "*-2-of-*")); len(parts) == 0 {
		t.Errorf("the node has no segment of several parts: %v", err)
	}
	c.put(t, "q", "more")
	r.wantEqual()
}

// fillWithNoise appends messages that cannot be compressed, to many queues.
func fillWithNoise(t *testing.T, n *node, bytes int) {
	random := rand.NewChaCha8([32]byte{})
	for i := range bytes >> 15 {
		body := make([]byte, 1<<15)
		_, _ = random.Read(body) // It never fails.
		_, err := n.Queue("filler", strconv.Itoa(i)).Append(t.Context(), braid.Message{Body: body})
		must(t, err)
	}
}
