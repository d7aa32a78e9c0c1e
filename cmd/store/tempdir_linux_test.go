package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// memoryDir returns a new directory in memory, or "" if the system has no room for one.
func memoryDir() string {
	const place, roomBytes = "/dev/shm", 4 << 30
	var fs unix.Statfs_t
	if err := unix.Statfs(place, &fs); err != nil || fs.Bavail*uint64(fs.Bsize) < roomBytes {
		return ""
	}
	dir, err := os.MkdirTemp(place, "braid-store-test")
	if err != nil {
		return ""
	}
	return dir
}
