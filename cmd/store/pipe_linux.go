package main

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// pipeModes are the kinds of file that a drainer is for. Some shells and runtimes make a pipeline of sockets.
const pipeModes = fs.ModeNamedPipe | fs.ModeSocket

// unreadBytes returns zero once the reader has taken all that was written to a pipe or a socket.
func unreadBytes(fd int) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return 0, err
	}
	var request uint = unix.TIOCINQ // which is FIONREAD
	if stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
		request = unix.SIOCOUTQ
	}
	n, err := unix.IoctlGetUint32(fd, request)
	return int64(n), err
}
