package vfs

import (
	"io/fs"
	"math"
)

// Space is the room on a file system.
type Space struct {
	Bytes     int64
	FreeBytes int64 // that this process may still use
}

// SpaceOf returns the room on the real file system that holds a directory. It fails with errors.ErrUnsupported on a
// system that does not report it.
func SpaceOf(dir string) (Space, error) {
	space, err := spaceOf(dir)
	if err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return space, nil
}

// Free implements FS.
func (OS) Free(dir string) (int64, error) {
	space, err := SpaceOf(dir)
	return space.FreeBytes, err
}

// saturated converts a size. Network file systems claim sizes that no int64 holds, and BSD a negative one once its
// reserve is in use.
func saturated(bytes float64) int64 {
	if bytes >= math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(max(bytes, 0))
}
