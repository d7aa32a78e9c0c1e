package vfs

import "golang.org/x/sys/unix"

func spaceOf(dir string) (Space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Space{}, err
	}
	return Space{Bytes: blockBytes(&fs, fs.Blocks), FreeBytes: blockBytes(&fs, fs.Bavail)}, nil
}

// blockBytes returns the size of so many blocks. Linux counts them in Frsize. Bsize is the best size of a transfer,
// which is far larger on some file systems, such as virtiofs.
func blockBytes(fs *unix.Statfs_t, blocks uint64) int64 {
	return saturated(float64(blocks) * float64(fs.Frsize))
}
