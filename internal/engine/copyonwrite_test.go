package engine

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// refuseTruncation makes a disk refuse to truncate the log's files while full reports true, as a file system that
// copies on write may.
func refuseTruncation(disk *simfs.Disk, full func() bool) {
	disk.Before = func(op simfs.Op) error {
		if op.Verb == simfs.Truncate && filepath.Base(filepath.Dir(op.Path)) == "commitlog" && full() {
			return errs.NoSpace
		}
		return nil
	}
}

func TestClosedStoreOpensWithoutSpaceToTruncate(t *testing.T) {
	disk := newDisk()
	r := open(t, disk, "/store")
	r.fill(0, 10)
	check(t, r.Close())

	refuseTruncation(disk, func() bool { return true })
	open(t, disk, "/store").wantOffsets(0, 10)
}

func TestKilledStoreCutsItsTailWithTheReserve(t *testing.T) {
	disk := newDisk()
	open(t, disk, "/store").fill(0, 10)
	disk = disk.Kill()

	refuseTruncation(disk, func() bool {
		_, err := vfs.FileSize(disk, "/store/RESERVE")
		return !errors.Is(err, fs.ErrNotExist)
	})
	r := open(t, disk, "/store")
	r.fill(10, 11)
	r.wantOffsets(0, 11)
}
