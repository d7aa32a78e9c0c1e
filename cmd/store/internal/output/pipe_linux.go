package output

import (
	"errors"
	"io/fs"
	"os"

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

// wasReadToEnd reports whether a reader that has gone took every byte first. What it left stays in a pipe. A socket
// drops that, and records an error for the writer.
func wasReadToEnd(pipe *os.File) bool {
	fd := int(pipe.Fd())
	unread, err := unreadBytes(fd)
	if err != nil || unread > 0 {
		return false
	}
	socketErr, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	return errors.Is(err, unix.ENOTSOCK) || err == nil && socketErr == 0
}
