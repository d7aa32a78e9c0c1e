package consumelock

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func tryLock(f *os.File, s span, exclusive bool) (locked bool, _ error) {
	var flags uint32 = windows.LOCKFILE_FAIL_IMMEDIATELY
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, uint32(s.length), 0, s.overlapped())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func unlock(f *os.File, s span) error {
	return windows.UnlockFileEx(windows.Handle(f.Fd()), 0, uint32(s.length), 0, s.overlapped())
}

func (s span) overlapped() *windows.Overlapped {
	return &windows.Overlapped{Offset: uint32(s.start), OffsetHigh: uint32(s.start >> 32)}
}
