//go:build !windows && !linux

package output

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// pipeModes are the kinds of file that a drainer is for.
const pipeModes = fs.ModeNamedPipe

// unreadBytes returns how much lies in a pipe, which macOS gives as the size of either end.
func unreadBytes(fd int) (int64, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Size, err
}

// wasReadToEnd reports whether a reader that has gone is known to have taken every byte first. It never is here,
// since a pipe's buffer goes with its reader.
func wasReadToEnd(*os.File) bool { return false }
