package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// These tests hold the real file system to the seam's contract, on whichever system they run.
var disk vfs.OS

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFile returns the path of a file of so many bytes, none of them zero.
func newFile(t *testing.T, size int) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, vfs.WriteFile(disk, path, bytes.Repeat([]byte{'x'}, size)))
	return path
}

func open(t *testing.T, path string, access vfs.Access) vfs.File {
	f, err := disk.Open(path, access)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

// mapped maps a file as a reader does, and keeps no descriptor.
func mapped(t *testing.T, path string, length int64) vfs.Mapping {
	f, err := disk.Open(path, vfs.ReadOnly)
	must(t, err)
	m, err := f.Map(length, vfs.ReadOnly)
	must(t, errors.Join(err, f.Close()))
	return m
}

func TestLockNamesItsHolderUntilItIsClosed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "LOCK")
	for range 2 {
		lock, err := disk.Lock(path)
		must(t, err)
		if _, err := disk.Lock(path); !errors.Is(err, errs.Locked) || !strings.Contains(err.Error(), fmt.Sprint("process ", os.Getpid())) {
			t.Errorf("a second lock gets %v", err)
		}
		must(t, lock.Close())
	}
}

func TestListTellsAMissingDirectoryFromAFile(t *testing.T) {
	file := newFile(t, 1)
	for path, missing := range map[string]bool{
		file: false, filepath.Join(file, "a"): false, file + "2": true, filepath.Join(file+"2", "a"): true,
	} {
		if _, err := disk.List(path); errors.Is(err, fs.ErrNotExist) != missing || errors.Is(err, vfs.ErrNotDirectory) == missing {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestSyncDirReachesTheDirectory(t *testing.T) {
	dir := t.TempDir()
	must(t, disk.SyncDir(dir))
	if err := disk.SyncDir(filepath.Join(dir, "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want %v", err, fs.ErrNotExist)
	}
}

// A backup syncs what another process has written.
func TestFileOpenForReadingCanBeSynced(t *testing.T) {
	must(t, open(t, newFile(t, 1), vfs.ReadOnly).Sync())
}

func TestTruncateDiscardsBytesThatAReaderHasMapped(t *testing.T) {
	const size, kept = 2*vfs.WindowBytes + 100, 10
	path := newFile(t, size)
	m := mapped(t, path, size)
	must(t, errors.Join(open(t, path, vfs.ReadWrite).Truncate(kept), m.Unmap()))
	b, err := os.ReadFile(path)
	must(t, err)
	if b = bytes.TrimRight(b, "\x00"); len(b) != kept {
		t.Errorf("%d bytes are left, want %d", len(b), kept)
	}
}

func TestMappedFileIsRemovedOrSaidToBeInUse(t *testing.T) {
	path := newFile(t, 1)
	m := mapped(t, path, 1)
	err := disk.Remove(path)
	if m.Bytes()[0] != 'x' {
		t.Error("the mapping has changed")
	}
	if must(t, m.Unmap()); errors.Is(err, vfs.ErrInUse) {
		err = disk.Remove(path)
	}
	must(t, err)
}

func TestMappingPastTheEndDoesNotGrowTheFile(t *testing.T) {
	for _, access := range []vfs.Access{vfs.ReadOnly, vfs.ReadWrite} {
		f := open(t, newFile(t, 1), access)
		if m, err := f.Map(1<<20, access); !errors.Is(err, errors.ErrUnsupported) {
			must(t, err)
			must(t, m.Unmap())
		}
		if size, err := f.Size(); size != 1 || err != nil {
			t.Errorf("writable %t: the file has %d bytes: %v", access, size, err)
		}
	}
}

func TestWritesThroughAMappingReachTheFile(t *testing.T) {
	const at = vfs.WindowBytes + 3*vfs.PageBytes + 5 // inside a page of any size
	f := open(t, newFile(t, at), vfs.ReadWrite)
	m, err := f.Map(4*vfs.WindowBytes, vfs.ReadWrite)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	must(t, err)
	must(t, f.Allocate(at, 2))
	m.Populate(at, 2)
	m.Bytes()[at] = 'y'
	if pages := m.Resident(vfs.WindowBytes, vfs.WindowBytes); runtime.GOOS == "linux" && (pages&(1<<3) == 0 || pages>>16 != 0) {
		t.Errorf("the resident pages are %b, want the fourth and none far past the end", pages)
	}
	must(t, errors.Join(m.Flush(), f.Sync(), m.Unmap()))
	if b, err := vfs.ReadUpTo(f, make([]byte, 9), at-1); string(b) != "xy\x00" || err != nil {
		t.Errorf("the file ends in %q: %v", b, err)
	}
}

func TestMappingBesideATruncationSucceeds(t *testing.T) {
	const size = 1 << 16
	for range 300 {
		path := newFile(t, size)
		writer, reader := open(t, path, vfs.ReadWrite), open(t, path, vfs.ReadOnly)
		truncated := make(chan error, 1)
		go func() { truncated <- writer.Truncate(1) }()
		m, err := reader.Map(size, vfs.ReadOnly)
		must(t, errors.Join(err, <-truncated))
		must(t, m.Unmap())
	}
}
