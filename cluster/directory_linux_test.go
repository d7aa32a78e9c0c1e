package cluster_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid"
)

func wantPrivate(t *testing.T, dir string) {
	t.Helper()
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestNodesArePrivate(t *testing.T) {
	r := newRig(t, 2, nil) // the first is created, and the second fetches a snapshot
	r.nodes[0].put(t, "q", "secret")
	for _, n := range r.nodes {
		r.stop(n)
		wantPrivate(t, n.dir)
	}
	a := r.nodes[0]
	must(t, os.Chmod(segmentsOf(t, filepath.Join(a.dir, "raft"))[0], 0o644))
	r.start(a)
	r.stop(a)
	wantPrivate(t, a.dir)
}

func TestANodeReplacesItsLogsInALowerLayer(t *testing.T) {
	r := newRig(t, 3, nil)
	a, c := r.nodes[0], r.nodes[2]
	r.lead(a)
	c.put(t, "q", "first")
	c.put(t, "q", "second")
	r.stop(c)
	garble(t, filepath.Join(c.dir, "raft"), "first") // so that it joins anew, with a snapshot and a new Raft log
	merged := t.TempDir()
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=nofollow", c.dir, t.TempDir(), t.TempDir())
	if err := unix.Mount("overlay", merged, "overlay", 0, options); err != nil {
		t.Skipf("cannot mount an overlay file system: %v", err)
	}
	defer func() { must(t, unix.Unmount(merged, 0)) }()
	defer r.stop(c)
	c.dir = merged
	r.start(c)
	c.put(t, "q", "third")
	r.stop(c)
	r.start(c)
	c.want(t, "q", "first", "second", "third")
}

func TestABatchTakesACursorFromAnotherNode(t *testing.T) {
	r := newRig(t, 2, nil)
	a, b := r.nodes[0], r.nodes[1]
	a.put(t, "q", "first")
	cursor := b.Queue("t", "q").Cursor("g")
	var batch braid.Batch
	must(t, batch.CommitCursor(cursor, 1))
	_, err := a.Write(t.Context(), &batch)
	must(t, err)
	if info, err := cursor.Info(t.Context()); err != nil || info.Offset != 1 {
		t.Errorf("the cursor is %+v: %v", info, err)
	}
}
