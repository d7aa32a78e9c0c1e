package snapshot_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriterCanReplaceTheCheckpointOfAFrozenStore(t *testing.T) {
	disk := simfs.New(1, 512)
	disk.KeepsOpenFiles = true
	c := engine.Defaults("/s")
	c.FS = disk
	e, err := engine.Open(c)
	must(t, err)
	must(t, e.Close())
	parts, err := engine.Inspect(c)
	must(t, err)
	defer parts.Log.Close()
	before, _, err := parts.Checkpoint()
	must(t, err)
	must(t, checkpoint.Write(disk, c.Dir, before))

	s, err := snapshot.Take(t.Context(), c)
	must(t, err)
	defer s.Close()
	later := *before
	later.Position++
	must(t, checkpoint.Write(disk, c.Dir, &later))
	if seen, err := checkpoint.Read(s, parts.Dir.Path); !before.Equal(seen) {
		t.Errorf("the frozen store has the checkpoint %+v, want %+v: %v", seen, before, err)
	}
}

// A meddled is a file system that calls meddle before it opens a file or lists a directory.
type meddled struct {
	vfs.FS
	meddle func()
}

func (m meddled) Open(path string, access vfs.Access) (vfs.File, error) {
	m.meddle()
	return m.FS.Open(path, access)
}

func (m meddled) List(dir string) ([]string, error) {
	m.meddle()
	return m.FS.List(dir)
}

// recoverAndAppend does to the log what a writer does, and returns the last segment's path.
func recoverAndAppend(t *testing.T, c engine.Config, body []byte) string {
	t.Helper()
	parts, err := engine.Inspect(c)
	must(t, err)
	defer parts.Log.Close()
	tail, err := parts.Log.Replay(commitlog.Origin, commitlog.Origin, func(*commitlog.Record) error { return nil })
	must(t, err)
	limits := commitlog.Limits{SegmentBytes: 4096, SegmentAge: time.Hour}
	w, err := parts.Log.StartWriting(tail, commitlog.WriterConfig{Limits: limits, RoomLow: func() {}})
	must(t, err)
	batch := []commitlog.Record{{Kind: commitlog.KindMessage, Queue: commitlog.JoinName("t", "q"), Body: body}}
	need, err := w.Append(batch)
	for ; errors.Is(err, commitlog.ErrNoRoom); need, err = w.Append(batch) {
		must(t, w.MakeRoom(t.Context(), need))
	}
	must(t, err)
	return filepath.Join(parts.Dir.Log(), commitlog.Segment{Base: w.ActiveBase()}.String())
}

func TestSegmentThatRecoveryMakesAgainIsHeldAsItIsNow(t *testing.T) {
	for gap := range 3 { // of the freeze's calls, between the segment's removal and the rest of the recovery
		for moment, calls := 1, 1; moment <= calls; moment++ {
			calls = freezeBesideRecovery(t, moment, moment+gap)
		}
	}
}

func freezeBesideRecovery(t *testing.T, removeAt, recoverAt int) (calls int) {
	t.Helper()
	disk := simfs.New(1, 512)
	c := engine.Defaults("/s")
	c.FS = disk
	must(t, commitlog.Create(disk, "/s/commitlog", commitlog.StoreID{1}))
	recoverAndAppend(t, c, make([]byte, 3000))
	last := recoverAndAppend(t, c, make([]byte, 3000))
	must(t, vfs.WriteFile(disk, last, nil)) // a power cut has kept only its name

	beside := c
	beside.FS = meddled{disk, func() {
		if calls++; calls == removeAt {
			must(t, disk.Remove(last))
		}
		if calls == recoverAt {
			recoverAndAppend(t, c, []byte("new"))
		}
	}}
	s, err := snapshot.Take(t.Context(), beside)
	must(t, err)
	defer s.Close()
	for _, segment := range s.Segments {
		path := filepath.Join(filepath.Dir(last), segment.String())
		got, err := vfs.ReadPrefix(s, path, segment.Bytes)
		if err != nil || len(got) == 0 || !bytes.HasPrefix(disk.Files()["/s/commitlog/"+segment.String()], got) {
			t.Errorf("recovery from call %d to %d: %s has %d bytes that are not the disk's: %v", removeAt, recoverAt, path, len(got), err)
		}
	}
	return calls
}
