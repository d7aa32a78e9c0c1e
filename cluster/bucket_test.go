package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// TestAnyNodeCanBeTheSourceOfABackup has the nodes take turns, so that the restored log is made of the bytes of all three.
func TestAnyNodeCanBeTheSourceOfABackup(t *testing.T) {
	r := newRig(t, 3, clustertest.SmallLogs)
	bucket := buckettest.NewMemory(time.Now)
	var all []string
	for turn := range 7 {
		r.lead(r.nodes[turn/3])
		all = append(all, fmt.Sprint(turn))
		r.nodes[0].put(t, "q", all[turn])
		r.nodes[0].fill(t, 20<<10)
		n := r.nodes[turn%3]
		n.want(t, "q", all...) // which waits until the node has it
		w, err := archive.NewWriter(archive.Config{Store: engine.Defaults(n.dir), Bucket: bucket, Keep: time.Hour})
		must(t, err)
		must(t, w.SendAll(t.Context()))
		w.Close()
	}
	source := archive.Source{Bucket: bucket}
	spans, err := source.List(t.Context())
	if err != nil || len(spans) != 1 {
		t.Errorf("the spans are %+v, %v", spans, err)
	}
	dir := t.TempDir()
	_, err = source.Restore(t.Context(), engine.Defaults(dir), "", commitlog.Never)
	must(t, err)
	s, err := braid.Open(dir, braid.Options{})
	must(t, err)
	got, err := bodiesOf(t.Context(), s, "q")
	if err != nil || !slices.Equal(got, all) {
		t.Errorf("the restored store has %q, %v", got, err)
	}
	must(t, s.Close())
}
