package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestBlocksAreCountedInFragments(t *testing.T) {
	fs := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096}
	if got := blockBytes(&fs, 1000); got != 4_096_000 {
		t.Errorf("1,000 blocks of 4,096 bytes come to %v", got)
	}
}
