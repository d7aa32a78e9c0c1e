package vfs

import (
	"errors"

	"github.com/gofrs/flock"
	"golang.org/x/sys/windows"
)

func isNoSpace(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

// Windows has no call that syncs a folder; NTFS journals changes to names.
func syncDir(string) error { return nil }

// Trim keeps the zeros while any process has the file mapped.
func (f osFile) Trim(size int64) error {
	if err := f.Truncate(size); !errors.Is(err, windows.ERROR_USER_MAPPED_FILE) {
		return err
	}
	return nil
}

func (f osFile) mappable(length int64, access Access) (int64, error) {
	if access == ReadWrite {
		return length, nil
	}
	size, err := f.Size()
	return min(length, size), err
}

// newLock locks the file itself, which Windows lets nobody delete meanwhile.
func newLock(path string) *flock.Flock { return flock.New(path, flock.SetPermissions(fileMode)) }
