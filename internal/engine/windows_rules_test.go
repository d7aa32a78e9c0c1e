package engine

import (
	"errors"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// newWindowsDisk returns a disk that refuses what Windows does.
func newWindowsDisk() *simfs.Disk {
	disk := newDisk()
	disk.KeepsOpenFiles, disk.MapsOnlyToRead = true, true
	return disk
}

func TestAsyncAppendsNeedNoMapping(t *testing.T) {
	disk := newWindowsDisk()
	open(t, disk, "/s", async).fill(0, 200)
	open(t, disk.Kill(), "/s", async).wantOffsets(0, 200)
}

func TestFilesThatAnotherProcessKeepsHoldUpOnlyAnErasure(t *testing.T) {
	disk := newWindowsDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	check(t, r.Checkpoint(t.Context()))
	reader := open(t, disk, "/s", func(c *Config) { c.ReadOnly = true })
	reader.wantOffsets(0, 200)

	r.configure(map[string]string{"retention.bytes": "0"})
	check(t, r.Background.Clean())
	check(t, r.checkpoints.purge(t.Context()))
	if err := r.cleaner.Erase(t.Context()); !errors.Is(err, vfs.ErrInUse) {
		t.Errorf("beside the reader, the erasure returns %v", err)
	}
	check(t, reader.Close())
	check(t, r.cleaner.Erase(t.Context()))
	if _, there := disk.Files()["/s/commitlog/"+commitlog.Segment{}.String()]; there {
		t.Error("the first segment is still there")
	}
}

func TestAnErasureIsNotDoneWhileAnotherProcessKeepsAnOldViewFile(t *testing.T) {
	disk := newWindowsDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	check(t, r.Checkpoint(t.Context()))
	view := r.views.Load().Queues.Lifecycle()
	path := view.Directory().Path(view.Files()[0].Number)
	kept, err := disk.Open(path, vfs.ReadOnly)
	check(t, err)

	check(t, r.cleaner.DropQueue(t.Context(), queue))
	if err := r.cleaner.Erase(t.Context()); !errors.Is(err, vfs.ErrInUse) || !r.stats().Erasing {
		t.Errorf("the erasure returns %v, and is unfinished: %v", err, r.stats().Erasing)
	}
	check(t, kept.Close())
	check(t, r.cleaner.Erase(t.Context()))
	if _, there := disk.Files()[path]; there {
		t.Error("the old file is still there")
	}
}

func TestLogThatHasBeenReadCanBeReplaced(t *testing.T) {
	disk := newWindowsDisk()
	r := open(t, disk, "/s")
	r.fill(0, 200)
	r.wantOffsets(0, 200)
	check(t, r.Replica.ReplaceLog(t.Context(), func() error {
		return errors.Join(disk.Rename("/s/commitlog", "/s/moved"), disk.Rename("/s/moved", "/s/commitlog"))
	}))
	r.wantOffsets(0, 200)
}
