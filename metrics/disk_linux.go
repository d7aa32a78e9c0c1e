package metrics

import "golang.org/x/sys/unix"

func diskSpace(dir string) (sizeBytes, availableBytes float64, ok bool) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return 0, 0, false
	}
	return blockBytes(&fs, fs.Blocks), blockBytes(&fs, fs.Bavail), true
}

// blockBytes returns the size of so many blocks. Linux counts them in Frsize. Bsize is the best size of a transfer,
// which is far larger on some file systems, such as virtiofs.
func blockBytes(fs *unix.Statfs_t, blocks uint64) float64 {
	return float64(blocks) * float64(fs.Frsize)
}
