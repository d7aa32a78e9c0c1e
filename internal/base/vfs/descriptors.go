package vfs

import (
	"errors"
	"syscall"
)

// NoDescriptors reports whether a file could not be opened because the process or the system has too many open.
// Nothing has happened to the file, so the call can be repeated.
func NoDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
