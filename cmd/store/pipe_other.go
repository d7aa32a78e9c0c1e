//go:build !windows && !linux

package main

import (
	"io/fs"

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
