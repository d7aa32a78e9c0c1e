package cluster_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

var freezeFlag = flag.String("freeze", "", "write a fixture to this new `directory`")

// fixtureSegmentBytes is the size of the Raft logs' segments. A log is trimmed at four times as much.
const fixtureSegmentBytes = 12 << 10

func TestFreeze(t *testing.T) {
	x := fixture(*freezeFlag)
	if x == "" {
		t.Skip("needs -freeze")
	}
	if _, err := os.Lstat(string(x)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s is frozen; a new format gets a directory of its own", x)
	}
	f := newFixtureRig(t, fixtureTime, func(c *replica.Config) {
		c.KeepBytes, c.Store.ReserveBytes, c.ElectionTimeout = 2*fixtureSegmentBytes, 4096, time.Second
	})
	ctx, out := t.Context(), t.TempDir()
	a, b, c, d := f.add(), f.add(), f.add(), f.add()
	join := func(n *node) { f.connect(n); f.start(n) }
	admin, err := replica.NewAdmin([]string{storedAddr("a")}, f.security())
	must(t, errors.Join(err, cluster.Create(a.dir, a.config)))
	join(a)
	join(b)
	a.put(t, "q", "first", "erased")
	_, err = a.Queue("t", "q").DeleteAt(ctx, 1)
	must(t, errors.Join(err, a.Erase(ctx))) // which packs segments of both logs
	b.put(t, "q", "applied")
	must(t, os.CopyFS(filepath.Join(out, "b"), os.DirFS(b.dir)))

	writeMessages(t, b)
	writePending(t, a)
	writeWholeChanges(t, b)
	join(c)
	join(d)
	must(t, errors.Join(admin.Remove(ctx, "d"), admin.Transfer(ctx, "b")))
	writeMarks(t, a)
	want, err := transcript(ctx, a.Store)
	must(t, err)
	for _, n := range []*node{b, c} { // a commit index is saved with the next entry, so they get one that changes nothing
		_, err := n.Queue("t", "q").Append(ctx, braid.Message{}, braid.ExpectNext(0))
		wantError(t, err, braid.ErrConflict)
	}
	must(t, errors.Join(wantTranscript(ctx, b, want), wantTranscript(ctx, c, want)))

	must(t, errors.Join(
		os.RemoveAll(filepath.Join(out, "b", "raft")),
		os.CopyFS(filepath.Join(out, "b", "raft"), os.DirFS(filepath.Join(b.dir, "raft"))),
		os.CopyFS(filepath.Join(out, "c"), os.DirFS(c.dir)),
		os.CopyFS(filepath.Join(out, "c", "raft.old"), os.DirFS(filepath.Join(d.dir, "raft"))),
		os.Mkdir(filepath.Join(out, "c", "raft.new"), 0o700),
	))
	f.up.Clear()
	f.stop(a)
	must(t, os.CopyFS(filepath.Join(out, "a"), os.DirFS(a.dir)))
	f.wantNoSnapshots()
	must(t, os.MkdirAll(string(x), 0o755))
	must(t, errors.Join(os.WriteFile(x.nodes(), pack(t, out), 0o644), os.WriteFile(x.answers(), []byte(want), 0o644)))
}

// pack returns an archive of a directory that says nothing of who made it.
func pack(t *testing.T, dir string) []byte {
	var packed bytes.Buffer
	plain, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	must(t, err)
	archive, files := tar.NewWriter(plain), os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path, Mode: 0o700}))
		}
		data, err := fs.ReadFile(files, path)
		must(t, errors.Join(err, archive.WriteHeader(&tar.Header{Name: path, Size: int64(len(data)), Mode: 0o600})))
		_, err = archive.Write(data)
		return err
	}))
	must(t, errors.Join(archive.Close(), plain.Close()))
	return packed.Bytes()
}

func text(body string) braid.Message { return braid.Message{Body: []byte(body)} }

func (n *node) add(t *testing.T, topic, queue string, m braid.Message, options ...braid.AppendOption) braid.Receipt {
	t.Helper()
	receipt, err := n.Queue(topic, queue).Append(t.Context(), m, options...)
	must(t, err)
	return receipt
}

// submit has a command ordered that only background work would make.
func (n *node) submit(t *testing.T, r commitlog.Record, options command.WriteOptions) {
	t.Helper()
	var c command.Command
	c.Add(r, options)
	_, err := engine.Of(n.Store).Submit(t.Context(), &c, nil)
	must(t, err)
}

func writeMessages(t *testing.T, n *node) {
	ctx, q := t.Context(), n.Queue("t", "q")
	n.add(t, "t", "q", braid.Message{
		Key: []byte("key"), Body: []byte("all fields"), LookupKeys: [][]byte{[]byte("l1"), []byte("l2")}, Tag: "tag",
		Headers: []braid.Header{{Key: "h", Value: []byte("v")}, {Key: "h"}}, Time: time.Date(1900, 1, 1, 0, 0, 0, 7, time.UTC),
	})
	n.add(t, "t", "q", text(strings.Repeat("x", fixtureSegmentBytes+1))) // an entry in two records
	n.add(t, "t", "q", text("expected"), braid.ExpectNext(5))
	n.add(t, "t", "q", text("after a gap"), braid.AtOffset(10))
	must(t, errors.Join(q.SkipTo(ctx, 20), n.Configure(ctx, "zstd", map[string]string{"compression.type": "zstd"})))
	n.add(t, "zstd", "q", text(strings.Repeat("compressed ", 30)))

	var b braid.Batch
	must(t, errors.Join(b.SetDedupeKey("batch"), b.Append("t", "q", text("")), b.Append("t", "other", text("batch")), b.CommitCursor(q.Cursor("batch"), braid.End)))
	for range 2 {
		n.add(t, "t", "once", text("once"), braid.DedupeKey("k"))
		_, err := n.Write(ctx, &b)
		must(t, err)
	}
	kept, deleted := q.Cursor("kept"), q.Cursor("deleted")
	must(t, errors.Join(kept.Commit(ctx, 2), kept.Advance(ctx, 3), kept.Advance(ctx, 1), deleted.Commit(ctx, braid.Start), deleted.Delete(ctx)))
	move := command.Move(cursors.ID{Group: "kept", Queue: commitlog.JoinName("t", "q")}, cursors.Value{Offset: 4})
	n.submit(t, move, command.WriteOptions{Expect: 3, Expects: true})
}

func writePending(t *testing.T, n *node) {
	ctx, later := t.Context(), braid.DeliverAt(fixtureTime.AddDate(1, 0, 0))
	n.add(t, "t", "later", text("waits"), later)
	must(t, n.CancelScheduled(ctx, n.add(t, "t", "later", text("cancelled"), later).ID()))
	n.add(t, "t", "later", text("released"), braid.DeliverAt(fixtureTime))
	for _, err := range n.Queue("t", "later").Follow(ctx, braid.Start, braid.Limit(1)) {
		must(t, err)
	}
	for _, name := range []string{"committed", "aborted", "open"} {
		var b braid.Batch
		must(t, errors.Join(b.Append("t", "tx", text(name)), b.CommitCursor(n.Queue("t", "tx").Cursor("tx"), braid.End)))
		must(t, n.Prepare(ctx, name, &b, time.Hour))
	}
	_, err := n.Commit(ctx, "committed")
	must(t, errors.Join(err, n.Abort(ctx, "aborted")))
}

// writeWholeChanges uses expiry times, conditions on keys, and each deletion that a batch can hold.
func writeWholeChanges(t *testing.T, n *node) {
	ctx, q := t.Context(), n.Queue("whole", "q")
	keyed := func(key string) braid.Message {
		return braid.Message{Key: []byte(key), LookupKeys: [][]byte{[]byte("by " + key)}, Body: []byte(key)}
	}
	n.add(t, "whole", "q", braid.Message{Body: []byte("expires"), ExpiresAt: fixtureTime.AddDate(1, 0, 0)})
	first := n.add(t, "whole", "q", keyed("edited"), braid.ExpectAbsent())
	n.add(t, "whole", "q", keyed("edited"), braid.ExpectLatest(first.Offset))
	_, err := q.Append(ctx, keyed("edited"), braid.ExpectLatest(first.Offset))
	wantError(t, err, braid.ErrConflict)
	for _, key := range []string{"a", "b", "c", "d"} {
		n.add(t, "whole", "q", keyed(key))
	}
	doomed := n.add(t, "whole", "q", text("deleted by offset"))
	scheduled := n.add(t, "whole", "q", text("cancelled"), braid.DeliverAt(fixtureTime.AddDate(1, 0, 0)))
	n.add(t, "whole", "dropped", text("dropped"))
	reader, leaver := q.Cursor("reader"), q.Cursor("leaver")
	must(t, errors.Join(reader.Commit(ctx, braid.Start), leaver.Commit(ctx, braid.Start)))

	var b braid.Batch
	must(t, errors.Join(
		b.DeleteAt("whole", "q", doomed.Offset),
		b.DeleteKey("whole", "q", []byte("a")),
		b.DeleteLookupKey("whole", "q", []byte("by b")),
		b.DeleteKeyIn(n.Topic("whole"), []byte("c")),
		b.DeleteLookupKeyIn(n.Topic("whole"), []byte("by d")),
		b.DeleteQueue("whole", "dropped"),
		b.CancelScheduled(scheduled.ID()),
		b.MarkRead(reader, braid.End),
		b.DeleteCursor(leaver),
	))
	_, err = n.Write(ctx, &b)
	must(t, err)
}

func writeMarks(t *testing.T, n *node) {
	ctx := t.Context()
	must(t, n.Configure(ctx, "keyed", map[string]string{"cleanup.policy": "compact"}))
	for i, body := range [][]byte{[]byte("old"), []byte("old"), []byte("new"), nil} {
		n.add(t, "keyed", "q", braid.Message{Key: fmt.Append(nil, i%2), Body: body})
	}
	n.put(t, "trimmed", "0", "1", "2")
	n.put(t, "dropped", "0")
	_, err := n.Queue("t", "trimmed").DeleteAt(ctx, 2)
	must(t, errors.Join(err, n.Queue("t", "trimmed").DeleteBefore(ctx, 1), n.Queue("t", "dropped").Delete(ctx), n.Compact(ctx, "keyed")))
	n.submit(t, commitlog.Record{Kind: commitlog.KindRestamp, Queue: commitlog.JoinName("t", "q"), Offset: 3}, command.WriteOptions{})

	// The marks of an erasure, without the erasure, which would take the entries before it out of the Raft logs.
	stats, err := n.Stats(ctx)
	must(t, err)
	_, err = engine.Of(n.Store).Submit(ctx, &command.Command{Records: []commitlog.Record{
		{Kind: commitlog.KindErase, Queue: compaction.StoreQueue},
		{Kind: commitlog.KindErased, Queue: compaction.StoreQueue, Offset: commitlog.Offset(stats.Written)},
	}}, nil)
	must(t, errors.Join(err, n.Configure(ctx, "", map[string]string{"store.max.bytes": "1048576"})))
	_, err = n.Queue("t", "q").Append(ctx, braid.Message{Body: make([]byte, 2<<20)})
	wantError(t, err, braid.ErrStoreFull)
	must(t, n.Configure(ctx, "", map[string]string{"store.max.bytes": "-1"}))
}
