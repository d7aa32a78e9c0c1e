//go:build darwin || freebsd

package vfs

import "golang.org/x/sys/unix"

func spaceOf(dir string) (Space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Space{}, err
	}
	block := float64(fs.Bsize)
	return Space{Bytes: saturated(float64(fs.Blocks) * block), FreeBytes: saturated(float64(fs.Bavail) * block)}, nil
}
