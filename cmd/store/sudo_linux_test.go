package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestWhatRootsCommandsMakeBelongsToTheStoresOwner(t *testing.T) {
	const user, group = 12001, 12002 // neither needs an account
	dir := t.TempDir()
	if err := os.Chown(dir, user, group); err != nil || os.Geteuid() != 0 {
		t.Skipf("cannot give a directory away: %v", err)
	}
	check(t, os.Chmod(dir, 0o750))
	for _, line := range []string{
		"append --topic t", "consume --group g --topic t", "groups reset --group g --topic t --to-start",
		"config --topic t retention.ms=86400000", "compact --erase", "rebuild", "repair",
		"cluster create --name a",
	} {
		storeOutput(t, strings.NewReader(`{"key":"k","body":"b"}`), append(strings.Fields(line), "--dir", dir)...)
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			want := fs.FileMode(0o640)
			if info.IsDir() {
				want = 0o750
			}
			stat := info.Sys().(*syscall.Stat_t)
			if stat.Uid != user || stat.Gid != group || info.Mode().Perm() != want {
				t.Fatalf("after store %s, %s has %d:%d and %v", line, path, stat.Uid, stat.Gid, info.Mode())
			}
			return nil
		}))
	}
}
