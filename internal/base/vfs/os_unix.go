//go:build unix

package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

// ErrNotDirectory is List's answer for a path that is a file or leads through one.
const ErrNotDirectory = syscall.ENOTDIR

const errReadOnlyVolume = syscall.EROFS

func open(path string, flags int) (*os.File, error) { return os.OpenFile(path, flags, fileMode) }
func remove(path string) error                      { return os.Remove(path) }
func rename(from, to string) error                  { return os.Rename(from, to) }
func readDir(dir string) ([]os.DirEntry, error)     { return os.ReadDir(dir) }

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(syncError(f.Sync()), f.Close())
}

func (f osFile) Truncate(size int64) error { return typed(f.File.Truncate(size)) }

func (f osFile) Trim(size int64) error { return f.Truncate(size) }

func (osFile) mappable(length int64, _ Access) (int64, error) { return length, nil }

// tryLock returns nil if another holds the lock. It locks the file's directory: if it locked the file,
// deleting that would let a second writer in.
func tryLock(path string) (io.Closer, error) {
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return lock, nil
}
