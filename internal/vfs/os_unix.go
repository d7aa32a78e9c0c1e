//go:build unix

package vfs

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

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

func (f osFile) Trim(size int64) error { return f.Truncate(size) }

func (osFile) mappable(length int64, _ Access) (int64, error) { return length, nil }

// newLock locks the file's folder. If it locked the file, deleting that would let a second writer in.
func newLock(path string) *flock.Flock {
	return flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
}
