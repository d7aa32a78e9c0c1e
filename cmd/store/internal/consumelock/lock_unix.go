//go:build !windows

package consumelock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func tryLock(f *os.File, s span, exclusive bool) (locked bool, _ error) {
	request := unix.Flock_t{Type: unix.F_RDLCK, Start: s.start, Len: s.length}
	if exclusive {
		request.Type = unix.F_WRLCK
	}
	err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &request)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

func unlock(f *os.File, s span) error {
	return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: s.start, Len: s.length})
}
