//go:build darwin || freebsd

package metrics

import "golang.org/x/sys/unix"

func diskSpace(dir string) (sizeBytes, availableBytes float64, ok bool) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return 0, 0, false
	}
	return float64(fs.Blocks) * float64(fs.Bsize), max(float64(fs.Bavail), 0) * float64(fs.Bsize), true
}
