package crashtest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A smallDisk is a tmpfs that a ballast file can fill.
type smallDisk struct {
	t   *testing.T
	dir string
}

func newSmallDisk(t *testing.T) *smallDisk {
	needRoot(t)
	d := &smallDisk{t, t.TempDir()}
	mustMount(t, os.NewSyscallError("mount tmpfs", unix.Mount("tmpfs", d.dir, "tmpfs", 0, "size=24m")))
	t.Cleanup(func() { must(t, unmount(d.dir)) })
	return d
}

func (d *smallDisk) ballast() string { return filepath.Join(d.dir, "ballast") }

// fill grows the ballast until only so many pages are free.
func (d *smallDisk) fill(sparePages int) {
	f, err := os.OpenFile(d.ballast(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(d.t, err)
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(chunk)
	}
	if !errors.Is(err, unix.ENOSPC) {
		d.t.Fatal(err)
	}
	info, err := f.Stat()
	must(d.t, err)
	must(d.t, f.Truncate(max(0, info.Size()-int64(sparePages*os.Getpagesize()))))
	must(d.t, f.Close())
}

func (d *smallDisk) freeBytes() int64 {
	var stat unix.Statfs_t
	must(d.t, unix.Statfs(d.dir, &stat))
	return int64(stat.Bavail) * int64(os.Getpagesize())
}

func (d *smallDisk) free() { must(d.t, os.Remove(d.ballast())) }
